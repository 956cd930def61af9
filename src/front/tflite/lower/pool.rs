//! AVERAGE_POOL_2D, MAX_POOL_2D and L2_POOL_2D. The kernels ignore scales and zero points.

use super::prelude::*;
use super::steps::bits;
use super::window::Window;
use crate::edit::Pool;

const LARGE_WINDOW: &str = "the average of so large a window may be one step off LiteRT's";

pub(in crate::front::tflite) fn average(graph: &mut Graph<'_>) -> Result<ValueId> {
    // A half rounds away from the integer 0, which for a uint8 is held as -128.
    let origin = if graph.operand(0)?.is_unsigned() { -128 } else { 0 };
    slide(graph, |graph, image, pool| {
        // TOSA multiplies by a reciprocal of 30 bits, where the kernel divides.
        let count = i64::from(pool.kernel[0]) * i64::from(pool.kernel[1]);
        let dtype = graph.dtype(image);
        if dtype.is_integer() && count > 1 << (28 - dtype.bits()) {
            graph.caveat(LARGE_WINDOW);
        }
        graph.avg_pool2d(image, pool, [origin; 2])
    })
}

pub(in crate::front::tflite) fn max(graph: &mut Graph<'_>) -> Result<ValueId> {
    slide(graph, |graph, image, pool| graph.max_pool2d(image, pool))
}

pub(in crate::front::tflite) fn l2(graph: &mut Graph<'_>) -> Result<ValueId> {
    slide(graph, |graph, image, pool| {
        let squares = graph.mul(image, image, 0);
        let mean = graph.avg_pool2d(squares, pool, [0; 2]);
        let half = graph.scalar_like(mean, bits(0.5));
        graph.pow(mean, half)
    })
}

fn slide(
    graph: &mut Graph<'_>,
    reduce: impl FnOnce(&mut Graph<'_>, ValueId, Pool) -> ValueId,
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
    let result = reduce(graph, image, Pool { kernel, stride, pad });
    graph.activate(result, options.fused_activation_function())
}
