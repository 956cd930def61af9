use crate::faults::fault::{Cure, Detector, Fault, Place, Scope, Subject, Symptom};
use crate::faults::variables;
use crate::ir::{Block, HashMap, ValueId};
use crate::target::Fusion;

pub(super) const FAULT: Fault = Fault {
    code: "U131",
    name: "split-variable",
    summary: "Two tensors stand for one variable.",
    explanation: "TOSA knows a variable by its `variable_name`, and Vela by its tensor's name. \
        What is written to one tensor then never reaches the readers of the other.",
    cause: "`LoadGraphs` in `tosa_reader.cpp`, which never reads `variable_name`",
    scope: Scope::Variables,
    example: "\
tensor %read: i32[4] {variable = true, variable_name = \"sum\"}
tensor %written: i32[4] {variable = true, variable_name = \"sum\"}
%step: i32[4] = cast %x: i8[4]
%written = add %read, %step
%y: i32[4] = abs %written
output %y",
    remedy: "use one tensor for each variable",
    detector: Detector::Graph(detect),
};

fn detect(vela: &Fusion<'_>) -> Vec<(Subject, Symptom)> {
    let block = vela.block;
    let is_used = |&(variable, _): &(ValueId, _)| !block.outputs.contains(&variable);
    let found = |(variable, first): (ValueId, ValueId)| {
        let is_alike = (block[variable].dtype, &block[variable].dims)
            == (block[first].dtype, &block[first].dims);
        let cure = match is_alike && is_used(&(variable, first)) {
            true => Cure::Amend(merge),
            false => Cure::None("the second tensor is an output, or has another type or shape"),
        };
        let message = "Vela takes two tensors of one variable for two variables";
        (
            Subject::Value(variable),
            Symptom::new(message, Place::Whole, "another tensor has this `variable_name`", cure),
        )
    };
    seconds(block).into_iter().map(found).collect()
}

/// Each tensor whose variable an earlier one stands for too, with that one.
fn seconds(block: &Block<'_>) -> Vec<(ValueId, ValueId)> {
    let mut firsts = HashMap::default();
    let with_first = |variable| {
        (variable, *firsts.entry(variables::identity(&block[variable])).or_insert(variable))
    };
    variables::all(block).map(with_first).filter(|(variable, first)| variable != first).collect()
}

fn merge(block: &mut Block<'_>) {
    let is_alike = |&(second, first): &(ValueId, ValueId)| {
        (block[second].dtype, &block[second].dims) == (block[first].dtype, &block[first].dims)
    };
    let firsts: HashMap<ValueId, ValueId> = seconds(block).into_iter().filter(is_alike).collect();
    for (&second, &first) in &firsts {
        if block[first].data.is_empty() {
            block[first].data = block[second].data.clone();
        }
    }
    for value in block.ops.iter_mut().flat_map(|op| op.inputs.iter_mut().chain(&mut op.outputs)) {
        *value = *firsts.get(value).unwrap_or(value);
    }
}
