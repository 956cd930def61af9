use crate::faults::fault::{Cure, Detector, Fault, Place, Scope, Subject, Symptom};
use crate::faults::variables;
use crate::fusion::Fusion;
use crate::ir::{Attr, Block, Op, OpKind, ValueId};

pub(super) const FAULT: Fault = Fault {
    code: "U132",
    name: "constant-variable",
    summary: "A variable has an initial value and is never written.",
    explanation: "Vela places it among the weights, and lists no such variable for the firmware \
        to set.",
    cause: "`InitSchedulerTensor` in `scheduler_packing.cpp`",
    scope: Scope::Variables,
    example: "\
tensor %offset: i32[4] (1, 2, 3, 4) {variable = true}
%y: i32[4] = add %offset, %x: i32[4]
output %y",
    remedy: "make it a constant",
    detector: Detector::Variables(detect),
};

fn detect(vela: &Fusion<'_>) -> Vec<(Subject, Symptom)> {
    let found = |variable| {
        let message = "Vela drops a variable that is never written";
        (
            Subject::Value(variable),
            Symptom::new(
                message,
                Place::Whole,
                "it only has its initial value",
                Cure::Amend(make_constant),
            ),
        )
    };
    unwritten(vela.block)
        .into_iter()
        .filter(|&variable| variables::is_read(variable, vela))
        .map(found)
        .collect()
}

fn unwritten(block: &Block<'_>) -> Vec<ValueId> {
    let writers = variables::writers(block);
    // Another graph could write it.
    let is_alone = || block.ops.iter().all(|op| op.attr.graphs().is_none());
    let is_unwritten = |&variable: &ValueId| {
        !block[variable].data.is_empty()
            && !writers.contains_key(variables::identity(&block[variable]))
    };
    let unwritten: Vec<_> = variables::all(block).filter(is_unwritten).collect();
    if unwritten.is_empty() || is_alone() { unwritten } else { Vec::new() }
}

fn make_constant(block: &mut Block<'_>) {
    let unwritten = unwritten(block);
    block.ops.retain(|op| !op.outputs.iter().any(|result| unwritten.contains(result)));
    for variable in unwritten {
        block[variable].extras = None;
        block.add_op(Op::new(OpKind::Const, Attr::Empty {}, &[], &[variable]));
    }
}
