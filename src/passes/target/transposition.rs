//! Transposition, which Vela builds from swaps of two axes of a three-axis view: `SwapAxes` in
//! `scheduler_decompose.cpp`.
//!
//! It is the one thing that Vela cannot split when an axis is too long, and it also hides inside
//! MATMUL, REDUCE_SUM and DEPTHWISE_CONV2D.

use smallvec::{SmallVec, smallvec};

use super::limits::*;
use super::operators::acts_on_last_axis;
use super::window::stays_depthwise;
use crate::ir::{DType, OpKind, OpView};

pub(super) type Sizes = SmallVec<[i64; 6]>;

/// Output axis `i` is input axis `perms[i]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Transposition {
    pub dims: Sizes,
    pub perms: SmallVec<[usize; 6]>,
    pub dtype: DType,
}

/// Two axes of `[height, width, depth]` change places.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Swap {
    pub view: [i64; 3],
    axes: (usize, usize),
    dtype: DType,
}

impl Swap {
    /// The size that is too large, and its limit.
    pub(crate) fn excess(self) -> Option<(i64, i64)> {
        let longest = self.view.into_iter().max()?;
        let carries_int32 = self.dtype == DType::I32 && self.axes == (0, 1);
        if longest > MAX_AXIS {
            Some((longest, MAX_AXIS))
        } else {
            (carries_int32 && self.view[2] > MAX_TRANSPOSED_INT32_DEPTH)
                .then_some((self.view[2], MAX_TRANSPOSED_INT32_DEPTH))
        }
    }

    /// Depth moves in one piece. Any other axis that stays put is walked index by index.
    pub(crate) fn npu_operations(self) -> u64 {
        match self.axes {
            (1, 2) => self.view[0] as u64,
            (0, 2) => self.view[1] as u64,
            _ => 1,
        }
    }
}

/// The first swap within `op` that is too large.
pub(crate) fn oversized(op: OpView<'_>) -> Option<Swap> {
    Transposition::within(op)?.oversized()
}

impl Transposition {
    /// The transposition that `op` is or contains, unless it leaves memory as it is.
    pub(crate) fn within(op: OpView<'_>) -> Option<Self> {
        let sizes = |dims: &[i32]| dims.iter().map(|&dim| i64::from(dim)).collect::<Sizes>();
        let (dims, perms, dtype) = match op.kind {
            OpKind::Transpose if !is_reshape(op) => {
                let perms = op.attr.perms().iter().map(|&axis| axis as usize).collect();
                (sizes(&op.input(0).dims), perms, op.input(0).dtype)
            }
            OpKind::MatMul => (sizes(&op.input(1).dims), smallvec![0, 2, 1], op.input(1).dtype),
            OpKind::ReduceSum if !acts_on_last_axis(op) => {
                let axis = op.attr.axis()? as usize;
                let view = view(&sizes(&op.input(0).dims), axis, axis + 1);
                (Sizes::from_slice(&view), smallvec![0, 2, 1], DType::I32)
            }
            // Each multiplier gets a plane of its own, and the planes are then interleaved.
            OpKind::DepthwiseConv2d if stays_depthwise(op) && op.input(1).dims[3] > 1 => {
                let (weight, result) = (&op.input(1).dims, &op.output().dims);
                let planes = sizes(&[weight[3], result[1], result[2], weight[2]]);
                (planes, smallvec![1, 2, 3, 0], op.output().dtype)
            }
            _ => return None,
        };
        Some(Self { dims, perms, dtype })
    }

    pub(crate) fn oversized(&self) -> Option<Swap> {
        let elements = product(&self.dims);
        if elements <= MAX_TRANSPOSED_INT32_DEPTH {
            return None;
        }
        // Vela first tests the operator as it stands, whatever its leading axes.
        let shape = self.padded();
        let moved: Sizes = shape.perms.iter().map(|&axis| shape.dims[axis]).collect();
        let lead = shape.dims.len() - 3;
        let swaps_rows =
            shape.perms.iter().enumerate().all(|(to, &from)| match to.checked_sub(lead) {
                Some(0) => from == to + 1,
                Some(1) => from == to - 1,
                _ => from == to,
            });
        let axes = if swaps_rows { (0, 1) } else { (1, 2) };
        let whole = [&shape.dims, &moved].map(|dims| Swap {
            view: view(&dims[lead..], 1, 2),
            axes,
            dtype: self.dtype,
        });
        whole.into_iter().chain(self.swaps()).find(|swap| swap.excess().is_some())
    }

    /// With leading axes of 1 up to rank 4, as Vela's scheduler sees every tensor.
    fn padded(&self) -> Self {
        let added = 4usize.saturating_sub(self.dims.len());
        Self {
            dims: std::iter::repeat_n(1, added).chain(self.dims.iter().copied()).collect(),
            perms: (0..added).chain(self.perms.iter().map(|axis| axis + added)).collect(),
            dtype: self.dtype,
        }
    }

    /// A selection sort of the axes.
    pub(crate) fn swaps(&self) -> Vec<Swap> {
        let Self { dims, perms, dtype } = self.padded();
        let mut sorter = Sorter { dims, dtype, swaps: Vec::new() };
        let mut order: SmallVec<[usize; 6]> = (0..perms.len()).collect();
        for (place, wanted) in perms.into_iter().enumerate() {
            let found = order.iter().position(|&axis| axis == wanted).unwrap_or(place);
            if found > place {
                sorter.exchange(place, found);
                order.swap(place, found);
            }
        }
        sorter.swaps
    }
}

/// Whether a TRANSPOSE moves only axes of size 1.
pub(crate) fn is_reshape(transpose: OpView<'_>) -> bool {
    let dims = &transpose.input(0).dims;
    transpose.attr.perms().iter().filter(|&&axis| dims[axis as usize] != 1).is_sorted()
}

struct Sorter {
    dims: Sizes,
    dtype: DType,
    swaps: Vec<Swap>,
}

impl Sorter {
    /// Exchanges axes `a < b`. Distant ones are first rotated to the two ends.
    fn exchange(&mut self, a: usize, b: usize) {
        let rank = self.dims.len();
        let lead = rank - 3;
        if a >= lead && product(&self.dims[..lead]) == 1 {
            self.swap(lead + 1, lead + 2, (a - lead, b - lead));
        } else if b == 1 {
            self.swap(1, 2, (0, 1));
        } else if a == rank - 2 {
            self.swap(a, b, (1, 2));
        } else if a > 0 {
            self.swap(a, a + 1, (0, 1));
            self.dims[..=a].rotate_right(1);
            self.exchange(0, b);
            self.swap(1, a + 1, (0, 1));
            return self.dims[..=a].rotate_left(1);
        } else if b < rank - 1 {
            self.swap(b, b + 1, (1, 2));
            self.dims[b..].rotate_left(1);
            self.exchange(0, rank - 1);
            self.swap(b, rank - 1, (1, 2));
            return self.dims[b..].rotate_right(1);
        } else {
            self.swap(1, rank - 1, (0, 2));
        }
        self.dims.swap(a, b);
    }

    /// Records a swap in the view whose middle axis is `dims[start..end]`.
    fn swap(&mut self, start: usize, end: usize, axes: (usize, usize)) {
        let [h, w, c] = view(&self.dims, start, end);
        let swap = |view, axes| Swap { view, axes, dtype: self.dtype };
        if axes == (0, 2) && self.dtype == DType::I32 {
            // The NPU cannot step through int32 channels, so this takes three neighbourly swaps.
            let steps = [swap([h, w, c], (1, 2)), swap([h, c, w], (0, 1)), swap([c, h, w], (1, 2))];
            self.swaps.extend(steps);
        } else {
            self.swaps.push(swap([h, w, c], axes));
        }
    }
}

fn view(dims: &[i64], start: usize, end: usize) -> [i64; 3] {
    [&dims[..start], &dims[start..end], &dims[end..]].map(product)
}

fn product(dims: &[i64]) -> i64 {
    dims.iter().fold(1, |product, &dim| product.saturating_mul(dim))
}
