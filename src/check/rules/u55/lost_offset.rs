use super::{KEEP_APART, with_graph};
use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::OpView;

pub(super) const RULE: Rule = Rule {
    code: "U112",
    name: "lost-offset",
    severity: Severity::Warning,
    summary: "An operator next to a SLICE, CONCAT or PAD works on the wrong part of the tensor.",
    explanation: "Vela lets the reader of a SLICE read its part of the whole tensor, and the \
        operator before a CONCAT or PAD write its part in place. Later steps forget the part's \
        offset, or the padding that goes with it: for a RESCALE to or from int32, a REDUCE_MAX \
        that is not along the width, a REDUCE_SUM of one image's channels, MATMUL, and a \
        convolution or pool that Vela has to split. The addresses in the command stream are then \
        those of other elements. On a RESIZE with aligned corners, on one by 4 or 8 that goes \
        into a batch, and on some of the convolutions, Vela fails instead.",
    example: "\
%part: i32[8] = slice %x: i32[16], shape(8), shape(8)
%y: i8[8] = rescale %part, i16(3), i8(4), i32(0), i8(0) {scale32 = false}
output %y",
    remedy: KEEP_APART,
    check: Check::EveryOp(check),
};

fn check(op: OpView<'_>, cx: &Context<'_>) -> Verdict {
    let problem = || {
        Problem::new(format!("Vela mishandles {} on part of a tensor", op.kind.spec_name()))
            .note("it loses the part's offset or shape: it fails, or emits wrong addresses")
    };
    if with_graph(cx, |graph| graph.misreads_part(op)) {
        Err(problem().operand(0).label("this is sliced, or written in parts"))
    } else if with_graph(cx, |graph| graph.miswrites_part(op)).is_some() {
        Err(problem().result(0).label("this goes into a larger tensor, or is sliced"))
    } else {
        Ok(())
    }
}
