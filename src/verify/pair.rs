//! The two models side by side: their common ports, and the comparison of one input.

use std::hash::BuildHasher;

use super::{Cause, Coverage, Difference, Mismatch, Obstacle, Options, Outcome};
use crate::interp::plan::{Graph, Plan};
use crate::interp::{self, Error, Fault, Interpreter, Port, Tensor, coordinates};
use crate::ir::{DType, HashMap, Model, OpId, ValueId};

/// Enough for a variable to be written, read, and written from what was read.
const STATEFUL_INFERENCES: u32 = 3;
/// What making an input element costs, in the plan's unit of work.
const DRAW_WORK: u64 = 8;

pub(super) struct Pair<'m> {
    before: Interpreter<'m>,
    after: Interpreter<'m>,
    /// The inputs to generate: bool or int4 where either model has that.
    pub ports: Vec<Port>,
    compared: u64,
    discarded: u64,
    last_fault: Option<Box<Fault>>,
}

/// The first model has no result on an input.
pub(super) struct Discard {
    /// Where in the main graph it stopped.
    pub op: Option<OpId>,
    /// It reached the loop bound, so it may well be defined.
    pub endless: bool,
}

impl<'m> Pair<'m> {
    pub(super) fn new(
        before: &'m Model<'m>,
        after: &'m Model<'m>,
        options: &Options,
    ) -> Result<Self, Outcome> {
        let Options { limits, forbid_wrapping, .. } = options;
        let strict = interp::Options { forbid_wrapping: *forbid_wrapping, ..limits.clone() };
        let before = Interpreter::new(before, limits).map_err(Obstacle::Before)?;
        let after = Interpreter::new(after, &strict).map_err(Obstacle::After)?;
        let ports = common_ports("input", before.inputs(), after.inputs())?;
        common_ports("output", before.outputs(), after.outputs())?;
        Ok(Self { before, after, ports, compared: 0, discarded: 0, last_fault: None })
    }

    /// The given tensor, if any, for each port.
    pub(super) fn given(
        &self,
        named: &[(String, Tensor)],
    ) -> Result<Vec<Option<Tensor>>, Obstacle> {
        let mut given = vec![None; self.ports.len()];
        for (name, tensor) in named {
            let Some(position) = self.ports.iter().position(|port| port.name == *name) else {
                let ports = list(&self.ports);
                return Err(Obstacle::Input(format!("no input is named {name:?}, only {ports}")));
            };
            let port = &self.ports[position];
            let holds = |&cell: &i32| {
                port.dtype.bounds().is_some_and(|it| (it.0..=it.1).contains(&cell.into()))
            };
            let fits = common_type(port.dtype, tensor.dtype()) == Some(port.dtype)
                && tensor.dtype() == DType::I8
                && tensor.narrow().iter().all(holds);
            let tensor =
                tensor.recast(if fits { port.dtype } else { tensor.dtype() }, tensor.shape());
            port.admit(&tensor).map_err(|it| Obstacle::Input(it.to_string()))?;
            given[position] = Some(tensor);
        }
        Ok(given)
    }

    pub(super) fn plans(&self) -> [&Plan<'m>; 2] {
        [self.before.plan(), self.after.plan()]
    }

    pub(super) fn is_stateful(&self) -> bool {
        self.plans().iter().any(|plan| plan.has_variables())
    }

    /// The expected work of one comparison.
    pub(super) fn work_per_run(&self) -> u64 {
        self.plans().iter().map(|plan| plan.main().work).sum::<u64>() + self.work_per_draw()
    }

    pub(super) fn work_done(&self) -> u64 {
        let drawing = (self.compared + self.discarded).saturating_mul(self.work_per_draw());
        drawing.saturating_add(self.before.work_done()).saturating_add(self.after.work_done())
    }

    fn work_per_draw(&self) -> u64 {
        let elements = self.ports.iter().map(|port| port.shape.iter().product::<usize>() + 8);
        DRAW_WORK * (elements.sum::<usize>() as u64 + 1)
    }

    /// `None` if the models agree on `inputs`; an error if they do not.
    pub(super) fn compare(&mut self, inputs: &[Tensor]) -> Result<Option<Discard>, Outcome> {
        self.before.reset();
        self.after.reset();
        for inference in 1..=if self.is_stateful() { STATEFUL_INFERENCES } else { 1 } {
            let expected = match run(&mut self.before, inputs, &mut |_, _| {}) {
                Ok(outputs) => outputs,
                Err(Error::Undefined(_) | Error::LoopBound(_)) if inference > 1 => break,
                Err(Error::Undefined(fault)) => return Ok(Some(self.discard(fault, false))),
                Err(Error::LoopBound(fault)) => return Ok(Some(self.discard(fault, true))),
                Err(error) => return Err(Obstacle::Before(error).into()),
            };
            let cause = match run(&mut self.after, inputs, &mut |_, _| {}) {
                Ok(found) => {
                    let mut outputs = self.before.outputs().iter().zip(expected.iter().zip(&found));
                    let Some(output) = outputs.find_map(|(it, (a, b))| difference(&it.name, a, b))
                    else {
                        continue;
                    };
                    let first = self.first_difference(inputs, inference, &output.tensor);
                    Cause::Values { first: first.unwrap_or_else(|| output.clone()), output }
                }
                Err(Error::Undefined(fault)) => Cause::Undefined(*fault),
                Err(error) => return Err(Obstacle::After(error).into()),
            };
            let names = self.ports.iter().map(|port| port.name.clone());
            let inputs = names.zip(inputs.iter().cloned()).collect();
            return Err(Outcome::Mismatch(Box::new(Mismatch { inputs, inference, cause })));
        }
        self.compared += 1;
        Ok(None)
    }

    pub(super) fn conclude(self, exhaustive: bool) -> Result<Coverage, Outcome> {
        let Self { compared, discarded, .. } = self;
        match (compared, self.last_fault) {
            (0, Some(last)) => Err(Obstacle::NeverDefined { discarded, last }.into()),
            (0, None) => Err(Obstacle::NoTrials.into()),
            _ => Ok(Coverage { compared, discarded, exhaustive }),
        }
    }

    /// For each input, whether the first model's `op` depends on it.
    pub(super) fn inputs_reaching(&self, op: Option<OpId>) -> Vec<bool> {
        let graph = self.before.plan().main();
        match op.filter(|_| !self.is_stateful()) {
            Some(op) => {
                let reaches = ancestors(graph, &graph.block[op].inputs);
                graph.block.inputs.iter().map(|id| reaches[id.index()]).collect()
            }
            None => vec![true; self.ports.len()],
        }
    }

    fn discard(&mut self, fault: Box<Fault>, endless: bool) -> Discard {
        let op = fault.outermost;
        self.discarded += 1;
        self.last_fault = Some(fault);
        Discard { op, endless }
    }

    /// Replays both models, comparing digests so that no tensor has to outlive its last use.
    fn first_difference(
        &mut self,
        inputs: &[Tensor],
        inference: u32,
        output: &str,
    ) -> Option<Difference> {
        let [before, after] = self.plans().map(|plan| plan.main().block);
        let output = before.outputs.iter().find(|&&id| before[id].name == output)?;
        let relevant = ancestors(self.before.plan().main(), &[*output]);
        let hasher = foldhash::quality::FixedState::default();
        let mut digests = HashMap::default();
        replay(&mut self.after, inputs, inference, &mut |id, tensor| {
            digests.insert(&*after[id].name, (id, hasher.hash_one(tensor.data())));
        });
        let mut first = None;
        replay(&mut self.before, inputs, inference, &mut |id, tensor| {
            if let Some(&(twin, digest)) = digests.get(&*before[id].name)
                && first.is_none()
                && relevant[id.index()]
                && before[id].dims == after[twin].dims
                && common_type(before[id].dtype, after[twin].dtype).is_some()
                && digest != hasher.hash_one(tensor.data())
            {
                first = Some((twin, tensor.clone()));
            }
        });
        let ((twin, expected), mut found) = (first?, None);
        replay(&mut self.after, inputs, inference, &mut |id, tensor| {
            if id == twin {
                found = difference(&after[id].name, &expected, tensor);
            }
        });
        found
    }
}

fn run(
    model: &mut Interpreter<'_>,
    inputs: &[Tensor],
    watch: &mut dyn FnMut(ValueId, &Tensor),
) -> Result<Vec<Tensor>, Error> {
    let typed =
        model.inputs().iter().zip(inputs).map(|(port, it)| it.recast(port.dtype, it.shape()));
    let typed: Vec<Tensor> = typed.collect();
    model.run_watched(&typed, &mut |_, id, tensor| watch(id, tensor))
}

/// Runs again what has already succeeded, watching the last inference.
fn replay(
    model: &mut Interpreter<'_>,
    inputs: &[Tensor],
    inferences: u32,
    watch: &mut dyn FnMut(ValueId, &Tensor),
) {
    model.reset();
    for _ in 1..inferences {
        let _ = run(model, inputs, &mut |_, _| {});
    }
    let _ = run(model, inputs, watch);
}

fn difference(name: &str, before: &Tensor, after: &Tensor) -> Option<Difference> {
    if before.data() == after.data() {
        return None;
    }
    let flat = (0..before.count()).find(|&it| before.cell(it) != after.cell(it))?;
    Some(Difference {
        tensor: name.into(),
        index: coordinates(before.shape(), flat),
        before: before.scalar(flat),
        after: after.scalar(flat),
    })
}

/// For each value, whether it is one of `roots` or goes into one.
fn ancestors(graph: &Graph<'_>, roots: &[ValueId]) -> Vec<bool> {
    let mut marked = vec![false; graph.block.values.len()];
    roots.iter().for_each(|id| marked[id.index()] = true);
    for op in graph.ops().rev() {
        if op.outputs.iter().any(|id| marked[id.index()]) {
            op.inputs.iter().for_each(|id| marked[id.index()] = true);
        }
    }
    marked
}

fn common_type(a: DType, b: DType) -> Option<DType> {
    match (a, b) {
        (narrow @ (DType::Bool | DType::I4), DType::I8)
        | (DType::I8, narrow @ (DType::Bool | DType::I4)) => Some(narrow),
        _ => (a == b).then_some(a),
    }
}

fn common_ports(role: &str, before: &[Port], after: &[Port]) -> Result<Vec<Port>, Obstacle> {
    if before.len() != after.len() {
        let (before, after) = (list(before), list(after));
        return Err(Obstacle::Ports(format!(
            "the {role}s are {before} in BEFORE but {after} in AFTER"
        )));
    }
    let common = |(a, b): (&Port, &Port)| match common_type(a.dtype, b.dtype) {
        Some(dtype) if (&a.name, &a.shape) == (&b.name, &b.shape) => {
            Ok(Port { dtype, ..a.clone() })
        }
        _ => {
            let advice = match a.dtype.is_float() && b.dtype.is_integer() {
                true => {
                    "; floats cannot be compared with integers, so if AFTER was made with \
                     --integer-io, verify with --integer-io too"
                }
                false => "",
            };
            Err(Obstacle::Ports(format!("BEFORE has the {role} {a} where AFTER has {b}{advice}")))
        }
    };
    before.iter().zip(after).map(common).collect()
}

fn list(ports: &[Port]) -> String {
    format!("({})", ports.iter().map(Port::to_string).collect::<Vec<_>>().join(", "))
}
