use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::OpKind::*;
use crate::ir::{DType, OpView};

pub(super) const RULE: Rule = Rule {
    code: "U017",
    name: "int48",
    severity: Severity::Error,
    summary: "An int48 tensor would have to be stored.",
    explanation: "The sums of an int16 convolution exist only in the NPU's accumulators. They have \
        to go straight into one RESCALE, which Vela fuses with the convolution. It does not fuse \
        a RESCALE to uint16, nor one that scales the result of TRANSPOSE_CONV2D or of a CONV3D \
        that strides or pads its depth.",
    example: "\
%y: i16[4] = rescale %x: i48[4], i16(3), i8(8), i48(0), i16(0) {scale32 = false}
output %y",
    remedy: "let exactly one RESCALE read the convolution's result",
    check: Check::Op(&[Conv2d, Conv3d, DepthwiseConv2d, TransposeConv2d, Rescale], check),
};

fn check(op: OpView<'_>, cx: &Context<'_>) -> Verdict {
    let problem = || Problem::new("the NPU cannot store int48");
    let is_absorbed =
        || cx.with_graph(|graph| cx.backend.is_some_and(|it| it.absorbs_int48(graph, op)));
    if op.kind == Rescale {
        // Any operator that computes int48 has a finding of its own.
        let is_given =
            || cx.with_graph(|it| it.source(op.inputs[0]).is_none_or(|it| it.kind == Const));
        if op.input(0).dtype == DType::I48 && is_given() {
            return Err(problem().operand(0).label("this does not come from a convolution"));
        }
    } else if op.output().dtype == DType::I48 && !is_absorbed() {
        let label = match cx.faults() {
            Some(_) => "Vela cannot fuse this with a RESCALE",
            None => "this does not go to one RESCALE alone",
        };
        return Err(problem().result(0).label(label));
    }
    Ok(())
}
