//! Operators whose every result combines a window of the input: convolutions, pools, MATMUL, RESIZE.

use super::grid::{Point, generate, points, read};
use super::{MAX_WORK, Scale, require_fit, saturate};
use crate::ir::{Attr, DType, OpKind, OpView, ResizeMode, element_count};

pub(super) fn evaluate(op: OpView<'_>) -> Option<Vec<i64>> {
    use OpKind::*;
    let window: &[i32] = match op.kind {
        AvgPool2d | MaxPool2d => op.attr.kernel(),
        Conv2d | Conv3d | TransposeConv2d => &op.input(1).dims[1..],
        DepthwiseConv2d => &op.input(1).dims[..2],
        MatMul => &op.input(0).dims[2..],
        Resize => &[2, 2],
        _ => return None,
    };
    let work = op.output().element_count()?.checked_mul(element_count(window)?)?;
    if work > MAX_WORK {
        return None;
    }
    generate(op.output(), |at| match op.kind {
        AvgPool2d | MaxPool2d => pool(op, &at),
        MatMul => matmul(op, &at),
        Resize => resize(op, &at),
        _ => convolution(op, window, &at),
    })
}

/// The input element under `tap` of the kernel for the output at `at`; `None` in the padding.
fn tapped(op: OpView<'_>, at: &[i64], tap: &[i64], channel: i64) -> Option<i64> {
    let mut source = Point::from_slice(at);
    for (axis, &stride) in op.attr.stride().iter().enumerate() {
        let (stride, pad) = (i64::from(stride), i64::from(op.attr.pad()[2 * axis]));
        let dilation = op.attr.dilation().get(axis).map_or(1, |&it| i64::from(it));
        source[axis + 1] = if op.kind == OpKind::TransposeConv2d {
            let spread = at[axis + 1] - pad - tap[axis];
            (spread % stride == 0).then_some(spread / stride)?
        } else {
            at[axis + 1] * stride - pad + tap[axis] * dilation
        };
    }
    *source.last_mut()? = channel;
    read(op.input(0), &source)
}

fn convolution(op: OpView<'_>, window: &[i32], at: &[i64]) -> Option<i64> {
    let (weights, bias, dtype) = (op.input(1), op.input(2), op.output().dtype);
    let (input_zp, weight_zp) = (op.input(3).int(0)?, op.input(4).int(0)?);
    let out_channel = *at.last()?;
    let mut sum = 0;
    for mut tap in points(window) {
        let (value, weight) = if op.kind == OpKind::DepthwiseConv2d {
            let multiplier = i64::from(weights.dims[3]);
            tap.extend([out_channel / multiplier, out_channel % multiplier]);
            (tapped(op, at, &tap, tap[2]), read(weights, &tap)?)
        } else {
            let value = tapped(op, at, &tap, *tap.last()?);
            tap.insert(0, out_channel);
            (value, read(weights, &tap)?)
        };
        let centred = value.map_or(0, |value| value - input_zp);
        sum = require_fit(sum + centred * (weight - weight_zp), dtype)?;
    }
    require_fit(sum + read(bias, &[out_channel]).or(bias.int(0))?, dtype)
}

fn pool(op: OpView<'_>, at: &[i64]) -> Option<i64> {
    let mut values = points(op.attr.kernel()).filter_map(|tap| tapped(op, at, &tap, at[3]));
    if op.kind == OpKind::MaxPool2d {
        return values.max().or(op.output().dtype.bounds().map(|(least, _)| least));
    }
    let (input_zp, output_zp) = (op.input(1).int(0)?, op.input(2).int(0)?);
    let (sum, count) = values.try_fold((0, 0), |(sum, count), value| {
        Some((require_fit(sum + value - input_zp, DType::I32)?, count + 1))
    })?;
    saturate(Scale::reciprocal(count)?.apply_32(sum, false)? + output_zp, op.output().dtype)
}

fn matmul(op: OpView<'_>, at: &[i64]) -> Option<i64> {
    let (a_zp, b_zp) = (op.input(2).int(0)?, op.input(3).int(0)?);
    (0..op.input(0).dims[2].into()).try_fold(0, |sum, inner| {
        let a = read(op.input(0), &[at[0], at[1], inner])? - a_zp;
        let b = read(op.input(1), &[at[0], inner, at[2]])? - b_zp;
        require_fit(sum + a * b, op.output().dtype)
    })
}

fn resize(op: OpView<'_>, at: &[i64]) -> Option<i64> {
    let (input, scale, offset) = (op.input(0), op.input(1), op.input(2));
    // The two neighbours along an axis, each with its weight.
    let neighbours = |axis: usize| {
        let unit = scale.int(2 * axis)?;
        let position = at[axis + 1] * scale.int(2 * axis + 1)? + offset.int(axis)?;
        let (index, fraction) = (position.div_euclid(unit), position.rem_euclid(unit));
        let last = i64::from(input.dims[axis + 1]) - 1;
        Some([(index.max(0), unit - fraction), ((index + 1).min(last), fraction)])
    };
    let (rows, columns) = (neighbours(0)?, neighbours(1)?);
    if op.attr == (Attr::Resize { mode: ResizeMode::Nearest }) {
        let nearest = |[low, high]: [(i64, i64); 2]| if high.1 >= low.1 { high.0 } else { low.0 };
        return read(input, &[at[0], nearest(rows), nearest(columns), at[3]]);
    }
    let corners = rows.iter().flat_map(|row| columns.iter().map(move |column| (row, column)));
    corners.map(|(&(y, dy), &(x, dx))| Some(read(input, &[at[0], y, x, at[3]])? * dy * dx)).sum()
}
