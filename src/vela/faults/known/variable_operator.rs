use crate::faults::fault::{Cure, Detector, Fault, Place, Scope, Subject, Symptom};
use crate::fusion::Fusion;
use crate::ir::OpKind::*;
use crate::ir::{Block, OpView};

pub(super) const FAULT: Fault = Fault {
    code: "U130",
    name: "variable-operator",
    summary: "The model uses VARIABLE, VARIABLE_READ or VARIABLE_WRITE.",
    explanation: "Vela has none of the three. It takes a tensor with the `variable` flag as the \
        operand or result of any operator.",
    cause: "the table of operators in `graph_builder.cpp`",
    scope: Scope::Variables,
    example: "\
tensor %sum: i8[4] {variable = true}
%old: i8[4] = variable_read %sum
%product: i32[4] = mul %old, %x: i8[4], i8(0)
%new: i8[4] = rescale %product, i32(1073741824), i8(36), i32(0), i8(50)
%sum = identity %new
%y: i32[4] = cast %new
output %y",
    remedy: "read and write the variable with IDENTITY",
    detector: Detector::Graph(detect),
};

fn detect(vela: &Fusion<'_>) -> Vec<(Subject, Symptom)> {
    let found = |(id, op): (_, OpView<'_>)| {
        let message = format!("Vela does not know {}", op.kind.spec_name());
        (
            Subject::Op(id),
            Symptom::new(message, Place::Whole, "expected IDENTITY", Cure::Amend(use_identity)),
        )
    };
    vela.ops_of(&[Variable, VariableRead, VariableWrite]).map(found).collect()
}

fn use_identity(block: &mut Block<'_>) {
    // The tensor's own flag declares the variable.
    block.ops.retain(|op| op.kind != Variable);
    for op in block.ops.iter_mut().filter(|op| matches!(op.kind, VariableRead | VariableWrite)) {
        (op.kind, op.attr_tag, op.attr) = (Identity, Some(Identity), Identity.blank_attr());
    }
}
