//! A model side by side with another model or with firmware, and the comparison of one input.
//!
//! Where there are variables, consecutive inputs are the frames of one sequence. Each sequence
//! starts from a reset and is longer than the last, so that both the start and a full delay line
//! are seen.

use super::deviation::Gauge;
use super::firmware::Firmware;
use super::novelty::Novelty;
use super::twins::{Reach, Twins};
use super::{Cause, Coverage, Culprit, Difference, Mismatch, Obstacle, Options, Outcome, Subject};
use super::{culprit, ports};
use crate::interp::plan::Plan;
use crate::interp::{self, Error, Fault, Interpreter, Port, Tensor, coordinates};
use crate::ir::{Model, OpId};
use crate::program::Program;

/// The frames in the first sequence, and how many times longer each further one is.
const SEQUENCE_GROWTH: usize = 8;
/// What making an input element costs, in the plan's unit of work.
const DRAW_WORK: u64 = 8;
/// Firmware is slow to play, so its loops get this bound for as long as some input stays within it.
const FIRST_LOOP_BOUND: u64 = 256;

pub(super) struct Pair<'m> {
    model: &'m Model<'m>,
    before: Interpreter<'m>,
    after: After<'m>,
    /// The inputs to generate, each in the narrower of the two sides' types.
    pub ports: Vec<Port>,
    novelty: Novelty,
    /// The inputs since the last reset.
    frames: Vec<Vec<Tensor>>,
    sequence_length: usize,
    /// The bound on loops now, and the most that it may be raised to.
    loop_bounds: (u64, u64),
    coverage: Coverage,
    last_fault: Option<Box<Fault>>,
    gauge: Gauge,
    /// Whether the comparison outlasts a difference of values. The first one then waits.
    goes_on: bool,
    first_mismatch: Option<Box<Mismatch>>,
    /// Which of several given frames is being compared.
    pub frame: Option<usize>,
}

enum After<'m> {
    Model(Box<Interpreter<'m>>, Twins),
    Firmware(Box<Firmware<'m>>),
    /// Inputs are only being found.
    Nothing,
}

pub(super) enum Trial {
    /// The outputs are equal.
    Agreed {
        novelty: f64,
        lead: Option<Reach>,
    },
    Discarded(Discard),
}

/// The first model has no result on an input.
pub(super) struct Discard {
    /// Where in the main graph it stopped.
    pub op: Option<OpId>,
    /// It reached the loop bound, so it may well be defined.
    pub endless: bool,
}

impl<'m> Pair<'m> {
    pub(super) fn of_models(
        before: &'m Model<'m>,
        after: &'m Model<'m>,
        options: &Options,
    ) -> Result<Self, Outcome> {
        let Options { limits, forbid_wrapping, .. } = options;
        let strict = interp::Options { forbid_wrapping: *forbid_wrapping, ..limits.clone() };
        let mut pair = Self::new(before, limits, Subject::Model).map_err(Obstacle::Before)?;
        let after = Interpreter::new(after, &strict).map_err(Obstacle::After)?;
        pair.ports = ports::of_models("input", pair.before.inputs(), after.inputs(), &[])?;
        ports::of_models("output", pair.before.outputs(), after.outputs(), pair.before.inputs())?;
        let mut twins = Twins::new(pair.plan().main(), after.plan().main(), limits.max_memory / 2);
        // The second model has to run an operator itself to find that it wraps.
        twins.shares_results = !forbid_wrapping;
        pair.after = After::Model(Box::new(after), twins);
        Ok(pair)
    }

    pub(super) fn of_firmware(
        model: &'m Model<'m>,
        program: &'m Program,
        subject: Subject,
        options: &Options,
    ) -> Result<Self, Outcome> {
        let mut pair = Self::alone(model, subject, options)?;
        pair.ports = ports::of_firmware("input", pair.before.inputs(), &program.inputs)?;
        ports::of_firmware("output", pair.before.outputs(), &program.outputs)?;
        let firmware = Firmware::new(program, pair.plan()).map_err(Obstacle::Unplayable)?;
        pair.after = After::Firmware(Box::new(firmware));
        Ok(pair)
    }

    /// A model as it is run against firmware, with nothing beside it yet.
    pub(super) fn alone(
        model: &'m Model<'m>,
        subject: Subject,
        options: &Options,
    ) -> Result<Self, Obstacle> {
        let limits = interp::Options {
            skip_settled_loops: false,
            stand_in: Some(crate::cpu::stand_in),
            ..options.limits.clone()
        };
        let mut pair = Self::new(model, &limits, subject).map_err(Obstacle::Model)?;
        if options.inputs.is_empty() {
            pair.loop_bounds.0 = limits.max_iterations.min(FIRST_LOOP_BOUND);
        }
        Ok(pair)
    }

    fn new(
        model: &'m Model<'m>,
        limits: &interp::Options,
        subject: Subject,
    ) -> Result<Self, Error> {
        let before = Interpreter::new(model, limits)?;
        Ok(Self {
            model,
            after: After::Nothing,
            ports: before.inputs().to_vec(),
            novelty: Novelty::new(before.plan().main()),
            frames: Vec::new(),
            sequence_length: SEQUENCE_GROWTH,
            loop_bounds: (limits.max_iterations, limits.max_iterations),
            coverage: Coverage::none(subject),
            last_fault: None,
            gauge: Gauge::new(model, before.outputs()),
            goes_on: false,
            first_mismatch: None,
            frame: None,
            before,
        })
    }

    /// The first model's.
    pub(super) fn plan(&self) -> &Plan<'m> {
        self.before.plan()
    }

    /// That, and the second model's if there is one.
    pub(super) fn plans(&self) -> Vec<&Plan<'m>> {
        match &self.after {
            After::Model(after, _) => vec![self.plan(), after.plan()],
            _ => vec![self.plan()],
        }
    }

    pub(super) fn is_stateful(&self) -> bool {
        self.plans().iter().any(|plan| plan.has_variables())
    }

    /// Whether something short of the outputs says that the two sides differ.
    pub(super) fn has_lead(&self) -> bool {
        let has_edit = matches!(&self.after, After::Model(_, twins) if twins.has_edit);
        !self.goes_on && (self.coverage.inner_difference.is_some() || has_edit)
    }

    /// The expected work of one comparison.
    pub(super) fn work_per_run(&self) -> u64 {
        let after = match &self.after {
            After::Model(after, _) => after.plan().main().work,
            After::Firmware(firmware) => firmware.runner.work_per_run(),
            After::Nothing => 0,
        };
        (self.plan().main().work + self.work_per_draw()).saturating_add(after)
    }

    pub(super) fn work_done(&self) -> u64 {
        let after = match &self.after {
            After::Model(after, _) => after.work_done(),
            After::Firmware(firmware) => firmware.runner.work_done(),
            After::Nothing => 0,
        };
        let draws = self.coverage.compared + self.coverage.discarded;
        let drawing = draws.saturating_mul(self.work_per_draw());
        drawing.saturating_add(self.before.work_done()).saturating_add(after)
    }

    fn work_per_draw(&self) -> u64 {
        let elements = self.ports.iter().map(|port| port.shape.iter().product::<usize>() + 8);
        DRAW_WORK * (elements.sum::<usize>() as u64 + 1)
    }

    /// Makes the inputs from now on one sequence, however many they are.
    pub(super) fn keep_state(&mut self) {
        self.sequence_length = usize::MAX;
    }

    /// Allows outputs to differ by `tolerance` steps, and measures by how much they do.
    pub(super) fn measure(&mut self, tolerance: u64) {
        (self.gauge.tolerance, self.goes_on) = (tolerance, true);
    }

    /// An error if the two sides do not agree on `inputs`.
    pub(super) fn compare(&mut self, inputs: &[Tensor]) -> Result<Trial, Outcome> {
        if self.frames.len() == self.sequence_length {
            self.sequence_length *= SEQUENCE_GROWTH;
            self.frames.clear();
        }
        if self.frames.is_empty() || !self.is_stateful() {
            self.reset();
        }
        self.frames.push(inputs.to_vec());
        self.before.set_max_iterations(self.loop_bounds.0);
        let cause = match self.run_both(inputs) {
            Ok(None) => return Ok(self.agree()),
            Ok(Some(cause @ Cause::Values { .. })) if self.goes_on => {
                if self.first_mismatch.is_none() {
                    self.first_mismatch = Some(Box::new(self.explain(cause)));
                }
                return Ok(self.agree());
            }
            Ok(Some(cause)) => cause,
            Err(Stop::Before(Error::Undefined(fault))) => return Ok(self.discard(fault, false)),
            Err(Stop::Before(Error::LoopBound(fault))) => return Ok(self.discard(fault, true)),
            Err(Stop::Before(error)) => return Err(Obstacle::Before(error).into()),
            Err(Stop::After(error)) => return Err(Obstacle::After(error).into()),
        };
        Err(Outcome::Mismatch(Box::new(self.explain(cause))))
    }

    pub(super) fn conclude(self, exhaustive: bool) -> Result<Coverage, Outcome> {
        let Coverage { compared, discarded, subject, .. } = self.coverage;
        let (floats, stateful) = (self.plan().has_floats(), self.is_stateful());
        let deviation = Some(self.gauge.deviation).filter(|it| it.differing_inputs > 0);
        if let Some(mismatch) = self.first_mismatch {
            return Err(Outcome::Mismatch(Box::new(Mismatch { deviation, ..*mismatch })));
        }
        match (compared, self.last_fault) {
            (0, Some(last)) => Err(Obstacle::NeverDefined { discarded, last, subject }.into()),
            (0, None) => Err(Obstacle::NoTrials.into()),
            _ => Ok(Coverage { exhaustive, deviation, floats, stateful, ..self.coverage }),
        }
    }

    /// For each input, whether the first model's `op` depends on it.
    pub(super) fn inputs_reaching(&self, op: Option<OpId>) -> Vec<bool> {
        let graph = self.plan().main();
        match op.filter(|_| !self.is_stateful()) {
            Some(op) => {
                let reaches = graph.ancestors(&graph.block[op].inputs, |_| true);
                graph.block.inputs.iter().map(|id| reaches[id.index()]).collect()
            }
            None => vec![true; self.ports.len()],
        }
    }

    fn reset(&mut self) {
        self.frames.clear();
        self.before.reset();
        match &mut self.after {
            After::Model(after, _) => after.reset(),
            After::Firmware(firmware) => firmware.runner.reset(),
            After::Nothing => {}
        }
    }

    fn run_both(&mut self, inputs: &[Tensor]) -> Result<Option<Cause>, Stop> {
        let Self { before, novelty, .. } = self;
        let own = typed(before, inputs);
        let (expected, found) = match &mut self.after {
            After::Nothing => return before.run(&own).map(|_| None).map_err(Stop::Before),
            After::Model(after, twins) => {
                let expected = before.run_watched(&own, &mut |_, id, tensor| {
                    novelty.observe(id, tensor);
                    twins.expect(id, tensor);
                });
                let (expected, inputs) = (expected.map_err(Stop::Before)?, typed(after, inputs));
                match after.run_observed(&inputs, twins) {
                    Ok(found) => (expected, found),
                    Err(Error::Undefined(fault)) => return Ok(Some(Cause::Undefined(*fault))),
                    Err(error) => return Err(Stop::After(error)),
                }
            }
            After::Firmware(firmware) => {
                firmware.runner.max_iterations = self.loop_bounds.0;
                let watch = &mut |id, tensor: &Tensor| novelty.observe(id, tensor);
                match firmware.run_beside(before, &own, watch, &mut |_| {}).map_err(Stop::Before)? {
                    (expected, Ok(found)) => (expected, found),
                    (_, Err(fault)) => return Ok(Some(Cause::Fault(fault))),
                }
            }
        };
        let ports = before.outputs();
        let output =
            self.gauge.measure(&expected, &found).map(|(output, flat, [before, after])| {
                let Port { name, shape, .. } = &ports[output];
                Difference { tensor: name.clone(), index: coordinates(shape, flat), before, after }
            });
        Ok(output.map(|output| Cause::Values { first: output.clone(), output }))
    }

    fn agree(&mut self) -> Trial {
        self.coverage.compared += 1;
        let mut lead = None;
        if let After::Model(_, twins) = &self.after {
            lead = twins.reach();
            let known = &mut self.coverage.inner_difference;
            *known = known.take().or_else(|| twins.first_differing().map(String::from));
        }
        Trial::Agreed { novelty: self.novelty.take(), lead }
    }

    fn discard(&mut self, fault: Box<Fault>, endless: bool) -> Trial {
        let (op, (bound, most)) = (fault.outermost, self.loop_bounds);
        if endless && self.coverage.compared == 0 {
            self.loop_bounds.0 = bound.saturating_mul(16).min(most);
        }
        self.novelty.take();
        // Firmware with floats runs first, so its state has moved on while the model's has not.
        if matches!(self.after, After::Firmware(_)) && self.plan().has_floats() {
            self.frames.clear();
        }
        self.frames.pop();
        self.coverage.discarded += 1;
        self.last_fault = Some(fault);
        Trial::Discarded(Discard { op, endless })
    }

    /// Finds where the last run went wrong.
    fn explain(&mut self, mut cause: Cause) -> Mismatch {
        let graph = self.before.plan().main();
        let mut wrong = graph.block.outputs.clone();
        if let Cause::Values { output, .. } = &cause {
            wrong.retain(|&id| graph.block[id].name == output.tensor);
        }
        let site = match (&mut self.after, &mut cause) {
            (After::Model(_, twins), Cause::Values { first, .. }) => {
                let found = twins.first_difference(&graph.ancestors(&wrong, |_| true));
                found.and_then(|(id, difference)| {
                    *first = difference;
                    Some(graph.origin(graph.wiring.producer(id)?))
                })
            }
            (After::Firmware(firmware), _) => {
                let frames: Vec<_> =
                    self.frames.iter().map(|frame| typed(&self.before, frame)).collect();
                culprit::find(&mut self.before, firmware, &frames, &wrong)
            }
            _ => None,
        };
        let input = |(position, port): (usize, &Port)| {
            let frames: Vec<_> = self.frames.iter().map(|frame| &frame[position]).collect();
            let tensor =
                if let [only] = frames[..] { only.clone() } else { Tensor::stacked(&frames) };
            (port.name.clone(), tensor)
        };
        Mismatch {
            inputs: self.ports.iter().enumerate().map(input).collect(),
            inference: self.frames.len() as u32,
            frame: self.frame,
            deviation: None,
            cause,
            culprit: site.and_then(|site| Culprit::at(self.model, site)),
            subject: self.coverage.subject,
        }
    }
}

/// Which model gave no outputs.
enum Stop {
    Before(Error),
    After(Error),
}

/// `inputs` in the types of `model`, which are no narrower.
fn typed(model: &Interpreter<'_>, inputs: &[Tensor]) -> Vec<Tensor> {
    let widened = |(port, input): (&Port, &Tensor)| {
        input.converted(port.dtype).expect("inputs are made in the narrower type")
    };
    model.inputs().iter().zip(inputs).map(widened).collect()
}
