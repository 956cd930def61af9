//! TRANSPOSE_CONV2D with any stride, as an ordinary convolution for each phase of the output.
//!
//! With a stride of `s`, output `b * s + p` meets only the taps `p + j * s`, at input `b - j`. So
//! phase `p` is a convolution with stride 1 by those taps, in reverse. No product with an inserted
//! zero is ever computed.
//!
//! The column phases are computed as extra output channels, and the row phases are joined along the
//! width. That is already the memory order of the result, so a RESHAPE finishes the job.

use crate::ir::DType::{I8, I48};
use crate::ir::{Attr, OpKind, ValueId};
use crate::rewrite::emitter::{Apply, Call, Emitter, Lowered, Rule, When, around};
use crate::rewrite::spatial::{Convolution, Slide, lower_convolution, window, with_rescale};

pub(super) const RULE: Rule = Rule {
    name: "transpose-conv",
    summary: "a convolution for each phase of the output, interleaved",
    when: When::Emulating,
    kinds: &[OpKind::TransposeConv2d, OpKind::Rescale],
    apply: Apply::Any(apply),
    examples: &[
        "%y: i32[1,5,7,1] = transpose_conv2d %x: i8[1,2,2,1], i8[1,2,4,1](1, -2, 3, -4, 5, -6, 7, 127), i32(9), i8(3), i8(-1) {stride = [3, 3]}",
        "%s: i48[1,2,5,2] = transpose_conv2d %x: i16[1,2,3,1], i8[2,1,3,1](1, -2, 3, -4, 5, -6), i48[2](9, -9), i16(0), i8(0) {acc_type = i48, stride = [1, 2], out_pad = [0, 0, -1, -1]}
         %y: i16[1,2,5,2] = rescale %s, i16[2](16384, 20000), i8[2](16, 17), i48(0), i16(0) {scale32 = false, per_channel = true}",
        "%y: i32[1,4,4,2] = transpose_conv2d %x: i8[1,2,2,3], %w: i8[2,2,2,3], i32(0), i8(0), i8(0) {stride = [2, 2]}",
    ],
};

/// With more row phases than this, one TRANSPOSE interleaves them instead of one operator each.
const MAX_JOINED_PHASES: i32 = 16;

fn apply(op: &Call, e: &Emitter<'_>) -> Lowered {
    // Vela cannot fuse a RESCALE with its own form of the operator, which int48 needs.
    let applies = |op: &Call| {
        op.kind == OpKind::TransposeConv2d
            && (op.dtype == I48 && e.has_faults() || !e.is_native(op))
    };
    with_rescale(op, e, applies, |op, scale, e| {
        lower_convolution(op, scale, e, |it| by_phase(it, e))
    })
}

fn by_phase(transposed: Convolution<'_>, e: &Emitter<'_>) -> Lowered {
    let [rows, columns] = [transposed.slides[0], transposed.slides[1]];
    let (batch, channels) = (e.dims(transposed.input)[0], e.dims(transposed.weights)[0]);
    let padded_taps = |it: Slide| (taps_per_phase(it) * it.stride) as u64;
    let filters = e.count(transposed.weights) / (rows.taps * columns.taps) as u64;
    e.reserve(0, filters.saturating_mul(padded_taps(rows) * padded_taps(columns)))?;

    let weight_zp = transposed.zero_points[1];
    let weights = split_phases(e, transposed.weights, 2, columns, weight_zp);
    let weights = split_phases(e, weights, 1, rows, weight_zp);
    let slides = [rows, columns].map(in_blocks);
    let convolve =
        |weights| Convolution { weights, slides: slides.into(), ..transposed.clone() }.emit(e);

    let ([height, width], depth) = (slides.map(|it| it.output), columns.stride * channels);
    let phases = (0..rows.stride).map(|phase| phase * depth);
    let joined = if rows.stride > MAX_JOINED_PHASES {
        let all = e.reshape(convolve(weights)?, &[batch * height, width, rows.stride, depth]);
        e.transpose(all, &[0, 2, 1, 3])
    } else if e.is_constant(weights) {
        let parts = phases.map(|first| convolve(e.slice(weights, 0, first, depth)));
        e.concat(&parts.collect::<Result<Vec<_>, _>>()?, 2)
    } else {
        // Run-time weights need the input in patches, which the phases can share.
        let all = convolve(weights)?;
        e.concat(&phases.map(|first| e.slice(all, 3, first, depth)).collect::<Vec<_>>(), 2)
    };
    let whole = e.reshape(joined, &[batch, height * rows.stride, width * columns.stride, channels]);
    let crop =
        |value, axis, it: Slide| e.slice(value, axis, it.origin.rem_euclid(it.stride), it.output);
    Ok(crop(crop(whole, 1, rows), 2, columns))
}

fn taps_per_phase(transposed: Slide) -> i32 {
    (transposed.taps + transposed.stride - 1) / transposed.stride
}

/// The slide of every phase, over the blocks of `stride` outputs that the result touches.
fn in_blocks(transposed: Slide) -> Slide {
    let Slide { input, output, stride, origin, .. } = transposed;
    let [first, last] = [origin, origin + output - 1].map(|it| it.div_euclid(stride));
    let taps = taps_per_phase(transposed);
    Slide::dense(input, last - first + 1, taps, first - (taps - 1))
}

/// Moves the phase of each tap along `axis` to the front of the output channels.
fn split_phases(
    e: &Emitter<'_>,
    weights: ValueId,
    axis: usize,
    slide: Slide,
    zero: i64,
) -> ValueId {
    let (mut dims, taps) = (e.dims(weights), taps_per_phase(slide));
    let [outer, _, inner] = around(&dims, axis);
    let view = e.reshape(weights, &[outer, slide.taps, inner]);
    let padded = window(e, view, 1, (0, taps * slide.stride), zero);
    let mut blocks = e.reshape(padded, &[outer, taps, slide.stride * inner]);
    if taps > 1 {
        blocks = e.op(OpKind::Reverse, Attr::Axis { axis: 1 }, &[blocks], I8);
    }
    let phased = e.transpose(e.reshape(blocks, &[outer * taps, slide.stride, inner]), &[1, 0, 2]);
    (dims[0], dims[axis]) = (dims[0] * slide.stride, taps);
    e.reshape(phased, &dims)
}
