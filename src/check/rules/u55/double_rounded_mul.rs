use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{OpKind, OpView};
use crate::target::{self, limits::MAX_SINGLE_ROUND_SHIFT};

pub(super) const RULE: Rule = Rule {
    code: "U108",
    name: "double-rounded-mul",
    severity: Severity::Warning,
    summary: "A MUL that shifts by more than 31 is rounded twice on the NPU.",
    explanation: "TOSA rounds the product once. Vela's command stream selects the NPU's double \
        rounding, which is the same up to a shift of 31 and can be off by one beyond it.",
    example: "\
%y: i32[4] = mul %a: i32[4], %b: i32[4], i8(32)
output %y",
    remedy: "`tosa-u55 rewrite --emulate` rounds it once",
    check: Check::Op(&[OpKind::Mul], check),
};

fn check(op: OpView<'_>, _: &Context<'_>) -> Verdict {
    if !target::rounds_twice(op) {
        return Ok(());
    }
    let shift = op.input(2).int(0).unwrap_or_default();
    Err(Problem::new("this MUL can be off by one on the NPU")
        .operand(2)
        .label(format!("the shift is {shift}, and the limit is {MAX_SINGLE_ROUND_SHIFT}"))
        .note("Vela's command stream selects double rounding, where TOSA rounds once"))
}
