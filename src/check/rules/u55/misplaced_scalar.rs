use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::OpKind::*;
use crate::ir::OpView;
use crate::target;

pub(super) const RULE: Rule = Rule {
    code: "U119",
    name: "misplaced-scalar",
    severity: Severity::Warning,
    summary: "A single element is the first operand of an operator with five or six axes.",
    explanation: "Only the NPU's second input can be broadcast, so Vela has to exchange such \
        operands. After flattening the larger one to four axes it no longer does. The command \
        stream then reads a whole tensor from where the one element is.",
    example: "\
%y: i32[2,2,2,3,2] = sub i32[1,1,1,1,1](5), %x: i32[2,2,2,3,2]
output %y",
    remedy: "RESHAPE both operands to at most four axes",
    check: Check::Op(
        &[Add, Sub, Mul, Maximum, Minimum, ArithmeticRightShift, LogicalLeftShift],
        check,
    ),
};

fn check(op: OpView<'_>, _: &Context<'_>) -> Verdict {
    if !target::misplaces_scalar(op) {
        return Ok(());
    }
    Err(Problem::new(format!("Vela does not broadcast this operand of {}", op.kind.spec_name()))
        .operand(0)
        .label(format!("one element with {} axes, and the limit is 4", op.input(0).rank()))
        .note("the command stream reads past it, as if it had the result's shape"))
}
