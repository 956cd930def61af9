use super::{KEEP_APART, with_graph};
use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{OpKind, OpView};

pub(super) const RULE: Rule = Rule {
    code: "U111",
    name: "mixed-channels",
    severity: Severity::Warning,
    summary: "Vela moves a per-channel RESCALE to where the channels are numbered otherwise.",
    explanation: "Vela applies a RESCALE to each part of a CONCAT, PAD or TILE separately, and \
        fuses it with a convolution across a RESHAPE. If that changes the last axis, the command \
        stream gives channels each other's multipliers.",
    example: "\
%both: i8[8,2] = concat %a: i8[8,1], %b: i8[8,1] {axis = 1}
%y: i8[8,2] = rescale %both, i16(100, 500), i8(9, 9), i8(0), i8(0) {scale32 = false, per_channel = true}
output %y",
    remedy: KEEP_APART,
    check: Check::Op(&[OpKind::Rescale], check),
};

fn check(op: OpView<'_>, cx: &Context<'_>) -> Verdict {
    if !with_graph(cx, |graph| graph.mixes_channels(op)) {
        return Ok(());
    }
    Err(Problem::new("Vela miscompiles this per-channel RESCALE")
        .operand(0)
        .label("the operator before changes the last axis")
        .note("the command stream applies the multipliers to the channels as they were before"))
}
