use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{OpKind, OpView};
use crate::target;

pub(super) const RULE: Rule = Rule {
    code: "U014",
    name: "reverse-channels",
    severity: Severity::Error,
    summary: "A REVERSE acts on the last axis.",
    explanation: "The NPU can write rows and columns backwards, but not channels. Vela moves the \
        axis out of the way only if it has to reshape the tensor anyway: when the tensor has a \
        batch, or more than four axes.",
    example: "\
%y: i8[2,4] = reverse %x: i8[2,4] {axis = 1}
output %y",
    remedy: "add a last axis of 1 with RESHAPE",
    check: Check::Op(&[OpKind::Reverse], check),
};

fn check(op: OpView<'_>, _: &Context<'_>) -> Verdict {
    if !target::reverses_channels(op) {
        return Ok(());
    }
    Err(Problem::new("the NPU cannot REVERSE the last axis")
        .attribute("axis")
        .label("this is the channel axis"))
}
