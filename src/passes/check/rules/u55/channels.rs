use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::OpKind::*;
use crate::ir::OpView;
use crate::target::limits::MAX_AXIS;
use crate::target::window;

pub(super) const RULE: Rule = Rule {
    code: "U019",
    name: "channels",
    severity: Severity::Error,
    summary: "A convolution, pool or RESIZE reads more than 65,536 channels.",
    explanation: "One NPU operation counts at most 65,536 along each axis. Vela splits a larger \
        height or width, and a convolution's output channels, but not the channels that it reads.",
    example: "\
%y: i8[1,1,1,65537] = max_pool2d %x: i8[1,2,1,65537] {kernel = [2, 1]}
output %y",
    remedy: "take the channels in groups",
    check: Check::Op(
        &[AvgPool2d, MaxPool2d, Conv2d, Conv3d, DepthwiseConv2d, TransposeConv2d, Resize],
        check,
    ),
};

fn check(op: OpView<'_>, _: &Context<'_>) -> Verdict {
    let Some(channels) = window::excess_channels(op) else { return Ok(()) };
    Err(Problem::new(format!("{} reads too many channels for the NPU", op.kind.spec_name()))
        .operand(0)
        .label(format!("found {channels}, and the limit is {MAX_AXIS}")))
}
