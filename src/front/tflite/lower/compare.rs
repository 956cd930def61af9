//! Comparisons, logic and selection.

use super::add::in_unit;
use super::layout::{extended, resolve_axis, same_type};
use super::prelude::*;
use super::scaling::Multiplier;
use super::steps::bits;

/// The kernels that order heed the scales of these types, and those that equate an int16's too.
const ORDERED: &[DType] = &[I8];
const EQUATED: &[DType] = &[I8, I16];

/// Both operands as int32 or float, in one unit if their type is among the `scaled`.
fn comparable(graph: &mut Graph<'_>, scaled: &[DType]) -> Result<[ValueId; 2]> {
    let [left, right] = graph.pair()?.map(|operand| match operand.dtype {
        Bool => Ok(graph.cast(operand.value, I32)),
        dtype if scaled.contains(&dtype) && operand.scale > 0.0 => {
            Ok(in_unit(graph, &operand, 8, Multiplier::of(operand.scale)?))
        }
        _ => Ok(graph.widened(operand.value)),
    }) as [Result<_>; 2];
    Ok([left?, right?])
}

pub(in crate::front::tflite) fn equal(graph: &mut Graph<'_>) -> Result<ValueId> {
    comparable(graph, EQUATED).map(|[left, right]| graph.equal(left, right))
}

pub(in crate::front::tflite) fn not_equal(graph: &mut Graph<'_>) -> Result<ValueId> {
    equal(graph).map(|is_equal| graph.logical_not(is_equal))
}

pub(in crate::front::tflite) fn greater(graph: &mut Graph<'_>) -> Result<ValueId> {
    comparable(graph, ORDERED).map(|[left, right]| graph.greater(left, right))
}

pub(in crate::front::tflite) fn greater_equal(graph: &mut Graph<'_>) -> Result<ValueId> {
    comparable(graph, ORDERED).map(|[left, right]| graph.greater_equal(left, right))
}

pub(in crate::front::tflite) fn less(graph: &mut Graph<'_>) -> Result<ValueId> {
    comparable(graph, ORDERED).map(|[left, right]| graph.greater(right, left))
}

pub(in crate::front::tflite) fn less_equal(graph: &mut Graph<'_>) -> Result<ValueId> {
    comparable(graph, ORDERED).map(|[left, right]| graph.greater_equal(right, left))
}

pub(in crate::front::tflite) fn logical_and(graph: &mut Graph<'_>) -> Result<ValueId> {
    graph.pair().map(|[left, right]| graph.logical_and(left.value, right.value))
}

pub(in crate::front::tflite) fn logical_or(graph: &mut Graph<'_>) -> Result<ValueId> {
    graph.pair().map(|[left, right]| graph.logical_or(left.value, right.value))
}

pub(in crate::front::tflite) fn logical_not(graph: &mut Graph<'_>) -> Result<ValueId> {
    graph.operand(0).map(|input| graph.logical_not(input.value))
}

/// A condition of rank 1 chooses along the first axis.
pub(in crate::front::tflite) fn select(graph: &mut Graph<'_>) -> Result<ValueId> {
    let mut condition = graph.operand(0)?;
    if condition.dims.len() == 1 {
        condition.dims =
            extended(&condition.dims, graph.operand(1)?.dims.len()).into_iter().rev().collect();
    }
    choose(graph, condition)
}

pub(in crate::front::tflite) fn select_v2(graph: &mut Graph<'_>) -> Result<ValueId> {
    graph.operand(0).and_then(|condition| choose(graph, condition))
}

fn choose(graph: &mut Graph<'_>, condition: Operand) -> Result<ValueId> {
    let operands = [condition, graph.operand(1)?, graph.operand(2)?];
    let [condition, if_true, if_false] = graph.aligned(operands)?;
    same_type(&if_true, &if_false)?;
    Ok(graph.select(condition.value, if_true.value, if_false.value))
}

pub(in crate::front::tflite) fn sign(graph: &mut Graph<'_>) -> Result<ValueId> {
    let input = graph.operand(0)?;
    if input.dtype == I32 {
        return Ok(graph.between(input.value, -1, 1));
    }
    let [minus, zero, plus] =
        [-1.0, 0.0, 1.0].map(|sign| graph.scalar_like(input.value, bits(sign)));
    let [below, above] = [graph.greater(zero, input.value), graph.greater(input.value, zero)];
    let otherwise = graph.select(below, minus, zero);
    Ok(graph.select(above, plus, otherwise))
}

pub(in crate::front::tflite) fn one_hot(graph: &mut Graph<'_>) -> Result<ValueId> {
    let axis = required(graph.operator().builtin_options_as_one_hot_options())?.axis();
    let mut indices = graph.operand(0)?;
    let [depth @ (1..)] = graph.sizes(1)?[..] else { return Err(malformed("a depth is needed")) };
    let axis = resolve_axis(axis, indices.dims.len() + 1)?;
    indices.dims.insert(axis, 1);
    let mut dims = vec![1; indices.dims.len()];
    dims[axis] = depth;
    graph.spend(4 * depth as usize)?;
    let places = graph.constant(I32, &dims, 0..depth.into());
    let indices = graph.shaped(indices.value, &indices.dims);
    let is_hot = graph.equal(indices, places);
    let [on, off] = [graph.operand(2)?, graph.operand(3)?];
    same_type(&on, &off)?;
    ensure!(on.dims.iter().chain(&off.dims).all(|&dim| dim == 1), "the values are no scalars");
    let [on, off] = [on, off].map(|scalar| graph.shaped(scalar.value, &vec![1; dims.len()]));
    Ok(graph.select(is_hot, on, off))
}
