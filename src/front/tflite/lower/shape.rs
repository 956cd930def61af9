//! Operators that change or read a shape, or fill one. All shapes are known now, so these fold.

use super::layout::{broadcast, extended, product, resolve_axis};
use super::prelude::*;
use crate::ir::element_count;
use crate::tflite::file::MAX_RANK;

pub(in crate::front::tflite) fn reshape(graph: &mut Graph<'_>) -> Result<ValueId> {
    let input = graph.operand(0)?;
    let is_given = graph.operand_tensor(1).is_ok_and(|shape| shape.dims.len() == 1);
    let mut dims = match graph.operator().builtin_options_as_reshape_options() {
        _ if is_given => graph.shape_operand(1)?,
        Some(options) => options.new_shape().into_iter().flatten().take(MAX_RANK).collect(),
        None => graph.result_tensor()?.dims.to_vec(),
    };
    // Old converters wrote a scalar's shape so.
    if dims == [0] {
        dims.clear();
    }
    if let Some(free) = dims.iter().position(|&dim| dim == -1) {
        dims[free] = 1;
        dims[free] = product(&input.dims) / product(&dims).max(1);
    }
    let fits = element_count(&dims) == element_count(&input.dims);
    ensure!(fits, "{:?} cannot become {dims:?}", input.dims);
    Ok(graph.shaped(input.value, &dims))
}

pub(in crate::front::tflite) fn squeeze(graph: &mut Graph<'_>) -> Result<ValueId> {
    let options = graph.operator().builtin_options_as_squeeze_options();
    let input = graph.operand(0)?;
    let listed = options.and_then(|options| options.squeeze_dims()).unwrap_or_default();
    let axes = listed.iter().take(MAX_RANK).map(|axis| resolve_axis(axis, input.dims.len()));
    let axes = axes.collect::<Result<Vec<_>>>()?;
    ensure!(axes.iter().all(|&axis| input.dims[axis] == 1), "an axis has more than one element");
    let stays = |axis: &usize| input.dims[*axis] != 1 || !axes.is_empty() && !axes.contains(axis);
    let dims: Vec<i32> = (0..input.dims.len()).filter(stays).map(|axis| input.dims[axis]).collect();
    Ok(graph.shaped(input.value, &dims))
}

pub(in crate::front::tflite) fn expand_dims(graph: &mut Graph<'_>) -> Result<ValueId> {
    let Operand { value, mut dims, .. } = graph.operand(0)?;
    dims.insert(graph.axis_operand(1, dims.len() + 1)?, 1);
    Ok(graph.shaped(value, &dims))
}

fn vector(graph: &mut Graph<'_>, elements: &[i32]) -> Result<ValueId> {
    if elements.is_empty() {
        return Err(unsupported("a result without elements"));
    }
    Ok(graph.constant(
        I32,
        &[elements.len() as i32],
        elements.iter().map(|&element| element.into()),
    ))
}

pub(in crate::front::tflite) fn shape(graph: &mut Graph<'_>) -> Result<ValueId> {
    let options = graph.operator().builtin_options_as_shape_options();
    restates(options.map(|options| options.out_type()), graph.result()?.stored)?;
    graph.operand(0).and_then(|input| vector(graph, &input.dims))
}

pub(in crate::front::tflite) fn rank(graph: &mut Graph<'_>) -> Result<ValueId> {
    graph.operand(0).map(|input| graph.constant(I32, &[], [input.dims.len() as i64]))
}

pub(in crate::front::tflite) fn broadcast_args(graph: &mut Graph<'_>) -> Result<ValueId> {
    let common = broadcast(&graph.shape_operand(0)?, &graph.shape_operand(1)?)?;
    vector(graph, &common)
}

pub(in crate::front::tflite) fn range(graph: &mut Graph<'_>) -> Result<ValueId> {
    let scalars = [graph.sizes(0)?, graph.sizes(1)?, graph.sizes(2)?].concat();
    // As operands they are refused if they are past 32 bits.
    graph.operands()?;
    let [start, limit, step] = scalars[..] else {
        return Err(malformed("three scalars are needed"));
    };
    ensure!(step != 0 && limit.cmp(&start) == step.cmp(&0), "the range is empty");
    let count = limit.abs_diff(start).div_ceil(step.unsigned_abs());
    graph.spend(4 * count as usize)?;
    let elements = (0..count.into()).map(|place: i64| i64::from(start) + place * i64::from(step));
    Ok(graph.constant(I32, &[count as i32], elements))
}

pub(in crate::front::tflite) fn fill(graph: &mut Graph<'_>) -> Result<ValueId> {
    let (dims, element) = (graph.shape_operand(0)?, graph.operand(1)?);
    ensure!(element.dims.is_empty(), "the value is no scalar");
    match graph.known(element.value).and_then(|constant| constant.int(0)) {
        Some(constant) => graph.filled(element.dtype, &dims, constant),
        None => Ok(graph.spread(element.value, &dims)),
    }
}

pub(in crate::front::tflite) fn zeros_like(graph: &mut Graph<'_>) -> Result<ValueId> {
    let input = graph.operand(0)?;
    graph.filled(input.dtype, &input.dims, if input.is_unsigned() { -128 } else { 0 })
}

pub(in crate::front::tflite) fn broadcast_to(graph: &mut Graph<'_>) -> Result<ValueId> {
    let (input, dims) = (graph.operand(0)?, graph.shape_operand(1)?);
    ensure!(broadcast(&input.dims, &dims)? == dims, "{:?} does not fit in {dims:?}", input.dims);
    let value = graph.shaped(input.value, &extended(&input.dims, dims.len()));
    Ok(graph.spread(value, &dims))
}

pub(in crate::front::tflite) fn tile(graph: &mut Graph<'_>) -> Result<ValueId> {
    let (input, multiples) = (graph.operand(0)?, graph.sizes(1)?);
    ensure!(multiples.len() == input.dims.len(), "each axis needs one multiple");
    let repeats = multiples.iter().any(|&multiple| multiple != 1);
    Ok(if repeats { graph.tile(input.value, &multiples) } else { input.value })
}
