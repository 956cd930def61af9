//! Comparisons, logic and selection.

use super::add::in_unit;
use super::layout::{extended, same_type};
use super::prelude::*;
use super::scaling::Multiplier;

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
