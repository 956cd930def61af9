use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{DType, OpKind, OpView};

pub(super) const RULE: Rule = Rule {
    code: "U106",
    name: "int32-rescale",
    severity: Severity::Warning,
    summary: "A RESCALE from int32 to int32 is reported to give zeros on the U55.",
    explanation: "pytorch/executorch#17830 reports all zeros from Arm's U55 simulator with an \
        older Vela, and names no fix. We see nothing wrong in the command stream of Vela 5.2.0, \
        but have no hardware to confirm that.",
    example: "\
%y: i32[4] = rescale %x: i32[4], i16(3), i8(4), i32(0), i32(0) {scale32 = false}
output %y",
    remedy: "test this operator on your board, or let `tosa-u55 rewrite --emulate --strict` replace it",
    check: Check::Op(&[OpKind::Rescale], check),
};

fn check(op: OpView<'_>, _: &Context<'_>) -> Verdict {
    if (op.input(0).dtype, op.output().dtype) != (DType::I32, DType::I32) {
        return Ok(());
    }
    Err(Problem::new("a RESCALE from i32 to i32 may give zeros on the U55")
        .result(0)
        .label("i32 to i32")
        .note("seen on Arm's simulator with an older Vela (pytorch/executorch#17830)"))
}
