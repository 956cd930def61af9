//! Lays arrays of any rank out as the heights, widths and depths that the NPU works on.
//!
//! An image keeps its own rows and pixels where it can, since only then can its tensor be in
//! bricks or roll.

use itertools::Itertools;
use smallvec::SmallVec;

use super::array::Array;
use crate::isa::BRICK;
use crate::npu::graph::View;

/// The longest axis of one operation.
pub(in crate::npu) const MAX_AXIS: usize = 1 << 16;
/// Up to this size a tensor is not worth cutting into stripes.
pub(super) const SMALL_BYTES: usize = 16 << 10;

/// The views of one operation, in the order of the arrays.
pub(super) type Views = SmallVec<[View; 3]>;

#[derive(Clone, Copy)]
struct Axis {
    size: usize,
    /// For each array.
    strides: [i64; 3],
}

impl Axis {
    const ONE: Self = Self { size: 1, strides: [0; 3] };

    fn joined(self, inner: Self) -> Option<Self> {
        let follows = self.strides == inner.strides.map(|stride| stride * inner.size as i64);
        follows.then_some(Self { size: self.size * inner.size, ..inner })
    }

    fn split(self, inner: usize) -> [Self; 2] {
        let strides = self.strides.map(|stride| stride * inner as i64);
        [Self { size: self.size / inner, strides }, Self { size: inner, ..self }]
    }
}

/// The first `rank` axes that are longer than 1, as they lie in the first array.
fn axes(arrays: &[&Array], rank: usize) -> Vec<Axis> {
    let axis = |at: usize| Axis {
        size: arrays[0].dims[at],
        strides: [0, 1, 2].map(|n| arrays.get(n).map_or(0, |array| array.strides[at])),
    };
    let long = (0..rank).map(axis).filter(|axis| axis.size > 1);
    long.sorted_by_key(|axis| -axis.strides[0].abs()).collect()
}

/// Operations that together cover `arrays`, which have the same dimensions.
pub(super) fn elements(arrays: &[&Array]) -> Vec<Views> {
    let mut outer = axes(arrays, arrays[0].dims.len());
    let is_packed = |axis: &mut Axis| {
        let mut strides = arrays.iter().zip(axis.strides);
        strides.all(|(array, stride)| stride == 0 || stride == i64::from(array.element.bytes))
    };
    let mut depth = outer.pop_if(is_packed).unwrap_or(Axis::ONE);
    let own_depth = depth.size;
    // Few channels leave lanes idle, so neighbouring pixels join them.
    while let Some(joined) = outer.last().and_then(|next| next.joined(depth))
        && depth.size < BRICK
    {
        (depth, _) = (joined, outer.pop());
    }
    if depth.size >= 4 * BRICK && (depth.size != own_depth || outer.is_empty())
        || depth.size > MAX_AXIS
    {
        let widths = (BRICK..=8 * BRICK).step_by(BRICK).chain(BRICK / 2..=8 * BRICK);
        if let Some(width) = widths.into_iter().find(|width| depth.size.is_multiple_of(*width)) {
            let [pixels, channels] = depth.split(width);
            outer.push(pixels);
            depth = channels;
        }
    }
    let mut all = Vec::new();
    for start in (0..depth.size).step_by(MAX_AXIS) {
        let size = MAX_AXIS.min(depth.size - start);
        let depths = depth.strides.map(|stride| if stride == 0 { 1 } else { size });
        let offsets = depth.strides.map(|stride| start as i64 * stride);
        cover(arrays, outer.clone(), depths, offsets, &mut all);
    }
    all
}

/// The same for arrays that differ in their last axis, which stays whole as the depth.
/// `micro` is the height and width of the NPU's step.
pub(super) fn pixels(arrays: &[&Array], micro: [usize; 2]) -> Vec<Views> {
    let last = arrays[0].dims.len() - 1;
    let mut outer = axes(arrays, last);
    // With few terms the bus sets the pace, and that is quicker in bricks, which need true rows.
    let is_bound_by_memory = arrays.iter().all(|array| array.dims[last] % BRICK == 0)
        && arrays[1].dims[last] < 8 * BRICK;
    if let [rows, columns] = outer[..]
        && let Some(line) = rows.joined(columns)
        && arrays.iter().all(|array| array.bytes() <= SMALL_BYTES)
        && !is_bound_by_memory
    {
        // A step that overhangs the edge of a small image wastes much of the work. Longer rows
        // waste less, but several are needed for stripes.
        let steps = |[rows, columns]: &[Axis; 2]| match rows.size {
            1 => columns.size.next_multiple_of(micro[0] * micro[1]),
            _ => rows.size.next_multiple_of(micro[0]) * columns.size.next_multiple_of(micro[1]),
        };
        let joined = (1..=rows.size).filter(|count| rows.size % count == 0);
        let mut shapes = joined.map(|count| line.split(count * columns.size));
        let least = steps(&[Axis::ONE, line]);
        outer =
            shapes.find(|shape| 16 * steps(shape) <= 17 * least).unwrap_or([rows, columns]).into();
    }
    let depths = [0, 1, 2].map(|n| arrays.get(n).map_or(1, |array| array.dims[last]));
    let mut all = Vec::new();
    cover(arrays, outer, depths, [0; 3], &mut all);
    all
}

/// Takes two of the `outer` axes as the height and width, and loops over the rest.
fn cover(
    arrays: &[&Array],
    mut outer: Vec<Axis>,
    depths: [usize; 3],
    offsets: [i64; 3],
    all: &mut Vec<Views>,
) {
    while outer.len() > 2
        && let Some((at, joined)) =
            (1..outer.len()).find_map(|at| Some((at, outer[at - 1].joined(outer[at])?)))
    {
        outer.splice(at - 1..=at, [joined]);
    }
    let mut loops = Vec::new();
    while outer.len() > 2 {
        let shortest = outer.iter().position_min_by_key(|axis| axis.size).unwrap_or(0);
        loops.push(outer.remove(shortest));
    }
    let [rows, columns] = match outer[..] {
        [rows, columns] => [rows, columns],
        [line] => fold(line, arrays),
        _ => [Axis::ONE; 2],
    };
    let mut starts = vec![offsets];
    let moved = |from: [i64; 3], axis: &Axis, by: usize| {
        [0, 1, 2].map(|n| from[n] + by as i64 * axis.strides[n])
    };
    for axis in &loops {
        let along = |&from: &[i64; 3]| (0..axis.size).map(move |by| moved(from, axis, by));
        starts = starts.iter().flat_map(along).collect();
    }
    let chunks = |axis: Axis| (0..axis.size).step_by(MAX_AXIS);
    for (start, y, x) in itertools::iproduct!(starts, chunks(rows), chunks(columns)) {
        let start = moved(moved(start, &rows, y), &columns, x);
        let view = |(n, array): (usize, &&Array)| {
            let extent = |axis: Axis, at: usize| match axis.strides[n] {
                0 => 1,
                _ => MAX_AXIS.min(axis.size - at),
            };
            View {
                tensor: array.tensor,
                offset: array.offset + start[n],
                shape: [extent(rows, y), extent(columns, x), depths[n]],
                strides: [rows.strides[n], columns.strides[n]],
                element: array.element,
                zero_point: array.zero_point,
            }
        };
        all.push(arrays.iter().enumerate().map(view).collect());
    }
}

/// A short line is one row. A long one needs several, to be cut into stripes.
fn fold(line: Axis, arrays: &[&Array]) -> [Axis; 2] {
    if arrays.iter().all(|array| array.bytes() <= SMALL_BYTES) {
        return [Axis::ONE, line];
    }
    let wanted = (line.size / 32).clamp(4, 64);
    let widths = (2..=128).filter(|width| line.size.is_multiple_of(*width));
    match widths.min_by_key(|width| (width % 2, width.abs_diff(wanted))) {
        Some(width) => line.split(width),
        None => [Axis::ONE, line],
    }
}
