//! Operators that take parts of a tensor.

use super::layout::{product, resolve_axis};
use super::prelude::*;
use crate::tflite::file::MAX_RANK;

pub(in crate::front::tflite) fn slice(graph: &mut Graph<'_>) -> Result<Vec<ValueId>> {
    let (input, start, mut size) = (graph.operand(0)?, graph.sizes(1)?, graph.sizes(2)?);
    ensure!(
        [start.len(), size.len()] == [input.dims.len(); 2],
        "each axis needs a start and a size"
    );
    for ((size, &start), &dim) in size.iter_mut().zip(&start).zip(&input.dims) {
        ensure!((0..=dim).contains(&start) && *size <= dim - start, "the slice is out of range");
        if *size == -1 {
            *size = dim - start;
        }
    }
    Ok(if size.contains(&0) { vec![] } else { vec![graph.sliced(input.value, &start, &size)] })
}

/// The places that are taken along one axis.
#[derive(Clone, Copy)]
struct Run {
    lowest: i32,
    count: i32,
    step: i32,
}

impl Run {
    /// As Python's `begin:end:step` of `dim` elements.
    fn of(dim: i32, begin: Option<i64>, end: Option<i64>, step: i64) -> Result<Self> {
        ensure!(step != 0, "a stride is zero");
        let dim = i64::from(dim);
        let (first, last) = if step > 0 { (0, dim) } else { (dim - 1, -1) };
        let place = |index: i64| {
            (index + if index < 0 { dim } else { 0 }).clamp(first.min(last), first.max(last))
        };
        let (begin, end) = (begin.map_or(first, place), end.map_or(last, place));
        let count = (end - begin + step - step.signum()) / step;
        if count <= 0 {
            return Err(unsupported("a result without elements"));
        }
        let lowest = begin.min(begin + (count - 1) * step) as i32;
        Ok(Self { lowest, count: count as i32, step: if count == 1 { 1 } else { step as i32 } })
    }
}

pub(in crate::front::tflite) fn strided_slice(graph: &mut Graph<'_>) -> Result<ValueId> {
    let options = required(graph.operator().builtin_options_as_strided_slice_options())?;
    let input = graph.operand(0)?;
    let (begins, ends, steps) = (graph.sizes(1)?, graph.sizes(2)?, graph.sizes(3)?);
    let count = begins.len();
    ensure!(
        count <= 2 * MAX_RANK && [ends.len(), steps.len()] == [count; 2],
        "the bounds do not suit"
    );
    let has = |mask: i32, place: usize| mask >> place & 1 == 1;
    let takes_axis =
        |place: &usize| !has(options.ellipsis_mask() | options.new_axis_mask(), *place);

    let (mut runs, mut result_dims) = (Vec::new(), Vec::new());
    let whole = |dim: &i32| Run { lowest: 0, count: *dim, step: 1 };
    // A last ellipsis takes the axes that are left.
    for place in 0..=count {
        let left = &input.dims[runs.len()..];
        if place == count || has(options.ellipsis_mask(), place) {
            let skipped =
                &left[..left.len().saturating_sub((place..count).filter(takes_axis).count())];
            runs.extend(skipped.iter().map(whole));
            result_dims.extend(skipped);
        } else if has(options.new_axis_mask(), place) {
            result_dims.push(1);
        } else {
            let &dim = left.first().ok_or_else(|| malformed("there are more bounds than axes"))?;
            let begin =
                Some(i64::from(begins[place])).filter(|_| !has(options.begin_mask(), place));
            if has(options.shrink_axis_mask(), place) {
                runs.push(Run { count: 1, ..Run::of(dim, begin, None, 1)? });
                continue;
            }
            let origin = if options.offset() { begins[place] } else { 0 };
            let end = Some(i64::from(ends[place]) + i64::from(origin))
                .filter(|_| !has(options.end_mask(), place));
            let run = Run::of(dim, begin, end, steps[place].into())?;
            runs.push(run);
            result_dims.push(run.count);
        }
    }

    // Whole strides are taken where the input has them, which spares padding.
    let extent =
        |(run, &dim): (&Run, &i32)| run.count.saturating_mul(run.step.abs()).min(dim - run.lowest);
    let start: Vec<i32> = runs.iter().map(|run| run.lowest).collect();
    let size: Vec<i32> = runs.iter().zip(&input.dims).map(extent).collect();
    let mut value = graph.sliced(input.value, &start, &size);
    for (axis, run) in runs.iter().enumerate() {
        if run.step.abs() > 1 {
            value = every(graph, value, axis, run.count, run.step.abs())?;
        }
        if run.step < 0 {
            value = graph.reverse(value, axis);
        }
    }
    Ok(graph.shaped(value, &result_dims))
}

/// The first of each `step` places along `axis`.
fn every(
    graph: &mut Graph<'_>,
    value: ValueId,
    axis: usize,
    count: i32,
    step: i32,
) -> Result<ValueId> {
    graph.settle()?;
    let mut dims = graph.dims(value);
    let (outer, inner) = (product(&dims[..axis]), product(&dims[axis + 1..]));
    let mut padding = vec![[0, 0]; dims.len()];
    padding[axis][1] = count.saturating_mul(step) - dims[axis];
    let padded = graph.padded(value, &padding, 0);
    let strides = graph.shaped(padded, &[outer, count, step, inner]);
    let firsts = graph.part(strides, 2, 0, 1);
    dims[axis] = count;
    Ok(graph.shaped(firsts, &dims))
}

fn parts(
    graph: &mut Graph<'_>,
    input: &Operand,
    axis: usize,
    sizes: &[i32],
) -> Result<Vec<ValueId>> {
    let total: i64 = sizes.iter().map(|&size| i64::from(size)).sum();
    let fits = total == i64::from(input.dims[axis]) && sizes.iter().all(|&size| size >= 0);
    ensure!(fits && sizes.len() == graph.result_count(), "the parts do not make up the axis");
    let mut end = 0;
    let part = |&size: &i32| {
        end += size;
        graph.part(input.value, axis, end - size, size)
    };
    Ok(sizes.iter().map(part).collect())
}

pub(in crate::front::tflite) fn split(graph: &mut Graph<'_>) -> Result<Vec<ValueId>> {
    let options = graph.operator().builtin_options_as_split_options();
    let (input, count) = (graph.operand(1)?, graph.result_count().max(1));
    restates(options.map(|options| options.num_splits() as usize), count)?;
    let axis = graph.axis_operand(0, input.dims.len())?;
    parts(graph, &input, axis, &vec![input.dims[axis] / count as i32; count])
}

pub(in crate::front::tflite) fn split_v(graph: &mut Graph<'_>) -> Result<Vec<ValueId>> {
    let options = graph.operator().builtin_options_as_split_voptions();
    let (input, mut sizes) = (graph.operand(0)?, graph.sizes(1)?);
    restates(options.map(|options| options.num_splits() as usize), sizes.len())?;
    let axis = graph.axis_operand(2, input.dims.len())?;
    if let Some(free) = sizes.iter().position(|&size| size == -1) {
        sizes[free] = 0;
        sizes[free] = sizes.iter().fold(input.dims[axis], |left, &size| left.saturating_sub(size));
    }
    parts(graph, &input, axis, &sizes)
}

pub(in crate::front::tflite) fn unpack(graph: &mut Graph<'_>) -> Result<Vec<ValueId>> {
    let options = required(graph.operator().builtin_options_as_unpack_options())?;
    restates(Some(options.num() as usize), graph.result_count())?;
    let input = graph.operand(0)?;
    let axis = resolve_axis(options.axis(), input.dims.len())?;
    let mut dims = input.dims.clone();
    dims.remove(axis);
    let parts = parts(graph, &input, axis, &vec![1; graph.result_count()])?;
    Ok(parts.into_iter().map(|part| graph.shaped(part, &dims)).collect())
}
