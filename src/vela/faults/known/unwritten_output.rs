use crate::faults::fault::{Cure, Detector, Fault, Place, Scope, Subject, Symptom};
use crate::fusion::Fusion;
use crate::ir::{Attr, Block, HashSet, Op, OpKind, Value, ValueId, ValueKind};

pub(super) const FAULT: Fault = Fault {
    code: "U007",
    name: "unwritten-output",
    summary: "An output is directly an input, or the model has no output.",
    explanation: "Vela's reader requires that an operator writes each output, unless it is a \
        constant. A model without outputs leaves Vela nothing to compile.",
    cause: "`LoadGraphs` in `tosa_reader.cpp`",
    scope: Scope::Always,
    example: "\
input %x: i8[4]
output %x",
    remedy: "copy the input to an output of its own with IDENTITY; `x` then comes out as `x_out`",
    detector: Detector::Graph(detect),
};

fn detect(vela: &Fusion<'_>) -> Vec<(Subject, Symptom)> {
    let block = vela.block;
    if block.outputs.iter().all(|&output| block[output].kind == ValueKind::Shape) {
        let cure = Cure::None("the graph does not say what its results are");
        return vec![(
            Subject::Graph,
            Symptom::new("a graph returns no tensor", Place::Whole, "", cure),
        )];
    }
    let found = |index: usize| {
        let (message, label) = ("an output is directly an input", "no operator writes it");
        let symptom = Symptom::new(message, Place::Whole, label, Cure::Amend(copy_inputs));
        (Subject::Value(block.outputs[index]), symptom)
    };
    passed_through(block).into_iter().map(found).collect()
}

/// The places of the outputs that are inputs.
fn passed_through(block: &Block<'_>) -> Vec<usize> {
    let inputs: HashSet<ValueId> = block.inputs.iter().copied().collect();
    let is_input = |output: ValueId| inputs.contains(&output) && !block[output].is_constant();
    (0..block.outputs.len()).filter(|&index| is_input(block.outputs[index])).collect()
}

/// No two tensors have one name, so this is the one cure that has to rename a port.
fn copy_inputs(block: &mut Block<'_>) {
    let mut taken: HashSet<String> =
        block.values.iter().map(|value| value.name.to_string()).collect();
    for index in passed_through(block) {
        let input = block.outputs[index];
        let mut name = format!("{}_out", block[input].name);
        while !taken.insert(name.clone()) {
            name.push('_');
        }
        let copy = block.add_value(Value::tensor(name, block[input].dtype, &block[input].dims));
        block.add_op(Op::new(OpKind::Identity, Attr::Empty {}, &[input], &[copy]));
        block.outputs[index] = copy;
    }
}
