//! AVERAGE_POOL_2D, MAX_POOL_2D and L2_POOL_2D. The kernels ignore scales and zero points.

use itertools::Itertools;

use super::layout::product;
use super::prelude::*;
use super::scaling::Multiplier;
use super::steps::bits;
use super::window::Window;
use crate::edit::{Convolution, Pool};

pub(in crate::front::tflite) fn average(graph: &mut Graph<'_>) -> Result<ValueId> {
    // A half rounds away from the integer 0, which for a uint8 is held as -128.
    let origin = if graph.operand(0)?.is_unsigned() { -128 } else { 0 };
    slide(graph, |graph, image, pool| {
        // TOSA multiplies by a reciprocal of 30 bits, where the kernel divides.
        let (dtype, count) = (graph.dtype(image), product(&pool.kernel));
        if dtype.is_integer() && count > 1 << (28 - dtype.bits()) {
            return divided(graph, image, pool, origin);
        }
        Ok(graph.avg_pool2d(image, pool, [origin; 2]))
    })
}

/// The average by a true division, for a window so large that the reciprocal is too coarse.
fn divided(graph: &mut Graph<'_>, image: ValueId, pool: Pool, origin: i64) -> Result<ValueId> {
    graph.settle()?;
    let (dtype, dims, Pool { kernel, stride, pad }) = (graph.dtype(image), graph.dims(image), pool);
    let ones = graph.filled(I8, &[kernel[0], kernel[1], dims[3], 1], 1)?;
    let bias = graph.filled(if dtype == I8 { I32 } else { I48 }, &[dims[3]], 0)?;
    let how = Convolution { pad, stride, input_zp: origin, ..Convolution::default() };
    let sums = graph.depthwise_conv2d(image, ones, bias, how);
    let sums = graph.saturated(sums, I32);
    graph.settle()?;
    let places = graph.dims(sums);
    let [rows, columns] = [0, 1].map(|axis| {
        let starts = (0..places[axis + 1]).map(|place| place * stride[axis] - pad[axis][0]);
        let inside = |start: i32| (start + kernel[axis]).min(dims[axis + 1]) - start.max(0);
        starts.map(inside).map(i64::from).collect_vec()
    });
    graph.spend(8 * rows.len() * columns.len())?;
    let counts = rows.iter().cartesian_product(&columns).map(|(rows, columns)| rows * columns);
    let halves =
        graph.constant(I32, &[1, places[1], places[2], 1], counts.clone().map(|it| it / 2));
    let counts = graph.constant(I32, &[1, places[1], places[2], 1], counts);
    let sign = graph.between(sums, -1, 1);
    let nudge = graph.mul(sign, halves, 0);
    let nudged = graph.add(sums, nudge);
    let average = graph.intdiv(nudged, counts);
    Ok(graph.scale(
        average,
        Multiplier::ONE,
        Encoding { zero_point: origin, ..Encoding::plain(dtype) },
    ))
}

pub(in crate::front::tflite) fn max(graph: &mut Graph<'_>) -> Result<ValueId> {
    slide(graph, |graph, image, pool| Ok(graph.max_pool2d(image, pool)))
}

pub(in crate::front::tflite) fn l2(graph: &mut Graph<'_>) -> Result<ValueId> {
    slide(graph, |graph, image, pool| {
        let squares = graph.mul(image, image, 0);
        let mean = graph.avg_pool2d(squares, pool, [0; 2]);
        let half = graph.scalar_like(mean, bits(0.5));
        Ok(graph.pow(mean, half))
    })
}

fn slide(
    graph: &mut Graph<'_>,
    reduce: impl FnOnce(&mut Graph<'_>, ValueId, Pool) -> Result<ValueId>,
) -> Result<ValueId> {
    let options = required(graph.operator().builtin_options_as_pool_2_doptions())?;
    let (input, _) = graph.ranked::<4>(0)?;
    let kernel = [options.filter_height(), options.filter_width()];
    let mut stride = [options.stride_h(), options.stride_w()];
    let window = Window { padding: options.padding(), kernel, stride, dilation: [1, 1] };
    let (image, pad) = window.fit(graph, input.value, [[0; 2]; 2])?;
    // A stride that is never taken would still count against the NPU's limit.
    for (axis, stride) in stride.iter_mut().enumerate() {
        if window.along(axis, input.dims[axis + 1])?.0 == 1 {
            *stride = 1;
        }
    }
    let result = reduce(graph, image, Pool { kernel, stride, pad })?;
    graph.activate(result, options.fused_activation_function())
}
