use crate::faults::fault::{Cure, Detector, Fault, Place, Scope, Symptom};
use crate::fusion::Fusion;
use crate::ir::{DType, OpKind, OpView};

pub(super) const FAULT: Fault = Fault {
    code: "U105",
    name: "narrowing-cast",
    summary: "A CAST from int16 to int8 saturates on the NPU, where TOSA wraps.",
    explanation: "TOSA keeps the low bits, so 200 becomes -56. Vela's manual lists the cast as \
        supported, but the command stream clamps the result: 200 becomes 127. There is no finding \
        when the operators before the cast prove that its operand fits.",
    cause: "`RewriteCast` in `graphir_optimiser.cpp` makes an ADD of it, whose result the NPU \
        clamps",
    scope: Scope::Always,
    example: "\
%y: i8[4] = cast %x: i16[4]
output %y",
    remedy: "if you mean to saturate, CLAMP the operand to -128..=127 first",
    detector: Detector::Lowered(&[OpKind::Cast], detect, rule),
};

fn detect<'g>(op: OpView<'g>, vela: &Fusion<'g>) -> Option<Symptom> {
    rule(op)?;
    let range = Some((vela.range)(op.inputs[0])).filter(|range| !range.fits(DType::I8))?;
    let label = format!("this can be {} to {}, and i8 holds -128 to 127", range.lo, range.hi);
    Some(Symptom::new(
        "a CAST from i16 to i8 saturates on the NPU",
        Place::Operand(0),
        label,
        Cure::Lowering,
    ))
}

fn rule(op: OpView<'_>) -> Option<&'static str> {
    ((op.input(0).dtype, op.output().dtype) == (DType::I16, DType::I8)).then_some("narrowing-cast")
}
