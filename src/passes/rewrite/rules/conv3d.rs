//! CONV3D as a CONV2D over a batch of planes.
//!
//! The U55 cannot carry sums from one operation to the next, so the planes that one output plane
//! reads are put side by side as channels, and one convolution sums over all of them.

use crate::ir::DType::I48;
use crate::ir::OpKind::{Conv3d, Rescale};
use crate::rewrite::emitter::{Apply, Call, Emitter, Lowered, Rule, When};
use crate::rewrite::spatial::{convolve, is_past_window_limits, with_rescale};
use crate::target::window::is_planar;

pub(super) const RULE: Rule = Rule {
    name: "conv3d",
    summary: "the kernel's depth is folded into the channels of a CONV2D",
    when: When::Emulating,
    kinds: &[Conv3d, Rescale],
    apply: Apply::Any(apply),
    examples: &[
        "%y: i32[1,4,2,2,1] = conv3d %x: i8[1,4,2,3,1], i8[1,3,1,2,1](1, -2, 3, -4, 5, -6), i32(7), i8(5), i8(0) {pad = [1, 1, 0, 0, 0, 0]}",
        "%s: i48[1,2,2,2,1] = conv3d %x: i16[1,3,2,2,2], i8[1,1,1,1,2](100, -3), i48(7), i16(0), i8(0) {acc_type = i48, stride = [2, 1, 1]}
         %y: i16[1,2,2,2,1] = rescale %s, i16(23170), i8(21), i48(0), i16(0) {scale32 = false}",
    ],
};

fn apply(op: &Call, e: &Emitter<'_>) -> Lowered {
    // Vela fuses a RESCALE only with a CONV3D that it can treat as a CONV2D.
    let applies = |op: &Call| {
        op.kind == Conv3d
            && (is_past_window_limits(op, e)
                || op.dtype == I48 && e.has_faults() && !e.view(op, is_planar))
    };
    with_rescale(op, e, applies, convolve)
}
