//! A CONV2D or DEPTHWISE_CONV2D with a stride above 3, or a channel multiplier on a large image.
//!
//! In a CONV2D the positions within one stride become channels, which leaves a stride of 1 and no
//! wasted work. A depthwise convolution cannot sum over channels, so it moves by a divisor of the
//! stride and the surplus is dropped. A multiplier is replaced by repeating the input's channels.
//! More than 65,536 channels are taken in groups.

use crate::ir::OpKind::{Conv2d, DepthwiseConv2d, Rescale};
use crate::rewrite::emitter::{Apply, Call, Emitter, Lowered, Rule, When};
use crate::rewrite::spatial::{convolve, is_past_window_limits, with_rescale};

pub(super) const RULE: Rule = Rule {
    name: "conv-limits",
    summary: "the input is rearranged so that a convolution within the limits does the work",
    when: When::Emulating,
    kinds: &[Conv2d, DepthwiseConv2d, Rescale],
    apply: Apply::Any(apply),
    examples: &[
        "%y: i32[1,4,2,2] = conv2d %x: i8[1,70,3,1], i8[2,65,2,1](3, -5, 7, ...), i32(7), i8(4), i8(0) {pad = [1, 0, 0, 0], stride = [2, 1]}",
        "%y: i32[1,2,2,2] = depthwise_conv2d %x: i8[1,66,67,2], i8[66,66,2,1](3, -5, 7, ...), i32(7), i8(4), i8(0) {pad = [0, 1, 0, 0]}",
        "%y: i32[1,2,1,1] = conv2d %x: i8[1,1,1,1], i8[1,1,1,1](3), i32(7), i8(5), i8(0) {stride = [5, 1], pad = [1, 4, 0, 0]}",
        "%y: i32[1,2,3,1] = conv2d %x: i8[1,5,11,1], i8[1,1,5,1](1, -2, 3, -4, 5), i32(7), i8(5), i8(0) {stride = [4, 4], pad = [0, 0, 1, 1]}",
        "%y: i32[1,1,6,2] = depthwise_conv2d %x: i8[1,1,22,2], i8[1,2,2,1](1, -2, 3, -4), i32(7), i8(5), i8(1) {stride = [1, 4]}",
        "%y: i32[1,1,1,1] = conv2d %x: i8[1,1,1,65537], i8[1,1,1,65537](1, 2, -5, ...), i32(7), i8(5), i8(0)",
        "%y: i32[1,1,1,65537] = depthwise_conv2d %x: i8[1,1,1,65537], i8[1,1,65537,1](1, 2, -5, ...), i32(7), i8(5), i8(0)",
    ],
};

fn apply(op: &Call, e: &Emitter<'_>) -> Lowered {
    let applies =
        |op: &Call| matches!(op.kind, Conv2d | DepthwiseConv2d) && is_past_window_limits(op, e);
    with_rescale(op, e, applies, convolve)
}
