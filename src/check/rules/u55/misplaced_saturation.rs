use super::{KEEP_APART, with_graph};
use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{OpKind, OpView};

pub(super) const RULE: Rule = Rule {
    code: "U110",
    name: "misplaced-saturation",
    severity: Severity::Warning,
    summary: "Fusing a RESCALE makes the NPU saturate after the scaling instead of before it.",
    explanation: "In TOSA an int8 or int16 result saturates, and a RESCALE then scales it. When \
        Vela fuses the two, the command stream has one clamp, after the scaling. Values that \
        saturated no longer do, or the scaled result is clamped to the narrow type's range. \
        Two RESCALEs by 1, to a narrow type and back, can vanish along with their saturation.",
    example: "\
%minus: i8[64] = negate %x: i8[64], i8(0), i8(0)
%y: i16[64] = rescale %minus, i16(16384), i8(9), i8(0), i16(0) {scale32 = false}
output %y",
    remedy: KEEP_APART,
    check: Check::Op(&[OpKind::Rescale], check),
};

fn check(op: OpView<'_>, cx: &Context<'_>) -> Verdict {
    if !with_graph(cx, |graph| graph.misplaces_saturation(op)) {
        return Ok(());
    }
    Err(Problem::new("Vela moves a saturation past this RESCALE")
        .operand(0)
        .label(format!("TOSA saturates this to {}", op.input(0).dtype))
        .note("Vela fuses the two operators, and the command stream clamps only after scaling"))
}
