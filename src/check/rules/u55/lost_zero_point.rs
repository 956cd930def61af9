use super::{KEEP_APART, with_graph};
use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{OpKind, OpView};

pub(super) const RULE: Rule = Rule {
    code: "U114",
    name: "lost-zero-point",
    severity: Severity::Warning,
    summary: "A convolution loses its input zero point to the PAD in front of it.",
    explanation: "Vela turns a PAD with zeros into the convolution's own padding, and lets the \
        convolution read the PAD's operand, which has no zero point. The command stream then \
        sets the input zero point to 0.",
    example: "\
%padded: i8[1,4,4,2] = pad %x: i8[1,2,2,2], shape(0, 0, 1, 1, 1, 1, 0, 0), i8(0)
%y: i32[1,2,2,2] = conv2d %padded, i8[2,3,3,2](1, -2, 3, ...), i32(5), i8(7), i8(0) {pad = [0, 0, 0, 0], stride = [1, 1], dilation = [1, 1], acc_type = i32}
output %y",
    remedy: KEEP_APART,
    check: Check::Op(&[OpKind::Conv2d, OpKind::DepthwiseConv2d], check),
};

fn check(op: OpView<'_>, cx: &Context<'_>) -> Verdict {
    if !with_graph(cx, |graph| graph.drops_zero_point(op)) {
        return Ok(());
    }
    Err(Problem::new(format!("Vela drops the input zero point of this {}", op.kind.spec_name()))
        .operand(3)
        .label(format!("this is {}, and the command stream has 0", op.input(3).int(0).unwrap_or(0)))
        .note("Vela folds the PAD with zeros in front of the convolution into it"))
}
