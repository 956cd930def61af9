use crate::faults::fault::{Cure, Detector, Fault, Place, Scope, Subject, Symptom};
use crate::faults::variables;
use crate::faults::workaround::copy;
use crate::fusion::Fusion;
use crate::ir::OpKind::*;
use crate::ir::{HashMap, HashSet, OpId, OpView, ValueId};
use crate::spec::typed;
use crate::target::is_erased;

pub(super) const FAULT: Fault = Fault {
    code: "U133",
    name: "variable-order",
    summary: "Vela writes a variable before its old value is read, or never writes it.",
    explanation: "Vela takes the operator that writes a variable for the producer of every read, \
        and drops the write if no output depends on it. So a delay line or a ring buffer sees the \
        new value too early. State survives only if it is updated element by element, and the \
        outputs read it after the update.",
    cause: "`TraverseGraphFromEnd` in `graph.hpp`",
    scope: Scope::Variables,
    example: "\
tensor %last: i8[4] {variable = true}
%y: i8[4] = clamp %last {min_val = -100, max_val = 100}
%last = identity %x: i8[4]
output %y",
    remedy: "let the outputs read a copy of the new value, or pass the state in and out as ports",
    detector: Detector::Variables(detect),
};

/// Each takes a walk over the graph.
const MAX_ANALYSED: usize = 64;

fn detect(vela: &Fusion<'_>) -> Vec<(Subject, Symptom)> {
    let writers = variables::writers(vela.block);
    // Until these are cured it is not known what Vela would see.
    let has_operators =
        || vela.ops().any(|(_, op)| matches!(op.kind, Variable | VariableRead | VariableWrite));
    if writers.is_empty() || has_operators() || !variables::seconds(vela.block).is_empty() {
        return Vec::new();
    }
    let found = |(count, variable): (usize, ValueId)| {
        let writes = writers.get(variables::identity(&vela.block[variable]))?;
        let (&write, _) = writes.split_first().filter(|_| vela.block[variable].data.is_empty())?;
        if !writes.iter().all(|&write| (vela.is_valid)(write)) {
            return None;
        }
        let state = State::of(variable, write, vela);
        if state.old_readers.is_empty() && writes.len() == 1 {
            return None;
        }
        let given_out = state.new.iter().copied().find(|&value| vela.wiring.is_output(value));
        let cure = match given_out {
            _ if writes.len() > 1 || count >= MAX_ANALYSED => Cure::None(NO_CURE),
            Some(output) if !vela.block[output].is_variable() => copy_output(output),
            None if state.is_updated_first(&writers, vela) => return None,
            _ => Cure::None(NO_CURE),
        };
        let label = "Vela does this too early, or not at all";
        let message = "Vela does not keep a variable's reads and writes in order";
        Some((Subject::Op(write), Symptom::new(message, Place::Result, label, cure)))
    };
    variables::all(vela.block).enumerate().filter_map(found).collect()
}

const NO_CURE: &str = "nothing in TOSA makes Vela read a variable before it writes it";

/// The copy reads the variable, and so brings the write among what the outputs need.
fn copy_output(output: ValueId) -> Cure {
    Cure::respell(move |editor, write| {
        editor.after(editor.producer(output).map_or(write, |producer| producer.max(write)));
        let copy = copy(editor, output);
        for index in 0..editor.outputs().len() {
            if editor.outputs()[index] == output {
                editor.set_output(index, copy);
            }
        }
    })
}

/// A variable with one write, once Vela has erased the IDENTITYs around it.
struct State<'g> {
    variable: ValueId,
    write: OpId,
    /// The operator that computes the new value, straight into the variable.
    update: Option<OpView<'g>>,
    /// The tensors that are the new value, in order.
    new: Vec<ValueId>,
    /// The operators that need the old value.
    old_readers: HashSet<OpId>,
    /// Whether Vela keeps the old value in the variable alone, and never copies it.
    is_plain: bool,
}

impl<'g> State<'g> {
    fn of(variable: ValueId, write: OpId, vela: &Fusion<'g>) -> Self {
        let writer = vela.block.view(write);
        let written = is_erased(writer).then(|| vela.aliases(writer.inputs[0]).last()).flatten();
        let update = written.map_or(Some(writer), |value| vela.producer(value));
        let mut state = Self {
            variable,
            write,
            update,
            new: Vec::new(),
            old_readers: HashSet::default(),
            is_plain: true,
        };
        // Each name of the tensor, and whether it has the new value.
        let mut names: Vec<(ValueId, bool)> =
            written.into_iter().map(|value| (value, true)).collect();
        names.push((variable, true));
        while let Some((name, is_new)) = names.pop() {
            state.new.extend(is_new.then_some(name));
            if !is_new && vela.wiring.is_output(name) {
                state.is_plain = false;
                state.old_readers.extend(vela.wiring.producer(name));
            }
            for &id in vela
                .wiring
                .consumers(name)
                .iter()
                .filter(|&&id| vela.wiring.is_live(id) && (vela.is_valid)(id))
            {
                let reader = vela.block.view(id);
                let is_new = if name == variable { id > write } else { is_new };
                if is_erased(reader) && !reader.output().is_variable() {
                    state.is_plain &= reader.input(0).dims == reader.output().dims;
                    names.push((reader.outputs[0], is_new));
                } else if !is_new {
                    state.old_readers.insert(id);
                }
            }
        }
        state
    }

    /// Vela orders the operators by a walk back from the outputs, and takes the write for the
    /// producer of the variable. That is right only if the walk meets the write before any reader
    /// of the old value. The update is in place, so it must also be elementwise.
    fn is_updated_first(&self, writers: &HashMap<&str, Vec<OpId>>, vela: &Fusion<'g>) -> bool {
        let is_elementwise = |op: OpView<'_>| {
            typed::Binary::of(op).is_some()
                || matches!(op.kind, Abs | Cast | Clamp | Clz | Negate | Rescale | Table)
        };
        let mut old_readers = self.old_readers.iter().map(|&id| vela.block.view(id));
        if !self.is_plain
            || !self.update.is_some_and(is_elementwise)
            || !old_readers.all(is_elementwise)
        {
            return false;
        }
        let (mut pending, mut seen, mut meets_write) =
            (vela.block.outputs.clone(), HashSet::default(), false);
        while let Some(value) = pending.pop() {
            let producer = match &vela.block[value] {
                _ if value == self.variable || self.new.contains(&value) => {
                    meets_write = true;
                    continue;
                }
                other if other.is_variable() => {
                    writers.get(variables::identity(other)).map(|writes| writes[0])
                }
                _ => vela.wiring.producer(value),
            };
            if let Some(op) = producer.filter(|&op| op != self.write && seen.insert(op)) {
                if self.old_readers.contains(&op) {
                    return false;
                }
                pending.extend(&vela.block[op].inputs);
            }
        }
        meets_write
    }
}
