//! A pool with a stride above 3, a kernel of more than 256 rows, or a padded average over more
//! than 8 by 8.
//!
//! Padding never counts in a pool, so an output near the edge is an unpadded pool with a smaller
//! kernel, and has the same divisor. Each such row and column is computed by itself, and the
//! interior in one piece. For a large stride the kernel moves by a divisor of it, and the surplus
//! is dropped.

use crate::ir::{Attr, DType, OpKind, ValueId};
use crate::rewrite::emitter::{Apply, Call, Decline, Emitter, Lowered, Rule, When};
use crate::rewrite::spatial::{Convolution, SIDEWAYS, Scale, Slide, is_past_window_limits};
use crate::target::limits::MAX_PADDED_AVERAGE_KERNEL;

pub(super) const RULE: Rule = Rule {
    name: "pool-limits",
    summary: "the pool is cut into pools that are within the limits",
    when: When::Emulating,
    kinds: &[OpKind::AvgPool2d, OpKind::MaxPool2d],
    apply: Apply::Any(apply),
    examples: &[
        "%y: i8[1,2,6,2] = max_pool2d %x: i8[1,6,21,2] {kernel = [3, 2], stride = [5, 4], pad = [1, 1, 1, 0]}",
        "%y: i8[1,3,12,1] = avg_pool2d %x: i8[1,3,12,1], i8(3), i8(-4) {kernel = [3, 9], pad = [1, 1, 4, 4]}",
        "%y: i8[1,3,2,2] = avg_pool2d %x: i8[1,261,3,2], i8(3), i8(-4) {kernel = [257, 2], stride = [2, 1]}",
        "%y: i8[1,2,1,1] = max_pool2d %x: i8[1,257,258,1] {kernel = [257, 258], pad = [1, 0, 0, 0]}",
        "%y: i8[1,1,1,1] = avg_pool2d %x: i8[1,257,258,1], i8(3), i8(-4) {kernel = [257, 258]}",
    ],
};

fn apply(op: &Call, e: &Emitter<'_>) -> Lowered {
    if !op.from.is_integer() || !is_past_window_limits(op, e) {
        return Err(Decline::Pass);
    }
    let slides = Slide::all(op, e);
    pool(op, [slides[0], slides[1]], e)
}

fn pool(op: &Call, slides: [Slide; 2], e: &Emitter<'_>) -> Lowered {
    let slides = slides.map(|slide| slide.trimmed().0);
    let along = |index: usize| {
        move |part| pool(op, if index == 0 { [part, slides[1]] } else { [slides[0], part] }, e)
    };
    let is_large = |slide: &Slide| i64::from(slide.taps) > MAX_PADDED_AVERAGE_KERNEL;
    let counts_badly = op.kind == OpKind::AvgPool2d && slides.iter().any(is_large);
    let padded = (0..2).filter(|&index| counts_badly && slides[index].padding() != [0, 0]);
    if let Some(index) = padded.max_by_key(|&index| slides[index].taps) {
        let slide = slides[index];
        let [before, after] = slide.padding().map(|it| (it + slide.stride - 1) / slide.stride);
        let start = before.min(slide.output);
        let end = (slide.output - after).max(start);
        let singly = |outputs: std::ops::Range<i32>| outputs.map(|it| it..it + 1);
        let pieces =
            singly(0..start).chain(std::iter::once(start..end)).chain(singly(end..slide.output));
        return slide.in_pieces(e, index + 1, pieces, along(index));
    }
    if let Some(index) = slides.iter().position(|slide| slide.strides_far()) {
        return slides[index].in_short_strides(e, index + 1, along(index));
    }
    let input = slides[1].read(e, slides[0].read(e, op.inputs[0], 1), 2);
    let [rows, columns] = slides;
    if Slide::fit(op.kind, slides) {
        return Ok(native(op, input, slides, e));
    }
    if Slide::fit(op.kind, [columns, rows]) {
        let sideways = native(op, e.transpose(input, &SIDEWAYS), [columns, rows], e);
        return Ok(e.transpose(sideways, &SIDEWAYS));
    }
    if op.kind == OpKind::AvgPool2d {
        return average_by_sums(op, slides, e);
    }
    if rows.taps == 1 || columns.taps == 1 {
        return Err(Decline::because("its kernel is too large for one operation"));
    }
    // The greatest of a window is the greatest of its rows' greatest.
    let unmoved = |length| Slide::dense(length, length, 1, 0);
    let of_rows = native(op, input, [unmoved(e.dims(input)[1]), columns], e);
    Ok(native(op, of_rows, [rows, unmoved(columns.output)], e))
}

/// A window without padding, summed by a depthwise convolution, which can be cut into parts.
fn average_by_sums(op: &Call, slides: [Slide; 2], e: &Emitter<'_>) -> Lowered {
    let [input, input_zp, output_zp] = op.operands();
    let (input_zp, output_zp) = e.scalar(input_zp).zip(e.scalar(output_zp)).ok_or(Decline::Pass)?;
    let count = i64::from(slides[0].taps) * i64::from(slides[1].taps);
    if op.from != DType::I8 || count > i64::from(i32::MAX) / 256 {
        return Err(Decline::because("its kernel is too large for one operation"));
    }
    let (dims, taps) =
        ([1, slides[0].taps, slides[1].taps, op.dims[3]], count * i64::from(op.dims[3]));
    e.reserve(0, taps as u64)?;
    let weights = e.constant(DType::I8, &dims, (0..taps).map(|_| 1));
    let (zero_points, scale) = ([input_zp, 0], Scale::mean(count, output_zp));
    let (slides, scale) = (slides.into(), Some(&scale));
    Convolution { input, weights, depthwise: true, zero_points, bias: &[0], slides, scale }.emit(e)
}

/// One pool on `input`, which is just what `slides` read.
fn native(op: &Call, input: ValueId, slides: [Slide; 2], e: &Emitter<'_>) -> ValueId {
    let mut attr = op.attr.clone();
    if let Attr::AvgPool { kernel, stride, pad, .. } | Attr::MaxPool { kernel, stride, pad, .. } =
        &mut attr
    {
        *kernel = slides.map(|it| it.taps).into();
        *stride = slides.map(|it| it.stride).into();
        *pad = slides.map(Slide::padding).concat().into();
    }
    let mut operands = op.inputs.clone();
    operands[0] = input;
    e.op(op.kind, attr, &operands, op.dtype)
}
