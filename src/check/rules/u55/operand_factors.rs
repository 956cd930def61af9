use super::{KEEP_APART, with_graph};
use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{OpKind, OpView};

pub(super) const RULE: Rule = Rule {
    code: "U109",
    name: "operand-factors",
    severity: Severity::Warning,
    summary: "Vela fuses two RESCALEs by unequal whole factors into an ADD or SUB, wrongly.",
    explanation: "For unequal factors the command stream selects a mode in which the NPU scales \
        one operand and shifts the other by a fixed amount. That is right for the factors that \
        TFLite and ExecuTorch use, but not for two small whole numbers.",
    example: "\
%a2: i32[8] = rescale %a: i8[8], i16(2048), i8(10), i8(0), i32(0) {scale32 = false}
%b2: i32[8] = rescale %b: i8[8], i16(3072), i8(10), i8(0), i32(0) {scale32 = false}
%sum: i32[8] = add %a2, %b2
%y: i16[8] = rescale %sum, i16(16384), i8(14), i32(0), i16(0) {scale32 = false}
output %y",
    remedy: KEEP_APART,
    check: Check::Op(&[OpKind::Add, OpKind::Sub], check),
};

fn check(op: OpView<'_>, cx: &Context<'_>) -> Verdict {
    let Some([a, b]) = with_graph(cx, |graph| graph.mismatched_factors(op)) else { return Ok(()) };
    Err(Problem::new(format!("Vela miscompiles the scaling of {}'s operands", op.kind.spec_name()))
        .operand(0)
        .label(format!("this is scaled by {a}, and the other operand by {b}"))
        .note("the command stream shifts one operand by a fixed amount instead"))
}
