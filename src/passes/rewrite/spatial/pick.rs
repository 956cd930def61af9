//! Taking elements at positions known at compile time, with SLICE, PAD, RESHAPE and CONCAT.
//!
//! The NPU has no strided copy. But a reshape can make the stride an axis of its own, and a slice
//! of that axis is then one operation.

use num_integer::gcd;

use crate::ir::{HashMap, OpKind, ValueId, element_count};
use crate::rewrite::emitter::{Emitter, Lowered, around};
use crate::target::resize::Sampling;

/// Positions `start..start + length` along `axis`, with `fill` where they lie outside `value`.
pub(in crate::passes::rewrite) fn window(
    e: &Emitter<'_>,
    value: ValueId,
    axis: usize,
    (start, length): (i32, i32),
    fill: i64,
) -> ValueId {
    let (mut dims, dtype) = (e.dims(value), e.dtype(value));
    let (first, end) = (start.max(0), (start + length).min(dims[axis]));
    if first >= end {
        dims[axis] = length;
        let count = element_count(&dims).unwrap_or(0) as usize;
        return e.constant(dtype, &dims, std::iter::repeat_n(fill, count));
    }
    let inside = e.slice(value, axis, first, end - first);
    if end - first == length {
        return inside;
    }
    // Folding leaves a PAD that grows much to the NPU, but weights have to stay constant.
    if let Some(elements) = e.ints(inside) {
        let inner = around(&dims, axis)[2] as usize;
        let fills = |count: i32| std::iter::repeat_n(fill, count as usize * inner);
        let rows = elements.chunks((end - first) as usize * inner).flat_map(|row| {
            fills(first - start).chain(row.iter().copied()).chain(fills(start + length - end))
        });
        dims[axis] = length;
        return e.constant(dtype, &dims, rows);
    }
    let widths = |it| if it == axis { [first - start, start + length - end] } else { [0, 0] };
    let padding = e.shape((0..dims.len()).flat_map(widths));
    e.plain(OpKind::Pad, &[inside, padding, e.parameter(dtype, fill)], dtype)
}

/// For each of the rising `starts`, every `stride`th position from it along `axis`, `count` in
/// all. These lanes end up side by side in the last axis. Outside `value` there is `fill`.
pub(super) fn lanes(
    e: &Emitter<'_>,
    value: ValueId,
    axis: usize,
    starts: &[i32],
    (stride, count): (i32, i32),
    fill: i64,
) -> Lowered {
    let mut dims = e.dims(value);
    let (last, first, spread) = (dims.len() - 1, starts[0], starts[starts.len() - 1] - starts[0]);
    let stride = if count == 1 { spread + 1 } else { stride };
    let blocks = count + spread / stride;
    let [outer, length, inner] = around(&dims, axis);
    let (between, depth) = (inner / dims[last], dims[last]);
    let longest = (count as u64 * starts.len() as u64).max(blocks as u64 * stride as u64);
    let growth = longest.saturating_sub(length as u64);
    e.reserve(0, growth.saturating_mul(e.count(value) / length as u64))?;

    let place = |start: i32| ((start - first) / stride, (start - first) % stride);
    let parts: Vec<ValueId> = if between == 1 {
        // Neighbouring lanes are side by side already, and no batch axis is needed.
        // Padding whole rows as channels keeps the NPU busy on an image of three.
        let rows = e.reshape(value, &[outer, length * depth]);
        let padded = window(e, rows, 1, (first * depth, blocks * stride * depth), fill);
        let view = e.reshape(padded, &[1, outer, blocks, stride * depth]);
        let runs = starts.chunk_by(|&a, &b| b == a + 1 && place(b).1 != 0);
        runs.map(|run| {
            let ((block, phase), width) = (place(run[0]), run.len() as i32 * depth);
            crop(e, view, [0, 0, block, phase * depth], [1, outer, count, width])
        })
        .collect()
    } else {
        let padded = window(e, value, axis, (first, blocks * stride), fill);
        let view = e.reshape(padded, &[outer, blocks, stride * between, depth]);
        let places = starts.iter().map(|&start| place(start));
        let sizes = [outer, count, between, depth];
        places.map(|(block, phase)| crop(e, view, [0, block, phase * between, 0], sizes)).collect()
    };
    (dims[axis], dims[last]) = (count, depth * starts.len() as i32);
    Ok(e.reshape(e.concat(&parts, 3), &dims))
}

fn crop(e: &Emitter<'_>, value: ValueId, starts: [i32; 4], sizes: [i32; 4]) -> ValueId {
    match e.dims(value)[..] == sizes {
        true => value,
        false => e.plain(OpKind::Slice, &[value, e.shape(starts), e.shape(sizes)], e.dtype(value)),
    }
}

/// The entries at `positions` along `axis`, each moved to the nearest that exists. It takes one
/// copy for each run of consecutive positions.
pub(in crate::passes::rewrite) fn pick(
    e: &Emitter<'_>,
    value: ValueId,
    axis: usize,
    positions: impl Iterator<Item = i32>,
) -> ValueId {
    let last = e.dims(value)[axis] - 1;
    let positions: Vec<i32> = positions.map(|it| it.clamp(0, last)).collect();
    let mut slices = HashMap::default();
    let runs = positions.chunk_by(|&a, &b| b == a + 1).map(|run| {
        let (start, length) = (run[0], run.len() as i32);
        *slices.entry((start, length)).or_insert_with(|| e.slice(value, axis, start, length))
    });
    e.concat(&runs.collect::<Vec<_>>(), axis)
}

/// A pattern that repeats after `outputs` outputs, `inputs` inputs further on.
#[derive(Clone, Copy)]
pub(in crate::passes::rewrite) struct Period {
    pub outputs: i32,
    pub inputs: i32,
}

impl Period {
    /// The shortest period of a RESIZE, if it repeats often enough to be worth the reshaping.
    pub(in crate::passes::rewrite) fn of(axis: Sampling) -> Option<Self> {
        let Sampling { numerator, denominator, output, .. } = axis;
        let [outputs, inputs] =
            [numerator, denominator].map(|it| (it / gcd(numerator, denominator)) as i32);
        (output as i32 >= 3 * outputs).then_some(Self { outputs, inputs })
    }
}

/// As [`pick`] of `position(0..count)`, for a `position` that never falls. With a `period`, the
/// copies are those of one period, each done for all periods at once.
pub(in crate::passes::rewrite) fn resample(
    e: &Emitter<'_>,
    value: ValueId,
    axis: usize,
    (count, period): (i32, Option<Period>),
    position: impl Fn(i32) -> i32,
) -> ValueId {
    let Some(Period { outputs, inputs }) = period else {
        return pick(e, value, axis, (0..count).map(position));
    };
    // Starting at the first use of an input keeps each period within its own inputs.
    let base = position(0);
    let early = (1..outputs).take_while(|&back| position(-back) == base).count() as i32;
    let periods = (count + early + outputs - 1) / outputs;
    let mut dims = e.dims(value);
    let [outer, _, inner] = around(&dims, axis);
    let source = pick(e, value, axis, base..base + periods * inputs);
    let view = e.reshape(source, &[outer, periods, inputs * inner]);
    let phases = (0..outputs).map(|phase| position(phase - early) - base).collect::<Vec<_>>();
    let runs = phases.chunk_by(|&a, &b| b == a + 1);
    let parts = runs.map(|run| e.slice(view, 2, run[0] * inner, run.len() as i32 * inner));
    dims[axis] = periods * outputs;
    let whole = e.reshape(e.concat(&parts.collect::<Vec<_>>(), 2), &dims);
    e.slice(whole, axis, early, count)
}
