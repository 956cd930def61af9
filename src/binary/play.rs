//! Runs a [`Binary`] on the simulator, alone or beside a model.

use super::Binary;
use crate::interp::{self, Tensor};
use crate::ir::Model;
use crate::program::{Port, Program, Step};
use crate::verify::{self, Obstacle, Options, Outcome, PlayFault, Runner};

/// A board just after the model was loaded. It keeps the state from one run to the next.
pub struct Player<'b> {
    program: &'b Program,
    runner: Runner<'b>,
}

impl Binary {
    /// Gets ready to run it. The NPU's part is played on our simulator, over memory that starts
    /// as junk, and TFLite's own operators are interpreted.
    pub fn player(&self, limits: &interp::Options) -> Result<Player<'_>, PlayFault> {
        self.require_playable(limits)?;
        let mut runner = Runner::new(&self.program)?;
        runner.max_iterations = limits.max_iterations;
        Ok(Player { program: &self.program, runner })
    }

    /// Whether it computes what `model` does, wherever that is defined. `progress` is told the
    /// share of the work done, from 0 to 1.
    pub fn verify(
        &self,
        model: &Model<'_>,
        options: &Options,
        mut progress: impl FnMut(f64),
    ) -> Outcome {
        match self.require_playable(&options.limits) {
            Ok(()) => verify::program(model, &self.program, options, &mut progress),
            Err(fault) => Obstacle::Unplayable(fault).into(),
        }
    }

    /// Whether all its operators have a meaning here.
    pub(crate) fn is_playable(&self) -> bool {
        self.obstacle.is_none()
    }

    /// As [`verify`](Self::verify) for one call of a file that has no branches round its calls.
    pub(crate) fn verify_call(&self, number: usize, model: &Model<'_>) -> Outcome {
        let calls = self.program.run.iter().filter(|step| matches!(step, Step::Npu(_)));
        let [inputs, outputs] = self.calls[number].ports.clone();
        let run = calls.skip(number).take(1).cloned().collect();
        let alone = Program { run, inputs, outputs, hosted: Vec::new(), ..self.program.clone() };
        verify::program(model, &alone, &Options::default(), &mut |_| {})
    }

    fn require_playable(&self, limits: &interp::Options) -> Result<(), PlayFault> {
        let Program { scratch_size, fast_scratch_size, .. } = self.program;
        // The simulator keeps a second byte for each, which says whether it was written.
        let needed = scratch_size.saturating_add(fast_scratch_size).saturating_mul(2);
        let too_large = interp::Error::Memory { needed, limit: limits.max_memory };
        let reason = self.defects.first().or(self.obstacle.as_ref()).cloned();
        match reason.or_else(|| (needed > limits.max_memory).then(|| too_large.to_string())) {
            Some(reason) => Err(PlayFault::Host(reason)),
            None => Ok(()),
        }
    }
}

impl Player<'_> {
    /// One inference, on a tensor of the right type and shape for each input.
    pub fn run(&mut self, inputs: &[Tensor]) -> Result<Vec<Tensor>, PlayFault> {
        let Program { inputs: wanted, outputs, .. } = self.program;
        let suits = |(port, tensor): (&Port, &Tensor)| {
            port.dtype == tensor.dtype() && port.dims() == tensor.shape()
        };
        if wanted.len() != inputs.len() || !wanted.iter().zip(inputs).all(suits) {
            return Err(PlayFault::Host("the tensors do not suit the inputs".into()));
        }
        let bytes: Vec<_> = inputs.iter().map(|input| input.to_le_bytes(input.dtype())).collect();
        let results = outputs.iter().zip(self.runner.run(&bytes)?);
        Ok(results.map(|(port, it)| Tensor::from_le_bytes(port.dtype, &port.dims(), &it)).collect())
    }
}
