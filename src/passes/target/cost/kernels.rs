//! The sweeps that Vela makes of convolutions, pools, reductions and MATMUL.

use super::machine::Work;
use super::merging::Merging;
use super::pass::{self, Place, bytes, count};
use super::sweep::{Kind, Sweep};
use crate::ir::{DType, OpKind, OpView, ValueId};
use crate::target::limits::{MAX_DILATION, MAX_STRIDE};
use crate::target::transposition::Transposition;
use crate::target::{self, window};

/// How many weights are looked at to judge how well all of them compress.
const SAMPLE: usize = 251;

/// A sweep with one tap, from the first operand of `op` to its result.
fn sweep<'g>(npu: Merging<'g>, op: OpView<'g>, kind: Kind, output: [f64; 3], depth: f64) -> Sweep {
    let ends = [npu.operand(op, 0), npu.last_fused(op).outputs[0]].map(|end| npu.end(end));
    Sweep {
        kind,
        output,
        input_depth: depth,
        kernel: [1.0; 2],
        stride: [1.0; 2],
        dilation: [1.0; 2],
        bytes: ends.map(|(dtype, _)| bytes(dtype)),
        in_bricks: ends.map(|(_, place)| place == Place::SramBricks),
        looks_up: npu.fused(op).any(|op| op.kind == OpKind::Table),
        weights: 0.0,
    }
}

pub(super) fn windowed<'g>(npu: Merging<'g>, op: OpView<'g>) -> f64 {
    let kind = match op.kind {
        OpKind::AvgPool2d => Kind::Average,
        OpKind::MaxPool2d => Kind::Maximum,
        OpKind::DepthwiseConv2d if op.input(1).dims[2] > 1 => Kind::Depthwise,
        _ => Kind::Convolution,
    };
    let (input, result) = (&op.input(0).dims, &op.output().dims);
    let [depth, channels] = [input, result].map(|dims| f64::from(dims[dims.len() - 1]));
    let axes = window::Sweep::both(op);
    let is_strided = op.kind != OpKind::TransposeConv2d
        && axes.iter().any(|axis| axis.stride > MAX_STRIDE && axis.output > 1);
    let [height, width] = axes.map(|axis| if is_strided { 1.0 } else { axis.output as f64 });
    let mut one = Sweep {
        kernel: axes.map(|axis| axis.kernel as f64),
        ..sweep(npu, op, kind, [height, width, channels], depth)
    };
    // A large stride makes a sweep for each pixel. A large dilation makes one for each phase, which
    // Vela counts as if it computed them all.
    if !is_strided && op.kind != OpKind::TransposeConv2d {
        one.stride = axes.map(|axis| axis.stride.min(MAX_STRIDE) as f64);
        one.dilation =
            axes.map(|axis| if axis.dilation > MAX_DILATION { 1.0 } else { axis.dilation as f64 });
    }
    if matches!(kind, Kind::Convolution | Kind::Depthwise) {
        one.weights = encoded_size(npu, op.inputs[1], op.input(4).int(0).unwrap_or(0));
    }
    let repeats = target::npu_operations(op).max(1) as f64;
    if repeats == 1.0 {
        one.output[0] = count(result) / width / channels;
    }
    let planes = Transposition::within(op).as_ref().map_or(0.0, pass::of_transposition);
    if planes > 0.0 {
        one.output[2] = depth;
    }
    planes + repeats.min(count(result)) * one.cycles(npu.machine)
}

/// The bytes of weights once Vela has compressed them. A zero takes about a bit.
fn encoded_size(npu: Merging<'_>, weights: ValueId, zero_point: i64) -> f64 {
    let elements = count(&npu.block[weights].dims);
    let Some(data) = npu.constant(weights) else { return elements };
    let places = (0..SAMPLE).map(|index| (index as f64 * 0.618_034).fract() * elements);
    let zeros = places.filter(|&place| data.int(place as usize) == Some(zero_point)).count();
    elements * (0.95 - 0.85 * zeros as f64 / SAMPLE as f64)
}

pub(super) fn reduction<'g>(npu: Merging<'g>, op: OpView<'g>) -> f64 {
    let (dims, axis) = (&op.input(0).dims, op.attr.axis().unwrap_or(0) as usize);
    let [outer, length, inner] = [&dims[..axis], &dims[axis..=axis], &dims[axis + 1..]].map(count);
    let side = |from_end: usize| dims.iter().rev().nth(from_end).map_or(1.0, |&dim| dim.into());
    let operand = npu.block[npu.operand(op, 0)].dtype;
    if op.kind == OpKind::ReduceSum {
        let width = if axis + 1 == dims.len() { side(1) } else { inner };
        let sum = sweep(npu, op, Kind::Sum, [outer * inner / width, width, 1.0], length);
        let swap = Transposition::within(op).map(|swap| Transposition { dtype: operand, ..swap });
        return swap.as_ref().map_or(0.0, pass::of_transposition) + sum.cycles(npu.machine);
    }
    let (kernel, output) = match axis + 3 == dims.len() && outer == 1.0 {
        true => ([length, 1.0], [1.0, side(1), side(0)]),
        false => ([1.0, length], [outer, 1.0, inner]),
    };
    // A minimum is the maximum of the negated tensor.
    let negations = if op.kind == OpKind::ReduceMin { count(dims) + outer * inner } else { 0.0 };
    Sweep { kernel, ..sweep(npu, op, Kind::Maximum, output, output[2]) }.cycles(npu.machine)
        + negations * npu.machine.rate(Work::Sum)
}

/// Each class gets its index as low bits, and a pool takes the maximum in one of its lanes.
pub(super) fn argmax<'g>(npu: Merging<'g>, op: OpView<'g>) -> f64 {
    let (elements, pixels) = (count(&op.input(0).dims), count(&op.output().dims));
    let pool = sweep(npu, op, Kind::Maximum, [pixels, 1.0, 1.0], 1.0);
    let pool = Sweep { kernel: [1.0, elements / pixels], bytes: [2.0; 2], ..pool };
    (elements + 4.0 * pixels) * npu.machine.rate(Work::Plain) + pool.cycles(npu.machine)
}

/// For each column of the result, an int32 product of the whole first operand and a sum.
pub(super) fn matrix_product<'g>(npu: Merging<'g>, op: OpView<'g>) -> f64 {
    let [batch, rows, depth] = [0, 1, 2].map(|axis| f64::from(op.input(0).dims[axis]));
    let sum = sweep(npu, op, Kind::Sum, [1.0, rows, 1.0], depth);
    let sum = Sweep { bytes: [4.0; 2], in_bricks: [true; 2], ..sum };
    let column = rows * depth * npu.machine.rate(Work::WideProduct) + sum.arithmetic(npu.machine);
    // The repair of an int16 MATMUL takes one operand a byte at a time, and adds in pieces.
    let pieces = if op.input(0).dtype == DType::I8 { 1.0 } else { 4.0 };
    let swap = Transposition::within(op).as_ref().map_or(0.0, pass::of_transposition);
    swap + pieces * batch * f64::from(op.output().dims[2]) * column
}
