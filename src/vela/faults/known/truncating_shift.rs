use crate::faults::fault::{Cure, Detector, Fault, Place, Scope, Symptom};
use crate::fusion::Fusion;
use crate::ir::{Attr, DType, OpKind, OpView};

pub(super) const FAULT: Fault = Fault {
    code: "U102",
    name: "truncating-shift",
    summary: "An ARITHMETIC_RIGHT_SHIFT does not round, but Vela makes it round.",
    explanation: "With `round = false` TOSA drops the bits that are shifted out, so 7 >> 3 is 0. \
        Vela's command stream selects rounding all the same, which gives 1. ExecuTorch's U55 \
        tests allow this operator an error of one.",
    cause: "`MapHLCRoundModeToInterface` in `ethos_u55_register_cs_generator.cpp` has no mode \
        that rounds down",
    scope: Scope::Always,
    example: "\
%y: i32[4] = arithmetic_right_shift %x: i32[4], i32(3) {round = false}
output %y",
    remedy: "shift with rounding, and subtract 1 where that rounded up",
    detector: Detector::Lowered(&[OpKind::ArithmeticRightShift], detect, rule),
};

fn detect(op: OpView<'_>, _: &Fusion<'_>) -> Option<Symptom> {
    rule(op)?;
    let message = "Vela miscompiles a right shift that does not round";
    Some(Symptom::new(message, Place::Attribute("round"), "the NPU will round", Cure::Lowering))
}

fn rule(op: OpView<'_>) -> Option<&'static str> {
    let truncates = op.attr == Attr::Shift { round: false };
    (truncates && op.input(0).dtype == DType::I32).then_some("right-shift")
}
