use super::with_graph;
use crate::check::{Check, Context, Problem, Rule, Severity};
use crate::ir::{OpId, OpKind};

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
    check: Check::Block(check),
};

/// A convolution that reaches no output does the harm too.
fn check(cx: &Context<'_>, problems: &mut Vec<Problem>) {
    let is_depthwise = |&id: &OpId| cx.block[id].kind == OpKind::DepthwiseConv2d && cx.passed(id);
    for id in cx.block.op_ids().filter(is_depthwise) {
        let other = with_graph(cx, |graph| graph.shares_depthwise_weights(cx.block.view(id)));
        problems.extend(other.map(|other| {
            Problem::new("Vela cannot share a depthwise convolution's weights")
                .operand(1)
                .label(format!("{} reads this too", other.spec_name()))
                .at_op(id)
        }));
    }
}
