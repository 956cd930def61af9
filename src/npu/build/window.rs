//! Convolutions and pools with any stride, dilation, padding and batch.

use std::sync::Arc;

use itertools::iproduct;

use super::grid::{self, MAX_AXIS, SMALL_BYTES};
use super::sweep::{MAX_STRIDE, Piece, Run};
use super::{Array, Builder, POINT, Sweep};
use crate::isa::{KERNEL_PIECE, Pool, Upscale, Window};
use crate::npu::graph::{Filters, Finish, Work};
use crate::target::window::KernelLimit;

/// How many bands a row may be cut into.
const BANDS: [usize; 2] = [8, 4];

/// What a window does with the elements under it.
#[derive(Clone)]
pub(in crate::npu) enum Sliding {
    Convolution(Arc<Filters>),
    Pool(Pool),
}

impl Sliding {
    pub(super) fn work(&self, window: Window) -> Work {
        match self {
            Self::Convolution(filters) => Work::Convolution { window, filters: filters.clone() },
            &Self::Pool(mode) => Work::Pool { mode, window },
        }
    }

    fn transposed(self) -> Self {
        let Self::Convolution(filters) = &self else { return self };
        let [count, rows, columns, depth] = filters.shape;
        let pixel = |(filter, x, y)| {
            &filters.weights[((filter * rows + y) * columns + x) * depth..][..depth]
        };
        let weights = iproduct!(0..count, 0..columns, 0..rows).flat_map(pixel).copied().collect();
        let (shape, channels) = ([count, columns, rows, depth], filters.channels.clone());
        Self::Convolution(Arc::new(Filters { weights, shape, channels, ..**filters }))
    }
}

impl Builder {
    /// Both arrays are batches of images with their channels last.
    pub fn slide(
        &mut self,
        mut sliding: Sliding,
        mut sweeps: [Sweep; 2],
        from: &Array,
        to: &Array,
        finish: &Finish,
    ) {
        let (mut from, mut to) = (from.clone(), to.clone());
        let micro = [self.chip.micro_block[0], self.chip.micro_block[1]];
        let is_point = |axis: usize| {
            sweeps[axis].is_point(to.dims[axis + 1]) && from.dims[axis + 1] >= to.dims[axis + 1]
        };
        if is_point(0) && is_point(1) {
            let sliding = self.shared(sliding);
            let from = from.slice(&[], &[&to.dims[..3], &from.dims[3..]].concat());
            for views in grid::pixels(&[&to, &from], micro) {
                let window = Window { extent: [views[0].shape[0], views[0].shape[1]], ..POINT };
                self.push(sliding.work(window), views[1], views[0], finish);
            }
            return;
        }
        // Images of one row can be stacked, so that the weights are read once.
        if to.dims[1] == 1 && is_point(0) {
            [from, to] = [from.cut(1, 0..1), to].map(|array| array.permuted(&[1, 0, 2, 3]));
            sweeps[0] = Sweep::POINT;
        }
        let is_pool = matches!(sliding, Sliding::Pool(_));
        let fits = |sweeps: [Sweep; 2]| {
            let limit = if is_pool { KernelLimit::POOL } else { KernelLimit::CONVOLUTION };
            limit.admits(sweeps.map(|sweep| sweep.reach() as i64))
        };
        let swapped = [sweeps[1], sweeps[0]];
        let is_column = from.dims[2] == 1 && to.dims[1] > 1 && to.bytes() <= SMALL_BYTES;
        // A step of the NPU is wider than it is high, so a short column is better off as a row.
        if !fits(sweeps) || is_column && micro[1] > 1 && fits(swapped) {
            [from, to] = [from, to].map(|array| array.permuted(&[0, 2, 1, 3]));
            (sliding, sweeps) = (sliding.transposed(), swapped);
        }
        if let Sliding::Convolution(filters) = &mut sliding
            && takes_columns_as_channels(filters, &sweeps, &from, &to)
        {
            let none = sweeps[1].padding(from.dims[2], to.dims[2]) == [0, 0];
            if !none || from.strides[2] != from.dims[3] as i64 * from.strides[3] {
                from = self.padded(&from, &to, &mut sweeps, [false, true], from.zero_point.into());
            }
            let Sweep { first, taps, stride, .. } = sweeps[1];
            from = from.stepped(2, first as usize, stride as i64, to.dims[2]);
            (from.dims[3], from.strides[3]) = (from.dims[3] * taps, from.element.bytes.into());
            let (weights, channels) = (filters.weights.clone(), filters.channels.clone());
            let shape = [filters.shape[0], filters.shape[1], 1, from.dims[3]];
            *filters = Arc::new(Filters { weights, shape, is_depthwise: false, channels });
            sweeps[1] = Sweep::POINT;
        }

        let cut = |sweeps: &[Sweep; 2], from: &Array| {
            [0, 1].map(|axis| sweeps[axis].pieces(from.dims[axis + 1], to.dims[axis + 1]))
        };
        let mut pieces = cut(&sweeps, &from);
        if pieces.iter().any(Option::is_none) {
            let neutral = match sliding {
                Sliding::Pool(Pool::Max) => from.element.limits().0,
                _ => from.zero_point,
            };
            let axes = [0, 1].map(|axis| pieces[axis].is_none());
            from = self.padded(&from, &to, &mut sweeps, axes, neutral.into());
            pieces = cut(&sweeps, &from);
        }
        let sliding = self.shared(sliding);
        let [rows, mut columns] = pieces.map(|pieces| pieces.expect("no padding is left"));
        // One long row, as when planes become pixels, is made in bands that its reader can follow.
        if let (&[line], [1, 1], 1) = (&columns[..], &to.dims[..2], sweeps[1].taps)
            && let Some(count) = BANDS.into_iter().find(|count| {
                to.bytes() >= count * SMALL_BYTES / 2 && to.dims[2].is_multiple_of(4 * count)
            })
        {
            columns = line.bands(count).collect();
        }
        for (image, &row, &column) in iproduct!(0..to.dims[0], &rows, &columns) {
            let both: [Piece; 2] = [row, column];
            let view = |array: &Array, runs: [Run; 2]| {
                let along = |array: Array, (axis, run): (usize, Run)| {
                    array.stepped(axis, run.start, run.step as i64, run.count)
                };
                (1..).zip(runs).fold(array.cut(0, image..image + 1), along).view()
            };
            let window = Window {
                size: sweeps.map(|sweep| sweep.taps),
                stride: both.map(|piece| piece.stride),
                dilation: both.map(|piece| piece.dilation),
                pad_before: both.map(|piece| piece.padding[0]),
                pad_after: both.map(|piece| piece.padding[1]),
                extent: both.map(|piece| piece.input.count),
                upscale: Upscale::None,
            };
            let input = view(&from, both.map(|piece| piece.input));
            self.push(sliding.work(window), input, view(&to, both.map(|it| it.output)), finish);
        }
    }

    fn shared(&mut self, mut sliding: Sliding) -> Sliding {
        if let Sliding::Convolution(filters) = &mut sliding {
            match self.filters.get(filters) {
                Some(known) => *filters = known.clone(),
                None => _ = self.filters.insert(filters.clone()),
            }
        }
        sliding
    }

    /// A copy of `from` with the padding of `sweeps` stored, along `axes`.
    fn padded(
        &mut self,
        from: &Array,
        to: &Array,
        sweeps: &mut [Sweep; 2],
        axes: [bool; 2],
        value: i64,
    ) -> Array {
        let (mut dims, mut start) = (from.dims.clone(), [0; 4]);
        for axis in (0..2).filter(|&axis| axes[axis]) {
            let [before, after] = sweeps[axis].padding(from.dims[axis + 1], to.dims[axis + 1]);
            dims[axis + 1] += before + after;
            start[axis + 1] = before;
            sweeps[axis].first += before as i64;
        }
        let padded = self.tensor(&dims, from.element).less(from.zero_point.into());
        self.fill_around(&padded, &start, from, value);
        self.copy(from, &padded.slice(&start, &from.dims));
        padded
    }
}

/// The pixels under one row of a kernel are adjacent, so a view can present them as the channels
/// of one pixel. That takes any stride, and fills the multipliers where the channels are few.
fn takes_columns_as_channels(
    filters: &Filters,
    sweeps: &[Sweep; 2],
    from: &Array,
    to: &Array,
) -> bool {
    let ([_, rows, columns, depth], across) = (filters.shape, sweeps[1]);
    if filters.is_depthwise || columns == 1 || across.dilation > 1 || columns * depth > MAX_AXIS {
        return false;
    }
    // A step takes four taps of eight channels, and serves sixteen results.
    let steps = |rows: usize, columns: usize, depth: usize| {
        let pieces = rows.div_ceil(KERNEL_PIECE);
        pieces * (rows.div_ceil(pieces) * columns).div_ceil(4) * depth.div_ceil(8)
    };
    let saved = steps(rows, columns, depth).saturating_sub(steps(rows, 1, columns * depth).max(2));
    let is_padded = across.padding(from.dims[2], to.dims[2]) != [0, 0];
    // Each pixel then takes a burst of its own, and padding a copy of the input.
    let cost = 4 * sweeps[0].stride + if is_padded { 8 * sweeps[0].stride } else { 0 };
    across.stride > MAX_STRIDE && to.dims[2] > 1
        || saved * to.dims[3] / 4 > 2 * cost && (!is_padded || from.bytes() <= SMALL_BYTES)
}
