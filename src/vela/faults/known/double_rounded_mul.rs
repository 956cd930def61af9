use crate::faults::fault::{Cure, Detector, Fault, Place, Scope, Symptom};
use crate::fusion::Fusion;
use crate::ir::{OpKind, OpView};
use crate::target;
use crate::target::limits::MAX_SINGLE_ROUND_SHIFT;

pub(super) const FAULT: Fault = Fault {
    code: "U108",
    name: "double-rounded-mul",
    summary: "A MUL that shifts by more than 31 is rounded twice on the NPU.",
    explanation: "TOSA rounds the product once. Vela's command stream selects the NPU's double \
        rounding, which is the same up to a shift of 31 and can be off by one beyond it.",
    cause: "`ConvertAttributes` in `graphir_optimiser.cpp` leaves a MUL the default rounding",
    scope: Scope::Always,
    example: "\
%y: i32[64] = mul %a: i32[64], %b: i32[64], i8(32)
output %y",
    remedy: "sum the upper half of the product from 16-bit parts",
    detector: Detector::Lowered(&[OpKind::Mul], detect, rule),
};

fn detect(op: OpView<'_>, _: &Fusion<'_>) -> Option<Symptom> {
    rule(op)?;
    let label =
        format!("the shift is {}, and the limit is {MAX_SINGLE_ROUND_SHIFT}", op.input(2).int(0)?);
    Some(Symptom::new(
        "this MUL can be off by one on the NPU",
        Place::Operand(2),
        label,
        Cure::Lowering,
    ))
}

fn rule(op: OpView<'_>) -> Option<&'static str> {
    target::rounds_twice(op).then_some("wide-mul")
}
