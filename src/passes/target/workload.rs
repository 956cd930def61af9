//! How many NPU operations one operator becomes in `scheduler_decompose.cpp`.

use num_integer::gcd;

use super::limits::{MAX_DILATION, MAX_STRIDE};
use super::operators::batch;
use super::transposition::Transposition;
use super::window::{self, Sweep};
use crate::ir::{OpKind, OpView};

/// An estimate for an operator that compiles. It is meant to tell a few from thousands.
pub(crate) fn npu_operations(op: OpView<'_>) -> u64 {
    use OpKind::*;
    let leading = || batch(&op.output().dims);
    let own = match op.kind {
        // Vela flattens the leading axes unless a broadcast or a slice ties them down.
        Add | Sub | Mul | Maximum | Minimum | ArithmeticRightShift | LogicalLeftShift => {
            let (a, b) = (op.input(0), op.input(1));
            let scalar = a.element_count() == Some(1) || b.element_count() == Some(1);
            if scalar || a.dims == b.dims { 1 } else { leading() }
        }
        Slice | Pad if op.input(0).dims != op.output().dims => match op.kind {
            Slice => leading(),
            _ => batch(&op.input(0).dims),
        },
        Concat if op.inputs.len() > 1 => {
            op.input_values().fold(0, |sum: u64, part| sum.saturating_add(batch(&part.dims)))
        }
        Tile => tile_copies(op),
        AvgPool2d | MaxPool2d | Conv2d | Conv3d | DepthwiseConv2d | TransposeConv2d => sweeps(op),
        // A multiplication and a sum for each column of the result.
        MatMul => 2 * op.output().dims[2] as u64,
        _ => 1,
    };
    let swaps =
        Transposition::within(op).map(|transposition| transposition.swaps()).unwrap_or_default();
    swaps.into_iter().fold(own, |sum, swap| sum.saturating_add(swap.npu_operations()))
}

/// Vela tiles one axis at a time, with a copy for each repetition.
fn tile_copies(op: OpView<'_>) -> u64 {
    let mut dims = op.input(0).dims.clone();
    let mut copies = 0u64;
    for (axis, multiple) in op.input(1).ints().enumerate().filter(|&(_, multiple)| multiple > 1) {
        copies = copies.saturating_add(batch(&dims).saturating_mul(multiple as u64));
        dims[axis] = op.output().dims[axis];
    }
    copies
}

fn sweeps(op: OpView<'_>) -> u64 {
    let sweeps = Sweep::both(op).map(Sweep::simplified);
    let pointwise = |sweep: &Sweep| sweep.kernel == 1 && sweep.stride == 1 && !sweep.is_padded();
    if op.kind == OpKind::Conv2d && sweeps.iter().all(pointwise) {
        return 1;
    }
    let pieces = if sweeps.iter().any(|sweep| sweep.dilation > MAX_DILATION) {
        sweeps.map(|sweep| (sweep.dilation / gcd(sweep.dilation, sweep.stride)).min(sweep.output))
    } else if sweeps.iter().any(|sweep| sweep.stride > MAX_STRIDE) {
        sweeps.map(|sweep| sweep.output)
    } else {
        [1, 1]
    };
    let planes = if window::stays_depthwise(op) { op.input(1).dims[3].into() } else { 1 };
    [pieces[0], pieces[1], planes]
        .into_iter()
        .fold(batch(&op.output().dims), |count, factor| count.saturating_mul(factor as u64))
}
