//! Reductions, ARG_MAX, ARG_MIN and CUMSUM.

use itertools::Itertools;

use super::layout::{resolve_axis, same_type};
use super::prelude::*;
use super::scaling::Multiplier;
use super::steps::bits;
use crate::edit::Convolution;

/// The NPU sums a window of this height and area in one operation.
const TALLEST: i32 = 64;
const LARGEST: i32 = 4096;

struct Reduction {
    input: Operand,
    /// The input's shape with neighbouring axes merged, and whether each is reduced.
    runs: Vec<(i32, bool)>,
    result_dims: Vec<i32>,
}

impl Reduction {
    fn of(graph: &mut Graph<'_>) -> Result<Self> {
        let options = graph.operator().builtin_options_as_reducer_options();
        let input = graph.operand(0)?;
        same_type(&input, &graph.result()?)?;
        let mut axes: Vec<_> = input.dims.iter().map(|&dim| (dim, false)).collect();
        for axis in graph.sizes(1)?.into_iter().filter(|_| !input.dims.is_empty()) {
            axes[resolve_axis(axis, input.dims.len())?].1 = true;
        }
        let reduced_to = options.is_some_and(|options| options.keep_dims()).then_some(1);
        let result_dims =
            axes.iter().filter_map(|&(dim, reduced)| if reduced { reduced_to } else { Some(dim) });
        let result_dims = result_dims.collect();
        let merge = |a: (i32, bool), b: (i32, bool)| {
            if a.1 == b.1 { Ok((a.0 * b.0, a.1)) } else { Err((a, b)) }
        };
        let runs = axes.into_iter().filter(|&(dim, _)| dim > 1).coalesce(merge).collect();
        Ok(Self { input, runs, result_dims })
    }

    fn count(&self) -> i32 {
        self.runs.iter().filter(|run| run.1).map(|run| run.0).product()
    }

    fn apply<'a>(
        &self,
        graph: &mut Graph<'a>,
        before: impl FnOnce(&mut Graph<'a>, Operand) -> ValueId,
        reduce: impl Fn(&mut Graph<'a>, ValueId, usize) -> ValueId,
    ) -> ValueId {
        let dims: Vec<i32> = self.runs.iter().map(|run| run.0).collect();
        let value = graph.shaped(self.input.value, &dims);
        let value = before(graph, Operand { value, dims: dims.into(), ..self.input });
        self.runs
            .iter()
            .positions(|run| run.1)
            .fold(value, |value, axis| reduce(graph, value, axis))
    }

    /// The int32 sums of a quantized input less its zero point.
    fn sums(&self, graph: &mut Graph<'_>) -> Result<ValueId> {
        let (outer, count, inner) = match self.runs[..] {
            [(count, true), (inner, false)] => (1, count, inner),
            [(outer, false), (count, true), (inner, false)] => (outer, count, inner),
            _ => (0, 0, 0),
        };
        // Across channels a depthwise convolution needs no int32 copy of the input.
        let height = match self.input.dims[..] {
            _ if outer > 1 => 1,
            [1, height, width, _] if height * width == count && height <= TALLEST => height,
            _ => (1..=count.isqrt().min(TALLEST)).rfind(|height| count % height == 0).unwrap_or(1),
        };
        if !(1..=LARGEST).contains(&count) {
            return Ok(self.apply(graph, |graph, input| graph.centered(&input), Graph::reduce_sum));
        }
        let image = graph.shaped(self.input.value, &[1, outer * height, count / height, inner]);
        let ones = graph.filled(I8, &[height, count / height, inner, 1], 1)?;
        let bias = graph.filled(if self.input.dtype == I8 { I32 } else { I48 }, &[inner], 0)?;
        let how = Convolution { input_zp: self.input.zero_point, ..Convolution::default() };
        let sums = graph.depthwise_conv2d(image, ones, bias, how);
        Ok(graph.saturated(sums, I32))
    }
}

fn plain<'a>(
    graph: &mut Graph<'a>,
    reduce: impl Fn(&mut Graph<'a>, ValueId, usize) -> ValueId,
) -> Result<ValueId> {
    let reduction = Reduction::of(graph)?;
    let reduced = reduction.apply(graph, |_, input| input.value, reduce);
    Ok(graph.shaped(reduced, &reduction.result_dims))
}

pub(in crate::front::tflite) fn all(graph: &mut Graph<'_>) -> Result<ValueId> {
    plain(graph, Graph::reduce_all)
}

pub(in crate::front::tflite) fn any(graph: &mut Graph<'_>) -> Result<ValueId> {
    plain(graph, Graph::reduce_any)
}

pub(in crate::front::tflite) fn max(graph: &mut Graph<'_>) -> Result<ValueId> {
    plain(graph, Graph::reduce_max)
}

pub(in crate::front::tflite) fn min(graph: &mut Graph<'_>) -> Result<ValueId> {
    plain(graph, Graph::reduce_min)
}

pub(in crate::front::tflite) fn product(graph: &mut Graph<'_>) -> Result<ValueId> {
    plain(graph, |graph, mut value, axis| {
        if graph.dtype(value) == F32 {
            return graph.reduce_product(value, axis);
        }
        // TOSA has none for integers, so one half is multiplied by the other until one is left.
        let mut padding = vec![[0, 0]; graph.dims(value).len()];
        while let Some(&count @ 2..) = graph.dims(value).get(axis) {
            padding[axis][1] = count % 2;
            let (even, half) = (graph.padded(value, &padding, 1), count / 2 + count % 2);
            let [first, second] = [0, half].map(|start| graph.part(even, axis, start, half));
            value = graph.mul(first, second, 0);
        }
        value
    })
}

pub(in crate::front::tflite) fn sum(graph: &mut Graph<'_>) -> Result<ValueId> {
    if graph.operand(0)?.is_narrow() {
        scaled_sum(graph, false)
    } else {
        plain(graph, Graph::reduce_sum)
    }
}

pub(in crate::front::tflite) fn mean(graph: &mut Graph<'_>) -> Result<ValueId> {
    if graph.operand(0)?.is_narrow() {
        return scaled_sum(graph, true);
    }
    let (sum, count) = (plain(graph, Graph::reduce_sum)?, Reduction::of(graph)?.count());
    Ok(graph.times(sum, bits(1.0 / count as f32)))
}

fn scaled_sum(graph: &mut Graph<'_>, divides: bool) -> Result<ValueId> {
    let (reduction, result) = (Reduction::of(graph)?, graph.result()?);
    let mut multiplier = Multiplier::between(&[reduction.input.scale], result.scale)?;
    if divides {
        let count = i64::from(reduction.count());
        let places = i64::from(count.ilog2()).min(62 - multiplier.shift);
        multiplier = Multiplier {
            mantissa: (multiplier.mantissa << places) / count,
            ..multiplier.doubled(-places)
        };
    }
    let sums = reduction.sums(graph)?;
    let scaled = graph.scale(sums, multiplier, result);
    Ok(graph.shaped(scaled, &reduction.result_dims))
}

pub(in crate::front::tflite) fn arg_max(graph: &mut Graph<'_>) -> Result<ValueId> {
    let options = graph.operator().builtin_options_as_arg_max_options();
    restates(options.map(|options| options.output_type()), graph.result()?.stored)?;
    let input = graph.operand(0)?;
    first_largest(graph, input.value)
}

pub(in crate::front::tflite) fn arg_min(graph: &mut Graph<'_>) -> Result<ValueId> {
    let options = graph.operator().builtin_options_as_arg_min_options();
    restates(options.map(|options| options.output_type()), graph.result()?.stored)?;
    let input = graph.operand(0)?;
    let reversed = match input.dtype {
        F32 => graph.negate(input.value, [0, 0]),
        I8 => graph.negate(input.value, [0, -1]),
        _ => graph.bitwise_not(input.value),
    };
    first_largest(graph, reversed)
}

fn first_largest(graph: &mut Graph<'_>, mut value: ValueId) -> Result<ValueId> {
    let axis = graph.axis_operand(1, graph.dims(value).len())?;
    // TOSA's ARGMAX takes no int32, so it gets marks on the largest.
    if graph.dtype(value) == I32 {
        let largest = graph.reduce_max(value, axis);
        let is_largest = graph.equal(value, largest);
        value = graph.cast(is_largest, I8);
    }
    Ok(graph.argmax(value, axis))
}

/// Each round adds the sums from twice as far back.
pub(in crate::front::tflite) fn cumsum(graph: &mut Graph<'_>) -> Result<ValueId> {
    let options = required(graph.operator().builtin_options_as_cumsum_options())?;
    let input = graph.operand(0)?;
    let axis = graph.axis_operand(1, input.dims.len())?;
    let count = input.dims[axis];
    let delayed = |graph: &mut Graph<'_>, value: ValueId, places: i32| {
        let mut padding = vec![[0, 0]; input.dims.len()];
        padding[axis][usize::from(options.reverse())] = places;
        let padded = graph.pad(value, &padding, 0);
        graph.part(padded, axis, padding[axis][1], count)
    };
    let mut sums = if options.exclusive() { delayed(graph, input.value, 1) } else { input.value };
    for places in (0..31).map(|round| 1 << round).take_while(|&places| places < count) {
        let earlier = delayed(graph, sums, places);
        sums = graph.add(sums, earlier);
    }
    Ok(sums)
}
