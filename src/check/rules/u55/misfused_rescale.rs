use super::{KEEP_APART, with_graph};
use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::OpKind::*;
use crate::ir::OpView;
use crate::target::{Misfusion, Side};

pub(super) const RULE: Rule = Rule {
    code: "U018",
    name: "misfused-rescale",
    severity: Severity::Error,
    summary: "Vela folds a RESCALE by 1 into an operator that cannot carry it.",
    explanation: "Vela folds a RESCALE that changes only the type or the zero point into its \
        neighbour, and for a per-channel one it looks only at the first factor. Afterwards it \
        rewrites ARGMAX, CAST, NEGATE, REDUCE_MIN and RESIZE as if nothing had been folded in. \
        Where the types then do not suit the NPU, Vela fails, and this is an error. Otherwise it \
        is a warning: the command stream loses the change, or applies it with the wrong sign. \
        Vela also fails on an int16 TRANSPOSE_CONV2D whose RESCALE by 1 is followed by one that \
        scales, or, with a positive `out_pad`, by several elementwise operators. A RESCALE from an \
        unsigned type loses its saturation when it is folded into its reader, and Vela fails if \
        uint16 then meets int32 or ARGMAX.",
    example: "\
%least: i8[6,1] = reduce_min %x: i8[6,4] {axis = 1}
%y: i16[6,1] = rescale %least, i16(16384), i8(14), i8(0), i16(0) {scale32 = false}
output %y",
    remedy: KEEP_APART,
    check: Check::Op(
        &[ArgMax, Cast, Conv3d, Negate, ReduceMin, Rescale, Resize, TransposeConv2d],
        check,
    ),
};

fn check(op: OpView<'_>, cx: &Context<'_>) -> Verdict {
    let Some((side, fault)) = with_graph(cx, |graph| graph.misfusion(op)) else { return Ok(()) };
    let name = if op.kind == Rescale { "the operator".into() } else { op.kind.spec_name() };
    let problem = match fault {
        Misfusion::Types => Problem::new(format!("Vela fails on {name} next to this RESCALE")),
        Misfusion::Values => Problem::new(format!("Vela miscompiles {name} next to this RESCALE"))
            .severity(Severity::Warning)
            .note("Vela folds the RESCALE in, and the command stream then departs from TOSA"),
    };
    Err(match side {
        _ if op.kind == Rescale => problem.result(0).label("Vela merges this with its reader"),
        Side::Operand => problem.operand(0).label("this comes from a RESCALE by 1"),
        Side::Result(_) => problem.result(0).label("this goes into a RESCALE by 1"),
    })
}
