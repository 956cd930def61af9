use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{OpKind, OpView};
use crate::target::limits::MAX_ARGMAX_CLASSES;
use crate::target::{self, ArgMaxLimit};

pub(super) const RULE: Rule = Rule {
    code: "U012",
    name: "argmax-shape",
    severity: Severity::Error,
    summary: "An ARGMAX is not over the last axis, or has more than 127 classes or a batch.",
    explanation: "The NPU has no ARGMAX. Vela packs each value and its index into one int16, with \
        seven bits for the index, and takes the maximum over the channels of one image.",
    example: "\
%y: i32[1] = argmax %x: i8[1,128] {axis = 1}
output %y",
    remedy: "find the maximum with REDUCE_MAX, and then its first index",
    check: Check::Op(&[OpKind::ArgMax], check),
};

fn check(op: OpView<'_>, _: &Context<'_>) -> Verdict {
    Err(match target::argmax_limit(op) {
        None => return Ok(()),
        Some(ArgMaxLimit::NotLastAxis) => {
            Problem::new("the NPU has ARGMAX over the last axis only")
                .attribute("axis")
                .label(format!("expected {}", op.input(0).rank() - 1))
        }
        Some(ArgMaxLimit::Classes(classes)) => {
            Problem::new("ARGMAX has too many classes for the NPU")
                .operand(0)
                .label(format!("found {classes}, and the limit is {MAX_ARGMAX_CLASSES}"))
        }
        Some(ArgMaxLimit::Batch(batch)) => Problem::new("the NPU has no ARGMAX over a batch")
            .operand(0)
            .label(format!("the axes before the last three hold {batch}, and the limit is 1")),
    })
}
