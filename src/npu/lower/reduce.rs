//! REDUCE_MAX, REDUCE_MIN, REDUCE_SUM and ARGMAX.

use super::tail::Tail;
use super::{Lowering, dims};
use crate::ir::{OpKind, OpView};
use crate::isa::{BRICK, OperandScaling, Operator, Pool};
use crate::npu::build::{Array, INT8, INT16, INT32, Shape, Sliding, Sweep, UNSCALED};
use crate::npu::graph::Finish;

/// The most elements that one operation reduces. So many of 16 bits cannot overflow a sum.
const LONGEST: usize = 1 << 15;
/// So many pixels are summed row by row, so that they need not all be there at once.
pub(super) const MANY_PIXELS: usize = 1 << 12;

/// The axes of `array` as they lie in memory, but with `axis` last.
fn with_last(array: &Array, axis: usize) -> Shape {
    array.order().into_iter().filter(|&other| other != axis).chain([axis]).collect()
}

/// `array` as an image that is about square, if `axis` goes through [many pixels](MANY_PIXELS).
fn as_image(array: &Array, axis: usize) -> Option<Array> {
    let (pixels, depth) = (array.dims[axis], array.dims[axis + 1..].iter().product());
    let height = (2..=pixels.isqrt()).rfind(|height| pixels % height == 0)?;
    let is_suited = pixels >= MANY_PIXELS && depth > 1 && pixels * depth == array.bytes();
    is_suited.then(|| array.reshaped(&[1, height, pixels / height, depth]))?
}

impl<'m> Lowering<'m> {
    pub(super) fn reduce(&mut self, op: OpView<'m>) -> Option<()> {
        let (axis, input) = (op.attr.axis()? as usize, op.inputs[0]);
        let term = self.source.term(input).filter(|term| term.is_widened && term.is_plain());
        let term = term.filter(|term| !self.source.block[term.source].is_constant());
        let from = match term {
            Some(term) => self.narrow(&term, input),
            None => self.array(input),
        };
        let (mut shape, tail) = (dims(op.input(0)), Tail::of(op));
        shape[axis] = 1;
        match op.kind {
            OpKind::ReduceSum => {
                let tail = self.source.scaled(&tail).map_or(tail, |(_, longer)| longer);
                let (to, finish) = self.finish(tail, &shape, &from.order(), false);
                match as_image(&from, axis).zip(to.reshaped(&[1, 1, 1, to.count()])) {
                    Some((image, to)) => self.sum_rows(&image, &to, &finish),
                    None => self.sum_along(axis, &from, &to, &finish),
                }
            }
            OpKind::ReduceMax => {
                let (to, finish) = self.finish(tail, &shape, &from.order(), false);
                self.pool_along(Pool::Max, axis, &from, &to, &finish);
            }
            // -1 - x reverses the order of all the values of a type.
            OpKind::ReduceMin => {
                let ones = self.build.number(&from, -1);
                let flipped = self.build.compute(Operator::Sub, [&ones, &from], from.element);
                let greatest = self.maximum(axis, &flipped);
                let (to, finish) = self.finish(tail, &shape, &from.order(), false);
                self.build.binary(Operator::Sub, [&ones, &greatest], UNSCALED, &to, &finish);
            }
            _ => {
                let to = self.destination(op.outputs[0], &shape, &from.order());
                self.argmax(axis, &from, &to);
            }
        }
        Some(())
    }

    /// `128 * x + 127 - index` is greatest at the first maximum, and its low bits give the index.
    fn argmax(&mut self, axis: usize, from: &Array, to: &Array) {
        let mut shape = vec![1; from.dims.len()];
        shape[axis] = from.dims[axis];
        let ranks = self.build.constant(&shape, INT8, (0..shape[axis] as i64).map(|at| 127 - at));
        let keys = self.build.tensor_like(from, INT16);
        let scaling = OperandScaling::Both([128, 1]);
        self.build.binary(Operator::Add, [from, &ranks], scaling, &keys, &Finish::PLAIN);
        let index = self.build.tensor_like(to, INT16);
        let segment = [127i16, -128].map(i16::to_le_bytes).concat();
        let finish = Finish { table: Some(segment.repeat(512).into()), ..Finish::PLAIN };
        self.pool_along(Pool::Max, axis, &keys, &index, &finish);
        self.build.convert(&index, to, &Finish::PLAIN);
    }

    fn maximum(&mut self, axis: usize, from: &Array) -> Array {
        let greatest = self.build.tensor_like(&from.cut(axis, 0..1), from.element);
        self.pool_along(Pool::Max, axis, from, &greatest, &Finish::PLAIN);
        greatest
    }

    /// A pool with a kernel as long as `axis`, for elements of 8 or 16 bits.
    fn pool_along(&mut self, mode: Pool, axis: usize, from: &Array, to: &Array, finish: &Finish) {
        let length = from.dims[axis];
        // Along the channels a pool uses one lane. So a long axis is first reduced in sixteen
        // interleaved parts, and its end joins them: a maximum may see an element twice.
        if mode == Pool::Max
            && (length >= 4 * BRICK && from.is_packed_along(axis) || length > LONGEST)
        {
            let lanes = BRICK.max(length.div_ceil(LONGEST));
            let order = with_last(from, axis);
            let (from, last) = (from.permuted(&order), order.len() - 1);
            let rest = length % lanes;
            let partial = self.build.tensor(&from.cut(last, 0..lanes + rest).dims, from.element);
            let step = from.strides[last] * lanes as i64;
            let folded = from.cut(last, 0..lanes).with_axis(last, length / lanes, step);
            let target = partial.cut(last, 0..lanes).with_axis(last, 1, 0);
            self.pool_once(mode, last, &folded, &target, &Finish::PLAIN);
            if rest > 0 {
                self.build.copy(
                    &from.cut(last, length - rest..length),
                    &partial.cut(last, lanes..lanes + rest),
                );
            }
            return self.pool_once(mode, last, &partial, &to.permuted(&order), finish);
        }
        self.pool_once(mode, axis, from, to, finish);
    }

    fn pool_once(&mut self, mode: Pool, axis: usize, from: &Array, to: &Array, finish: &Finish) {
        let mut others: Shape = with_last(from, axis);
        others.pop();
        others.retain(|other| from.dims[*other] > 1);
        let is_depth = |&other: &usize| from.is_packed_along(other) && to.is_packed_along(other);
        let depth =
            others.last().copied().filter(is_depth).filter(|&it| from.dims[it] <= 2 * LONGEST);
        others.truncate(others.len() - usize::from(depth.is_some()));
        // The kernel lies along the width. The other axes are joined as the height, or looped over.
        let [from, to] = [from, to].map(|array| {
            let picked = array.permuted(&[&others[..], &[axis], depth.as_slice()].concat());
            let rank = picked.dims.len();
            if depth.is_some() { picked } else { picked.with_axis(rank, 1, 0) }
        });
        let sweeps = [Sweep::POINT, Sweep::whole(from.dims[others.len()])];
        let mut pending = vec![(from, to)];
        while let Some((from, to)) = pending.pop() {
            let image = |array: &Array| {
                let (outer, inner) = array.dims.split_at(array.dims.len() - 2);
                array.reshaped(&[1, outer.iter().product(), inner[0], inner[1]])
            };
            if let (Some(from), Some(to)) = (image(&from), image(&to)) {
                self.build.slide(Sliding::Pool(mode), sweeps, &from, &to, finish);
                continue;
            }
            let outer = (0..others.len()).filter(|&at| from.dims[at] > 1);
            let shortest = outer.min_by_key(|&at| from.dims[at]).expect("one axis always joins");
            let part = |at: usize| (from.cut(shortest, at..at + 1), to.cut(shortest, at..at + 1));
            pending.extend((0..from.dims[shortest]).rev().map(part));
        }
    }

    /// Sums each row of an image, and then the sums.
    pub(super) fn sum_rows(&mut self, image: &Array, to: &Array, finish: &Finish) {
        let rows = self.build.tensor(&image.cut(2, 0..1).dims, INT32);
        self.sum_along(2, image, &rows, &Finish::PLAIN);
        self.sum_along(1, &rows, to, finish);
    }

    fn sum_along(&mut self, axis: usize, from: &Array, to: &Array, finish: &Finish) {
        let suits_pool = matches!((from.element.bytes, to.element.bytes), (1, _) | (2, ..=2));
        if suits_pool && from.dims[axis] <= LONGEST && !from.is_packed_along(axis) {
            // An average that is not divided.
            return self.pool_once(Pool::Average, axis, from, to, finish);
        }
        let order = with_last(from, axis);
        let from = from.permuted(&order);
        let from = self.build.with_channels_last(&from, &from.dims);
        self.sum_last_axis(&from, &to.permuted(&order), finish);
    }

    /// The elements are adjacent along the last axis, which is 1 long in `to`.
    pub(super) fn sum_last_axis(&mut self, from: &Array, to: &Array, finish: &Finish) {
        let last = from.dims.len() - 1;
        let length = from.dims[last];
        if length <= LONGEST {
            return self.build.sum_channels(from, to, finish);
        }
        let partial = self.build.tensor(&from.cut(last, 0..length.div_ceil(LONGEST)).dims, INT32);
        for (at, start) in (0..length).step_by(LONGEST).enumerate() {
            let part = from.cut(last, start..length.min(start + LONGEST));
            self.build.sum_channels(&part, &partial.cut(last, at..at + 1), &Finish::PLAIN);
        }
        self.sum_last_axis(&partial, to, finish);
    }
}
