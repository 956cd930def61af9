use super::{KEEP_APART, with_graph};
use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{OpKind, OpView};

pub(super) const RULE: Rule = Rule {
    code: "U112",
    name: "rescale-window",
    severity: Severity::Warning,
    summary: "A RESCALE to or from int32 is fused with a SLICE, CONCAT, PAD or TILE, wrongly.",
    explanation: "Vela has no operation for these: it lets a neighbour read or write part of a \
        tensor. It then replaces a RESCALE to or from int32 by a MUL, which does not inherit that \
        part's offset. The command stream works on the start of the tensor instead.",
    example: "\
%part: i32[8] = slice %x: i32[16], shape(8), shape(8)
%y: i8[8] = rescale %part, i16(3), i8(4), i32(0), i8(0) {scale32 = false}
output %y",
    remedy: KEEP_APART,
    check: Check::Op(&[OpKind::Rescale], check),
};

fn check(op: OpView<'_>, cx: &Context<'_>) -> Verdict {
    let problem = || {
        Problem::new("Vela miscompiles a RESCALE on part of a tensor")
            .note("it becomes a MUL, whose addresses in the command stream lack the part's offset")
    };
    with_graph(cx, |graph| {
        if graph.reads_window(op) {
            return Some(problem().operand(0).label("this is sliced, or written in parts"));
        }
        graph.writes_window(op).map(|_| problem().result(0).label("this goes into a larger tensor"))
    })
    .map_or(Ok(()), Err)
}
