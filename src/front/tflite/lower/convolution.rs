//! CONV_2D, DEPTHWISE_CONV_2D and TRANSPOSE_CONV.

use super::prelude::*;
use super::scaling::Multiplier;
use super::window::Window;
use crate::edit::{Convolution, RoundingMode};
use crate::format::identify::not_tosa;

/// The weights and bias of a layer, in the types that TOSA's convolutions take.
pub(super) struct Layer {
    pub weights: Operand,
    pub bias: ValueId,
    /// One for each output channel. Empty for floats.
    pub weight_scales: Vec<f32>,
}

impl Layer {
    /// Reads the operands at these places, for `channels` output channels.
    pub(super) fn of(
        graph: &mut Graph<'_>,
        input: &Operand,
        [weights_at, bias_at]: [usize; 2],
        channels: i32,
    ) -> Result<Self> {
        let (weights, tensor) = (graph.operand(weights_at)?, graph.operand_tensor(weights_at)?);
        let (sum, needed) = match input.dtype {
            F32 => (F32, F32),
            I8 => (I32, I8),
            _ => (I48, I8),
        };
        if sum == F32 && weights.dtype == I8 {
            return Err(not_tosa(
                "only the weights are quantized (dynamic-range quantization)",
                "quantize the activations too, by converting with a representative dataset",
            ));
        }
        if weights.dtype != needed || input.is_narrow() != graph.result()?.is_narrow() {
            return Err(unsupported(format!(
                "{:?} with {:?} weights",
                input.stored, weights.stored
            )));
        }
        if sum == I48 && input.zero_point != 0 {
            return Err(unsupported("an INT16 input with a zero point"));
        }
        let bias = match graph.has_operand(bias_at) {
            false => graph.filled(sum, &[channels], 0)?,
            true if sum == I48 => {
                let elements = graph.parameter(bias_at)?;
                let fits = elements.iter().all(|element| element.unsigned_abs() < 1 << 46);
                ensure!(fits, "the bias has more than 47 bits");
                graph.constant(I48, &[elements.len() as i32], elements)
            }
            true => {
                let bias = graph.operand(bias_at)?;
                graph.shaped(bias.value, &[super::layout::product(&bias.dims)])
            }
        };
        let suits = graph.dtype(bias) == sum && graph.dims(bias) == [channels];
        ensure!(suits, "the bias does not suit the weights");
        graph.spend(channels as usize)?;
        let weight_scales = match tensor.scales.len() {
            _ if sum == F32 => Vec::new(),
            0 | 1 => vec![weights.scale; channels as usize],
            count if count == channels as usize => tensor.scales.iter().collect(),
            count => return Err(malformed(format!("{channels} channels have {count} scales"))),
        };
        Ok(Self { weights, bias, weight_scales })
    }

    /// What an accumulator of each channel is worth in steps of the result.
    pub(super) fn ratios(&self, input: &Operand, result: Encoding) -> impl Iterator<Item = f64> {
        let (from, to) = (f64::from(input.scale), f64::from(result.scale));
        self.weight_scales.iter().map(move |&scale| from * f64::from(scale) / to)
    }

    fn multipliers(&self, input: &Operand, result: Encoding) -> Result<Vec<Multiplier>> {
        self.ratios(input, result).map(Multiplier::of).collect()
    }

    pub(super) fn zero_points(&self, input: &Operand) -> Convolution {
        let (input_zp, weight_zp) = (input.zero_point, self.weights.zero_point);
        Convolution { input_zp, weight_zp, ..Convolution::default() }
    }
}

/// Scales accumulators to the result. With `in_32_bits` the kernel holds even those of an int16
/// input in an int32, and keeps the whole multiplier.
fn finish(
    graph: &mut Graph<'_>,
    mut sum: ValueId,
    multipliers: &[Multiplier],
    in_32_bits: bool,
) -> Result<ValueId> {
    let result = graph.result()?;
    match graph.dtype(sum) {
        F32 => return Ok(sum),
        I48 if in_32_bits => sum = graph.saturated(sum, I32),
        I48 => {
            let reduced: Vec<_> = multipliers.iter().map(|full| full.reduced()).collect();
            return Ok(graph.scale_with(RoundingMode::Single, (sum, 0), &reduced, result));
        }
        _ => {}
    }
    Ok(graph.scale_with(RoundingMode::Double, (sum, 0), multipliers, result))
}

/// The type of the bias decides, or else the option that stands in for it.
fn sums_in_32_bits(graph: &Graph<'_>, bias_at: usize, option: TensorType) -> bool {
    graph.operand_tensor(bias_at).map_or(option, |bias| bias.encoding.stored) == TensorType::INT32
}

pub(in crate::front::tflite) fn conv_2d(graph: &mut Graph<'_>) -> Result<ValueId> {
    let options = required(graph.operator().builtin_options_as_conv_2_doptions())?;
    let (input, [.., depth]) = graph.ranked::<4>(0)?;
    let (_, [channels, height, width, group_depth]) = graph.ranked(1)?;
    let groups = depth / group_depth;
    let divides = depth % group_depth == 0 && channels % groups == 0;
    ensure!(divides, "the weights are {group_depth} deep, and the input {depth}");
    let layer = Layer::of(graph, &input, [1, 2], channels)?;
    let multipliers = layer.multipliers(&input, graph.result()?)?;
    let in_32_bits = sums_in_32_bits(graph, 2, options.quantized_bias_type());

    let stride = [options.stride_h(), options.stride_w()];
    let dilation = [options.dilation_h_factor(), options.dilation_w_factor()];
    let window = Window { padding: options.padding(), kernel: [height, width], stride, dilation };
    let (image, pad) = window.fit_through_pad(graph, &input)?;
    let how = Convolution { pad, stride, dilation, ..layer.zero_points(&input) };

    let share = channels / groups;
    let mut results = Vec::new();
    for group in 0..groups {
        let first = group * share;
        let image = graph.part(image, 3, group * group_depth, group_depth);
        let weights = graph.part(layer.weights.value, 0, first, share);
        let bias = graph.part(layer.bias, 0, first, share);
        let sum = graph.conv2d(image, weights, bias, how);
        let own = multipliers.get(first as usize..(first + share) as usize).unwrap_or_default();
        let scaled = finish(graph, sum, own, in_32_bits)?;
        results.push(graph.activate(scaled, options.fused_activation_function())?);
        graph.settle()?;
    }
    Ok(graph.joined(&results, 3))
}

pub(in crate::front::tflite) fn depthwise_conv_2d(graph: &mut Graph<'_>) -> Result<ValueId> {
    let options = required(graph.operator().builtin_options_as_depthwise_conv_2_doptions())?;
    let (input, [.., depth]) = graph.ranked::<4>(0)?;
    let (_, [one, height, width, channels]) = graph.ranked(1)?;
    ensure!(one == 1 && channels % depth == 0, "the weights do not suit {depth} channels");
    let layer = Layer::of(graph, &input, [1, 2], channels)?;
    let multipliers = layer.multipliers(&input, graph.result()?)?;

    let stride = [options.stride_h(), options.stride_w()];
    let dilation = [options.dilation_h_factor(), options.dilation_w_factor()];
    let window = Window { padding: options.padding(), kernel: [height, width], stride, dilation };
    let (image, pad) = window.fit_through_pad(graph, &input)?;
    let how = Convolution { pad, stride, dilation, ..layer.zero_points(&input) };

    let weights = graph.shaped(layer.weights.value, &[height, width, depth, channels / depth]);
    let sum = graph.depthwise_conv2d(image, weights, layer.bias, how);
    let scaled = finish(graph, sum, &multipliers, false)?;
    graph.activate(scaled, options.fused_activation_function())
}

pub(in crate::front::tflite) fn transpose_conv(graph: &mut Graph<'_>) -> Result<ValueId> {
    let options = required(graph.operator().builtin_options_as_transpose_conv_options())?;
    let (input, [.., depth]) = graph.ranked::<4>(2)?;
    let (_, [channels, height, width, weights_depth]) = graph.ranked(1)?;
    let size = graph.sizes(0)?;
    ensure!(size.len() == 4 && depth == weights_depth, "the weights or the size do not suit");
    let layer = Layer::of(graph, &input, [1, 3], channels)?;
    let multipliers = layer.multipliers(&input, graph.result()?)?;

    // The window is that of the convolution which this one undoes.
    let (kernel, stride) = ([height, width], [options.stride_h(), options.stride_w()]);
    let window = Window { padding: options.padding(), kernel, stride, dilation: [1, 1] };
    let mut pad = [[0; 2]; 2];
    for axis in 0..2 {
        let (places, [before, after]) = window.along(axis, size[axis + 1])?;
        if places != input.dims[axis + 1] {
            return Err(unsupported(format!("a result of {size:?} from {:?}", input.dims)));
        }
        pad[axis] = [-before, -after];
    }
    let how = Convolution { pad, stride, ..layer.zero_points(&input) };
    let sum = graph.transpose_conv2d(input.value, layer.weights.value, layer.bias, how);
    let in_32_bits = sums_in_32_bits(graph, 3, options.quantized_bias_type());
    let scaled = finish(graph, sum, &multipliers, in_32_bits)?;
    graph.activate(scaled, options.fused_activation_function())
}
