use super::with_graph;
use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{OpKind, OpView};

pub(super) const RULE: Rule = Rule {
    code: "U016",
    name: "shared-depthwise-weights",
    severity: Severity::Error,
    summary: "A depthwise convolution's weights are also read by a later operator of another kind.",
    explanation: "Vela's reader marks the tensor as depthwise weights and changes its layout in \
        place, which no other operator can use.",
    example: "\
%w: i8[3,3,2,1] = const (1, -2, 3, ...)
%y: i32[1,1,1,2] = depthwise_conv2d %x: i8[1,3,3,2], %w, i32(5), i8(0), i8(0) {pad = [0, 0, 0, 0], stride = [1, 1], dilation = [1, 1], acc_type = i32}
%z: i8[3,3,2,1] = negate %w, i8(0), i8(0)
output %y, %z",
    remedy: "give each of the two operators a constant of its own",
    check: Check::Op(&[OpKind::DepthwiseConv2d], check),
};

fn check(op: OpView<'_>, cx: &Context<'_>) -> Verdict {
    let Some(other) = with_graph(cx, |graph| graph.shares_depthwise_weights(op)) else {
        return Ok(());
    };
    Err(Problem::new("Vela cannot share a depthwise convolution's weights")
        .operand(1)
        .label(format!("{} reads this too", other.spec_name())))
}
