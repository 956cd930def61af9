//! FULLY_CONNECTED and BATCH_MATMUL.
//!
//! LiteRT's FULLY_CONNECTED is the one kernel without an integer multiplier: it rounds the product
//! of the accumulator and a double. A RESCALE that rounds once does the same if it steps up at the
//! same accumulators. That is checked at every step, for the nearest multiplier and its neighbours.

use super::convolution::Layer;
use super::layout::{broadcast, extended, product};
use super::prelude::*;
use super::scaling::Multiplier;
use crate::edit::{Convolution, RoundingMode};

const NEAR_A_TIE: &str = "a result may be one step off LiteRT's where it is within 0.0001 of a tie";

pub(in crate::front::tflite) fn fully_connected(graph: &mut Graph<'_>) -> Result<ValueId> {
    let options = graph.operator().builtin_options_as_fully_connected_options();
    if options.is_some_and(|options| options.weights_format() != 0) {
        return Err(unsupported("the shuffled format of weights"));
    }
    let input = graph.operand(0)?;
    let (_, [channels, depth]) = graph.ranked(1)?;
    let keeps_dims = options.is_some_and(|options| options.keep_num_dims());
    let divides = product(&input.dims) % depth == 0;
    ensure!(
        divides && (!keeps_dims || input.dims.last() == Some(&depth)),
        "the weights do not suit"
    );
    let rows = product(&input.dims) / depth;
    let layer = Layer::of(graph, &input, [1, 2], channels)?;

    let sum = graph.weigh(input.value, layer.weights.value, layer.bias, layer.zero_points(&input));
    let scaled = if input.dtype == F32 { sum } else { round_once(graph, sum, &input, &layer)? };
    let activation =
        options.map_or(Activation::NONE, |options| options.fused_activation_function());
    let result = graph.activate(scaled, activation)?;
    let leading = if keeps_dims { &input.dims[..input.dims.len() - 1] } else { &[rows] };
    Ok(graph.shaped(result, &[leading, &[channels]].concat()))
}

impl Graph<'_> {
    /// Multiplies the rows of `input` by `[channels, depth]` weights. The rows become an image's
    /// pixels, as nearly square as they go, since the NPU works on blocks of those.
    pub(super) fn weigh(
        &mut self,
        input: ValueId,
        weights: ValueId,
        bias: ValueId,
        how: Convolution,
    ) -> ValueId {
        let matrix = extended(&self.dims(weights), 2);
        let (channels, depth) = (matrix[0], matrix[1].max(1));
        let rows = (product(&self.dims(input)) / depth).max(1);
        let height = (1..=rows.isqrt()).rfind(|height| rows % height == 0).unwrap_or(1);
        let image = match self.dims(input)[..] {
            [1, _, _, last] if last == depth => input,
            _ => self.shaped(input, &[1, height, rows / height, depth]),
        };
        let weights = self.shaped(weights, &[channels, 1, 1, depth]);
        self.conv2d(image, weights, bias, how)
    }
}

fn round_once(
    graph: &mut Graph<'_>,
    mut sum: ValueId,
    input: &Operand,
    layer: &Layer,
) -> Result<ValueId> {
    let result = graph.result()?;
    graph.vela_computes_otherwise = true;
    // A RESCALE of an int48 has too short a multiplier, so that is first brought down to an int32.
    let mut excess = 0;
    if graph.dtype(sum) == I48 {
        excess = (i64::from(largest_sum(graph, layer).max(1).ilog2()) - 30).max(0);
        let down = Multiplier::ONE.reduced().doubled(-excess);
        sum = graph.scale_with(RoundingMode::Single, (sum, 0), &[down], Encoding::plain(I32));
    }
    let (mut multipliers, mut previous, mut exact) = (Vec::new(), None, excess == 0);
    for ratio in layer.ratios(input, result) {
        let nearest = Multiplier::of(ratio * (1u64 << excess) as f64)?;
        let multiplier = match previous {
            Some((same, multiplier)) if same == ratio => multiplier,
            // With 65,536 steps, a second try seldom helps and takes long.
            _ if result.dtype != I8 && !exact => nearest,
            _ => {
                graph.spend(1 << result.dtype.bits() >> 4)?;
                let candidates = [0, 1, -1].map(|nudge| Multiplier {
                    mantissa: (nearest.mantissa + nudge).clamp(0, i32::MAX.into()),
                    ..nearest
                });
                let found = candidates.into_iter().find(|&near| steps_alike(near, ratio, result));
                exact &= found.is_some();
                found.unwrap_or(nearest)
            }
        };
        previous = Some((ratio, multiplier));
        multipliers.push(multiplier);
    }
    if !exact {
        graph.caveat(NEAR_A_TIE);
    }
    Ok(graph.scale_with(RoundingMode::Single, (sum, 0), &multipliers, result))
}

/// A bound on the magnitude of the accumulators of an int16 input.
fn largest_sum(graph: &Graph<'_>, layer: &Layer) -> u64 {
    let (depth, zero_point) = (layer.weights.dims[1] as usize, layer.weights.zero_point);
    let row_sum = |row: &[u8]| -> u64 {
        row.iter().map(|&weight| i64::from(weight as i8).abs_diff(zero_point)).sum()
    };
    let weights = graph.known(layer.weights.value);
    let weights = weights.and_then(|weights| weights.data.chunks(depth).map(row_sum).max());
    let bias = graph.known(layer.bias).and_then(|bias| bias.ints().map(i64::unsigned_abs).max());
    (weights.unwrap_or(255 * depth as u64) << 15) + bias.unwrap_or(0)
}

/// Whether `multiplier` rounds every accumulator as `ratio` does, until the result saturates.
fn steps_alike(multiplier: Multiplier, ratio: f64, result: Encoding) -> bool {
    let (least, most) = result.bounds();
    (least - result.zero_point..most - result.zero_point).all(|level| {
        let edge = ((level as f64 + 0.5) / ratio).round();
        edge.abs() > i32::MAX.into()
            || (edge as i64 - 1..=edge as i64 + 1).all(|sum| {
                let wanted = (sum as f64 * ratio).round() as i64;
                (multiplier.apply(sum, RoundingMode::Single) > level) == (wanted > level)
            })
    })
}

pub(in crate::front::tflite) fn batch_matmul(graph: &mut Graph<'_>) -> Result<ValueId> {
    let options = graph.operator().builtin_options_as_batch_mat_mul_options();
    let (left, right, result) = (graph.operand(0)?, graph.operand(1)?, graph.result()?);
    let sum_type = match (left.dtype, right.dtype) {
        (F32, F32) => F32,
        (I8, I8) => I32,
        (I16, I8 | I16) if left.zero_point == 0 => I48,
        _ => return Err(unsupported(format!("{:?} times {:?}", left.stored, right.stored))),
    };
    let (a, a_batch, [rows, depth]) = matrices(graph, &left, options.is_some_and(|of| of.adj_x()))?;
    let (b, b_batch, [inner, columns]) =
        matrices(graph, &right, options.is_some_and(|of| of.adj_y()))?;
    ensure!(depth == inner, "the inner dimensions are {depth} and {inner}");
    let batch = broadcast(&a_batch, &b_batch)?;

    let sum = if product(&b_batch) == 1 && right.dtype != I16 && graph.known(b).is_some() {
        let weights = graph.shaped(b, &[depth, columns]);
        let weights = graph.permuted(weights, &[1, 0]);
        let bias = graph.filled(sum_type, &[columns], 0)?;
        let (input_zp, weight_zp) = (left.zero_point, right.zero_point);
        graph.weigh(a, weights, bias, Convolution { input_zp, weight_zp, ..Convolution::default() })
    } else {
        let (mut b, mut b_zero) = (b, right.zero_point);
        if left.dtype == I16 {
            let from = (b, std::mem::take(&mut b_zero));
            b = graph.scale_with(
                RoundingMode::Single,
                from,
                &[Multiplier::ONE],
                Encoding::plain(I16),
            );
        }
        let [a, b] = [(a, [rows, depth]), (b, [depth, columns])].map(|(value, matrix)| {
            let spread = graph.spread(value, &[&batch[..], &matrix].concat());
            graph.shaped(spread, &[product(&batch), matrix[0], matrix[1]])
        });
        graph.matmul(a, b, [left.zero_point, b_zero])
    };
    let multiplier = || Multiplier::between(&[left.scale, right.scale], result.scale);
    let scaled = match (sum_type, result.dtype) {
        (F32, _) | (I32, I32) => sum,
        (I32, I8) => graph.scale(sum, multiplier()?, result),
        (I48, I16) => {
            graph.scale_with(RoundingMode::Single, (sum, 0), &[multiplier()?.reduced()], result)
        }
        _ => return Err(unsupported(format!("a result of type {:?}", result.stored))),
    };
    Ok(graph.shaped(scaled, &[&batch[..], &[rows, columns]].concat()))
}

/// An operand as it is multiplied, with the shape of its batch and of one matrix.
fn matrices(
    graph: &mut Graph<'_>,
    operand: &Operand,
    transposed: bool,
) -> Result<(ValueId, Vec<i32>, [i32; 2])> {
    let Some((batch, &[rows, columns])) = operand.dims.split_last_chunk() else {
        return Err(malformed("an operand is no matrix"));
    };
    if !transposed {
        return Ok((operand.value, batch.to_vec(), [rows, columns]));
    }
    let mut perms: Vec<i32> = (0..operand.dims.len() as i32).collect();
    perms.swap(batch.len(), batch.len() + 1);
    Ok((graph.permuted(operand.value, &perms), batch.to_vec(), [columns, rows]))
}
