//! Runs firmware and the interpreter on one input, so that their outputs can be compared exactly.
//!
//! TOSA leaves the last bits of a float open, and once a float is rounded to an integer one such
//! bit can change everything after it. So where there are floats the firmware runs first. The
//! interpreter holds each of its float results to the specification's tolerance, and then goes on
//! from the firmware's value instead of its own.

use std::collections::VecDeque;

use super::runner::{PlayFault, Runner, Watch, Written};
use crate::interp::plan::{Plan, Step};
use crate::interp::{Call, Error, Interpreter, Observer, Tensor, stored_width};
use crate::ir::{HashMap, OpKind, Site, ValueId};
use crate::program::Program;

/// How many of the firmware's results are tried for one of the interpreter's.
const CANDIDATES: usize = 16;

pub(super) struct Firmware<'p> {
    program: &'p Program,
    pub runner: Runner<'p>,
    /// The model's operators that give floats.
    float_operators: HashMap<Site, OpKind>,
}

/// The model's outputs, and the firmware's.
type Outputs = (Vec<Tensor>, Result<Vec<Tensor>, PlayFault>);

/// What the CPU's kernels gave for the float operators in one run.
struct Floats<'c> {
    results: Vec<(OpKind, Vec<u8>)>,
    /// The results of each operator that are not yet used, in order.
    pending: HashMap<Site, VecDeque<usize>>,
    computed: &'c mut dyn FnMut(ValueId, &Tensor),
}

impl<'p> Firmware<'p> {
    pub(super) fn new(program: &'p Program, plan: &Plan<'_>) -> Result<Self, PlayFault> {
        let mut float_operators = HashMap::default();
        for graph in &plan.graphs {
            for (step, op) in graph.steps.iter().zip(graph.ops()) {
                if op.output_values().any(|value| value.dtype.is_float()) {
                    float_operators.insert(graph.origin(step.op), op.kind);
                }
            }
        }
        Ok(Self { program, runner: Runner::new(program)?, float_operators })
    }

    /// `computed` sees the model's tensors, and `written` the firmware's.
    pub(super) fn run_beside(
        &mut self,
        model: &mut Interpreter<'_>,
        inputs: &[Tensor],
        computed: &mut dyn FnMut(ValueId, &Tensor),
        written: &mut Watch<'_>,
    ) -> Result<Outputs, Error> {
        let placed = self.program.inputs.iter().zip(inputs);
        let bytes: Vec<_> = placed.map(|(port, input)| input.to_le_bytes(port.dtype)).collect();
        let (expected, found);
        if self.float_operators.is_empty() {
            expected = model.run_watched(inputs, &mut |_, id, tensor| computed(id, tensor))?;
            found = self.runner.run_watched(&bytes, written);
        } else {
            let mut floats = Floats { results: Vec::new(), pending: HashMap::default(), computed };
            found = self.runner.run_watched(&bytes, &mut |result| {
                if let Written::Cpu { origin: Some(site), bytes } = result
                    && let Some(&kind) = self.float_operators.get(&site)
                {
                    floats.pending.entry(site).or_default().push_back(floats.results.len());
                    floats.results.push((kind, bytes.to_vec()));
                }
                written(result);
            });
            expected = model.run_observed(inputs, &mut floats)?;
        }
        let decode = |outputs: Vec<Vec<u8>>| {
            let placed = self.program.outputs.iter().zip(&expected).zip(outputs);
            placed
                .map(|((port, like), bytes)| {
                    Tensor::from_le_bytes(port.dtype, like.shape(), &bytes)
                })
                .collect()
        };
        let found = found.map(decode);
        Ok((expected, found))
    }
}

impl Observer for Floats<'_> {
    fn computed(&mut self, _: &Step, id: ValueId, tensor: &Tensor) {
        (self.computed)(id, tensor);
    }

    /// Replaces `own` by what the firmware gave, if TOSA allows that.
    fn settle(&mut self, site: Site, call: &Call<'_>, own: &mut Tensor) {
        let allowed = |(kind, bytes): &(OpKind, Vec<u8>)| {
            let is_alike =
                *kind == call.op.kind && bytes.len() == own.count() * stored_width(own.dtype());
            let found = is_alike.then(|| Tensor::from_le_bytes(own.dtype(), own.shape(), bytes))?;
            (found == *own || call.tolerates(own, &found)).then_some(found)
        };
        let found = match self.pending.get_mut(&site) {
            Some(pending) => {
                let mut candidates = pending.iter().take(CANDIDATES).enumerate();
                let found = candidates
                    .find_map(|(at, &result)| Some((at, allowed(&self.results[result])?)));
                found.map(|(at, found)| {
                    pending.drain(..=at);
                    found
                })
            }
            // The firmware computes once what the model computes twice.
            None if call.is_approximate() => {
                let of_its_kind = self.results.iter().filter(|(kind, _)| *kind == call.op.kind);
                of_its_kind.take(CANDIDATES).find_map(allowed)
            }
            None => None,
        };
        if let Some(found) = found {
            *own = found;
        }
    }
}
