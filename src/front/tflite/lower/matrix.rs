//! FULLY_CONNECTED and BATCH_MATMUL.

use super::convolution::{Form, Layer};
use super::hybrid::Quantized;
use super::layout::{broadcast, extended, product};
use super::prelude::*;
use super::rounding;
use super::scaling::Multiplier;
use crate::edit::{Convolution, RoundingMode};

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
    let asymmetric = options.is_some_and(|options| options.asymmetric_quantize_inputs());
    let form = Form { offsets_weights: true, hybrid: Some((rows, asymmetric)), ..Form::USUAL };
    let layer = Layer::of(graph, input.clone(), form)?;
    // It gives the width of the sums, which matters only once they overflow.
    let sum_type = options.map(|options| options.quantized_bias_type());
    let bias_type = graph.operand_tensor(2).map(|bias| bias.encoding.stored);
    if let (I16, Ok(bias_type)) = (input.dtype, bias_type) {
        restates(sum_type.filter(|&given| given != TensorType::FLOAT32), bias_type)?;
    }

    let sum = graph.weigh(layer.input.value, layer.weights.value, layer.bias, layer.zero_points());
    let scaled = match layer.floats(graph, sum, 0..channels) {
        Some(floats) => floats,
        None => rounding::round_once(graph, sum, &layer)?,
    };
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

pub(in crate::front::tflite) fn batch_matmul(graph: &mut Graph<'_>) -> Result<ValueId> {
    let options = graph.operator().builtin_options_as_batch_mat_mul_options();
    let (left, right, result) = (graph.operand(0)?, graph.operand(1)?, graph.result()?);
    let sum_type = match (left.dtype, right.dtype) {
        (F32, F32) => F32,
        (F32, I8) if right.stored == TensorType::INT8 && right.zero_point == 0 => F32,
        (I8, I8) => I32,
        (I16, I8 | I16) if left.zero_point == 0 => I48,
        _ => return Err(unsupported(format!("{:?} times {:?}", left.stored, right.stored))),
    };
    let (a, a_batch, [rows, depth]) = matrices(graph, &left, options.is_some_and(|of| of.adj_x()))?;
    let (b, b_batch, [inner, columns]) =
        matrices(graph, &right, options.is_some_and(|of| of.adj_y()))?;
    ensure!(depth == inner, "the inner dimensions are {depth} and {inner}");
    let batch = broadcast(&a_batch, &b_batch)?;

    let is_hybrid = (left.dtype, right.dtype) == (F32, I8);
    let sum = if product(&b_batch) == 1 && right.dtype != I16 && graph.known(b).is_some() {
        let weights = graph.shaped(b, &[depth, columns]);
        let weights = graph.permuted(weights, &[1, 0]);
        let bias = graph.filled(sum_type, &[columns], 0)?;
        let (input_zp, weight_zp) = (left.zero_point, right.zero_point);
        let how = Convolution { input_zp, weight_zp, ..Convolution::default() };
        if is_hybrid {
            let asymmetric = options.is_some_and(|of| of.asymmetric_quantize_inputs());
            let floats = Operand { value: a, dims: graph.dims(a).into(), ..left };
            let input = Quantized::of(graph, &floats, product(&left.dims) / depth, asymmetric);
            let no_bias = graph.filled(if asymmetric { I48 } else { I32 }, &[columns], 0)?;
            let sums = graph.weigh(input.levels.value, weights, no_bias, how);
            input.restore(graph, sums, &vec![right.scale; columns as usize], bias)
        } else {
            graph.weigh(a, weights, bias, how)
        }
    } else if is_hybrid {
        return Err(unsupported("FLOAT32 times an INT8 that is not one constant matrix"));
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
