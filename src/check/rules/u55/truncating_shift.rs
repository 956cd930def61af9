use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{Attr, OpKind, OpView};

pub(super) const RULE: Rule = Rule {
    code: "U102",
    name: "truncating-shift",
    severity: Severity::Error,
    summary: "An ARITHMETIC_RIGHT_SHIFT does not round, but Vela makes it round.",
    explanation: "With `round = false` TOSA drops the bits that are shifted out, so 7 >> 3 is 0. \
        Vela's command stream selects rounding all the same, which gives 1. ExecuTorch's U55 \
        tests allow this operator an error of one.",
    example: "\
%y: i32[4] = arithmetic_right_shift %x: i32[4], i32(3) {round = false}
output %y",
    remedy: "`tosa-u55 rewrite --emulate` corrects the rounding exactly",
    check: Check::Op(&[OpKind::ArithmeticRightShift], check),
};

fn check(op: OpView<'_>, _: &Context<'_>) -> Verdict {
    if op.attr != (Attr::Shift { round: false }) {
        return Ok(());
    }
    Err(Problem::new("Vela miscompiles a right shift that does not round")
        .attribute("round")
        .label("the NPU will round")
        .note("Vela accepts it, but its command stream selects rounding"))
}
