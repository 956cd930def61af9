//! A convolution whose weights or bias arrive at run time. Vela compiles both into flash.
//!
//! A bias is added afterwards, and the convolution itself stays on the NPU's multipliers. For
//! weights, the input is laid out in patches and multiplied by MATMUL, or tap by tap if the
//! convolution is depthwise. That is exact, and tens of times slower.

use crate::ir::OpKind::{Conv2d, Conv3d, DepthwiseConv2d, Rescale};
use crate::rewrite::emitter::{Apply, Call, Emitter, Lowered, Rule, When};
use crate::rewrite::spatial::{convolve, is_convolution, with_rescale};
use crate::target;

pub(super) const RULE: Rule = Rule {
    name: "runtime-conv",
    summary: "run-time weights go through MATMUL or MUL, and a run-time bias through ADD",
    when: When::Emulating,
    kinds: &[Conv2d, Conv3d, DepthwiseConv2d, Rescale],
    apply: Apply::Any(apply),
    examples: &[
        "%y: i32[1,4,4,2] = conv2d %x: i8[1,4,4,3], %w: i8[2,3,3,3], i32[2](5, -5), i8(7), i8(-2) {pad = [1, 1, 1, 1]}",
        "%y: i32[1,2,2,2] = conv2d %x: i8[1,2,2,1], i8[2,1,1,1](3, -4), %b: i32[2], i8(0), i8(0)",
        "%y: i32[1,2,2,2] = conv2d %x: i8[1,2,2,3], %w: i4[2,1,1,3], i32(0), i8(1), i4(0)",
        "%y: i32[1,2,2,4] = depthwise_conv2d %x: i8[1,3,3,2], %w: i8[2,2,2,2], i32(1), i8(-128), i8(127)",
        "%s: i48[1,2,2,2] = conv2d %x: i16[1,3,3,2], %w: i8[2,2,2,2], i48[2](5000000000, -7), i16(0), i8(3) {acc_type = i48}
         %y: i16[1,2,2,2] = rescale %s, i16(23170), i8(33), i48(0), i16(0) {scale32 = false}",
    ],
};

fn apply(op: &Call, e: &Emitter<'_>) -> Lowered {
    let applies = |op: &Call| {
        is_convolution(op) && !e.is_native(op) && e.view(op, target::runtime_parameter).is_some()
    };
    with_rescale(op, e, applies, convolve)
}
