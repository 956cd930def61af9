//! Has a convolution with weights of 0 and 1 do the narrow part of a TRANSPOSE.
//!
//! Each run of adjacent bytes takes a whole burst of memory, so moving NCHW to NHWC, or shuffling
//! pixels, takes several cycles for each element. A *tile* has the innermost axes of the source, so
//! that it is read in long runs, and those of the result, so that it is written in long runs. A
//! filter for each place of the tile picks the element that belongs there, and a RESCALE by 1 keeps
//! it. What is left to transpose before and after has long runs, or is nothing at all.

use itertools::{Itertools, iproduct};

use super::Rewrite;
use crate::edit::{Build, Rescale};
use crate::ir::{DType, OpKind, ValueId};
use crate::optimize::draft::Draft;
use crate::optimize::permutation::Permutation;
use crate::optimize::trial;

pub(super) const REWRITE: Rewrite = Rewrite {
    name: "transpose-by-kernel",
    summary: "narrow TRANSPOSE done by a convolution",
    is_early: false,
    apply,
};

/// A TRANSPOSE that moves runs of so many elements is left alone, as is one of fewer elements.
const LONG_RUN: i32 = 8;
const FEW_ELEMENTS: i32 = 1024;
/// An element takes a cycle for each 128 places of its tile.
const MAX_TILE: i32 = 384;
const MAX_ROWS: i32 = 64;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Axis {
    size: i32,
    /// In the source and in the result.
    strides: [i32; 2],
}

const SOURCE: usize = 0;
const RESULT: usize = 1;

/// All axes, each list with the outermost of the source first.
#[derive(PartialEq, Eq, Hash, Clone)]
struct Tiling {
    /// The tile's axes that are not adjacent in the source. They are the kernel's height.
    rows: Vec<Axis>,
    outer: Vec<Axis>,
    depth: Vec<Axis>,
}

fn apply(draft: &mut Draft<'_>, value: ValueId) -> bool {
    let dtype = draft.dtype(value);
    if draft.made_by(value, OpKind::Transpose).is_none() || !matches!(dtype, DType::I8 | DType::I16)
    {
        return false;
    }
    let whole = Permutation::behind(draft, value, true);
    let (mut axes, mut count) = (Vec::new(), 1);
    for (size, stride) in whole.runs().rev() {
        axes.push(Axis { size, strides: [stride, count] });
        count *= size;
    }
    let run = axes.iter().find(|axis| axis.strides == [1, 1]).map_or(1, |axis| axis.size);
    if run >= LONG_RUN || count < FEW_ELEMENTS {
        return false;
    }
    let lengths = iproduct!([run + 1, 8, 16, 32], [run + 1, 8, 16, 32]);
    let tilings = lengths.filter_map(|(read, written)| Tiling::of(axes.clone(), [read, written]));
    let tilings = tilings.unique().collect_vec();
    trial::best_of(draft, value, &tilings, |draft, tiling| tiling.build(draft, whole.source()))
}

fn size(axes: &[Axis]) -> i32 {
    axes.iter().map(|axis| axis.size).product()
}

/// Of `axis`, in a tensor that has just `axes`.
fn stride(axes: &[Axis], axis: &Axis) -> i32 {
    axes.iter().rev().take_while(|other| *other != axis).map(|other| other.size).product()
}

fn in_order(axes: &[Axis], side: usize) -> Vec<Axis> {
    axes.iter().copied().sorted_by_key(|axis| -axis.strides[side]).collect()
}

/// Splits an axis so that the innermost ones of `side` have `length` elements or a few more, and
/// returns how many they have.
fn split(axes: &mut Vec<Axis>, side: usize, length: i32) -> Option<i32> {
    let spans =
        |axis: &&mut Axis| axis.strides[side] < length && length <= axis.strides[side] * axis.size;
    let axis = axes.iter_mut().find(spans)?;
    let (step, least) = (axis.strides[side], (length - 1) / axis.strides[side] + 1);
    let inner = (least..=axis.size.min(MAX_TILE)).find(|inner| axis.size % inner == 0)?;
    let outer = Axis { size: axis.size / inner, strides: axis.strides.map(|it| it * inner) };
    axis.size = inner;
    axes.extend(Some(outer).filter(|outer| outer.size > 1));
    Some(step * inner)
}

impl Tiling {
    /// With runs of at least these `lengths` in the source and in the result.
    fn of(mut axes: Vec<Axis>, lengths: [i32; 2]) -> Option<Self> {
        let read = split(&mut axes, SOURCE, lengths[SOURCE])?;
        let written = split(&mut axes, RESULT, lengths[RESULT])?;
        let (depth, rest): (Vec<_>, Vec<_>) =
            in_order(&axes, SOURCE).into_iter().partition(|axis| axis.strides[SOURCE] < read);
        let (rows, outer): (Vec<_>, Vec<_>) =
            rest.into_iter().partition(|axis| axis.strides[RESULT] < written);
        let fits = size(&rows) <= MAX_ROWS && size(&rows) * size(&depth) <= MAX_TILE;
        fits.then_some(Self { rows, outer, depth })
    }

    fn build(&self, draft: &mut Draft<'_>, source: ValueId) -> Option<ValueId> {
        let Self { rows, outer, depth } = self;
        let all = [&rows[..], outer, depth].concat();
        let image = reordered(draft, source, &in_order(&all, SOURCE), &all)?;
        let image = draft.reshaped(image, &[1, size(rows), size(outer), size(depth)]);
        let tile = [&rows[..], depth].concat();
        let sorted = in_order(&tile, RESULT);
        let places = sorted.iter().fold(vec![0], |starts: Vec<i32>, axis| {
            let step = stride(&tile, axis);
            iproduct!(starts, 0..axis.size).map(|(start, at)| start + at * step).collect()
        });
        let sums = draft.picked(image, &places, 1, &[0]);
        let dtype = draft.dtype(source);
        let how = Rescale { scale32: false, ..Rescale::by(1 << 14, 14) };
        let moved = draft.rescale(sums, dtype, &how);
        reordered(draft, moved, &[&outer[..], &sorted].concat(), &in_order(&all, RESULT))
    }
}

/// The elements of `value`, whose axes lie as in `from`, with those as in `to`.
fn reordered(draft: &mut Draft<'_>, value: ValueId, from: &[Axis], to: &[Axis]) -> Option<ValueId> {
    Permutation::of(value, to.iter().map(|axis| (axis.size, stride(from, axis)))).in_one_pass(draft)
}
