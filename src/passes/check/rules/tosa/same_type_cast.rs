use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{OpKind, OpView};

pub(super) const RULE: Rule = Rule {
    code: "T003",
    name: "same-type-cast",
    severity: Severity::Warning,
    summary: "A CAST has the same type on both sides.",
    explanation: "Such a cast changes nothing, and exporters leave them behind. It is not an \
        operator of TOSA 1.0, and Vela fails on it, so for an NPU it is an error.",
    example: "\
%y: i8[4] = cast %x: i8[4]
output %y",
    remedy: "remove the CAST",
    check: Check::Op(&[OpKind::Cast], check),
};

fn check(op: OpView<'_>, cx: &Context<'_>) -> Verdict {
    let dtype = op.output().dtype;
    if op.input(0).dtype != dtype {
        return Ok(());
    }
    let problem = Problem::new("Vela needs a CAST to the same type removed")
        .operand(0)
        .label(format!("this is {dtype} already"))
        .repairable();
    Err(if cx.target.npu().is_some() { problem.severity(Severity::Error) } else { problem })
}
