//! L2_NORMALIZATION, along the last axis.

use super::layout::{resolve_axis, same_type};
use super::prelude::*;
use super::scaling::prescribed;
use super::steps::bits;

/// The squares of so many int8 values sum to less than 2^29.
const MOST_ELEMENTS: i32 = 8192;

pub(in crate::front::tflite) fn l2_normalization(graph: &mut Graph<'_>) -> Result<ValueId> {
    let input = graph.operand(0)?;
    same_type(&input, &graph.result()?)?;
    let axis = resolve_axis(-1, input.dims.len())?;
    if input.dtype == I8 && input.dims[axis] > MOST_ELEMENTS {
        return Err(unsupported(format!("a row of more than {MOST_ELEMENTS} elements")));
    }
    let value = if input.dtype == F32 { input.value } else { graph.centered(&input) };
    let squares = graph.mul(value, value, 0);
    let sum = graph.reduce_sum(squares, axis);
    if input.dtype == F32 {
        let sum = graph.at_least(sum, bits(1e-12));
        let factor = graph.rsqrt(sum);
        return Ok(graph.mul(value, factor, 0));
    }
    prescribed(graph.result()?, 1.0 / 128.0, 0)?;
    let (root, shift) = graph.inverse_root(sum);
    // The two kernels get to 128ths at other points.
    let (early, late) = if input.is_unsigned() { (7, 0) } else { (0, 7) };
    let value = graph.times(value, 1 << early);
    let scaled = graph.scale_by_root(value, root, shift, late);
    Ok(graph.saturated(scaled, I8))
}
