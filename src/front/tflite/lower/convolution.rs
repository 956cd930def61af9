//! CONV_2D, DEPTHWISE_CONV_2D and TRANSPOSE_CONV.

use std::ops::Range;

use itertools::Itertools;

use super::hybrid::Quantized;
use super::layout::product;
use super::prelude::*;
use super::scaling::Multiplier;
use super::window::Window;
use crate::edit::{Convolution, RoundingMode};

/// The operands of a layer, in the types that TOSA's convolutions take.
pub(super) struct Layer {
    pub input: Operand,
    pub weights: Operand,
    pub bias: ValueId,
    /// One for each output channel. Empty for weights of floats.
    pub weight_scales: Vec<f32>,
    /// For floats with int8 weights: how the input was quantized, and the bias to add afterwards.
    hybrid: Option<(Quantized, ValueId)>,
}

/// Where a kind of layer has its operands, and what its kernel makes of them.
pub(super) struct Form {
    pub weights_at: usize,
    pub bias_at: usize,
    /// The axis of the weights that has the output channels.
    pub channel_axis: usize,
    /// Whether the kernel heeds the zero point of signed weights.
    pub offsets_weights: bool,
    /// For floats with int8 weights: how many parts of the input get a scale of their own, and
    /// whether a zero point too.
    pub hybrid: Option<(i32, bool)>,
}

impl Form {
    pub(super) const USUAL: Self =
        Self { weights_at: 1, bias_at: 2, channel_axis: 0, offsets_weights: false, hybrid: None };
}

impl Layer {
    pub(super) fn of(graph: &mut Graph<'_>, mut input: Operand, form: Form) -> Result<Self> {
        let weights = graph.operand(form.weights_at)?;
        let channels = weights.dims[form.channel_axis];
        let hybrid =
            form.hybrid.filter(|_| input.dtype == F32 && weights.stored == TensorType::INT8);
        let needed = if input.dtype == F32 && hybrid.is_none() { F32 } else { I8 };
        if weights.dtype != needed || input.is_narrow() != graph.result()?.is_narrow() {
            return Err(unsupported(format!(
                "{:?} with {:?} weights",
                input.stored, weights.stored
            )));
        }
        let is_heeded = weights.is_unsigned() || form.offsets_weights && hybrid.is_none();
        if weights.zero_point != 0 && !is_heeded {
            return Err(unsupported(format!("a zero point of {:?} weights", weights.stored)));
        }
        let weight_scales = match needed {
            F32 => Vec::new(),
            _ => graph.channel_scales(form.weights_at, form.channel_axis, channels)?,
        };
        let mut bias = bias(graph, form.bias_at, sum_type(input.dtype), channels)?;
        let hybrid = hybrid
            .map(|(groups, asymmetric)| (Quantized::of(graph, &input, groups, asymmetric), bias));
        if let Some((quantized, _)) = &hybrid {
            input = quantized.levels.clone();
            bias = graph.filled(sum_type(input.dtype), &[channels], 0)?;
        }
        Ok(Self { input, weights, bias, weight_scales, hybrid })
    }

    /// The result for the sums of these `channels`, if it is one of floats.
    pub(super) fn floats(
        &self,
        graph: &mut Graph<'_>,
        sums: ValueId,
        channels: Range<i32>,
    ) -> Option<ValueId> {
        let Some((quantized, bias)) = &self.hybrid else {
            return (self.input.dtype == F32).then_some(sums);
        };
        let bias = graph.part(*bias, 0, channels.start, channels.len() as i32);
        let scales = &self.weight_scales[channels.start as usize..channels.end as usize];
        Some(quantized.restore(graph, sums, scales, bias))
    }

    /// What an accumulator of each channel is worth in steps of the result.
    pub(super) fn ratios(&self, result: Encoding) -> impl Iterator<Item = f64> {
        let (from, to) = (f64::from(self.input.scale), f64::from(result.scale));
        self.weight_scales.iter().map(move |&scale| from * f64::from(scale) / to)
    }

    pub(super) fn zero_points(&self) -> Convolution {
        let (input_zp, weight_zp) = (self.input.zero_point, self.weights.zero_point);
        Convolution { input_zp, weight_zp, ..Convolution::default() }
    }

    /// Scales the sums of these `channels` to the result. With `in_32_bits` the kernel holds even
    /// those of an int16 input in an int32, and keeps the whole multiplier.
    fn finish(
        &self,
        graph: &mut Graph<'_>,
        mut sum: ValueId,
        channels: Range<i32>,
        in_32_bits: bool,
    ) -> Result<ValueId> {
        if let Some(floats) = self.floats(graph, sum, channels.clone()) {
            return Ok(floats);
        }
        let result = graph.result()?;
        let scales = &self.weight_scales[channels.start as usize..channels.end as usize];
        let multiplier =
            |&scale: &f32| Multiplier::between(&[self.input.scale, scale], result.scale);
        let multipliers = scales.iter().map(multiplier).collect::<Result<Vec<_>>>()?;
        match graph.dtype(sum) {
            I48 if in_32_bits => sum = graph.saturated(sum, I32),
            I48 => {
                let reduced: Vec<_> = multipliers.iter().map(|full| full.reduced()).collect();
                return Ok(graph.scale_with(RoundingMode::Single, (sum, 0), &reduced, result));
            }
            _ => {}
        }
        Ok(graph.scale_with(RoundingMode::Double, (sum, 0), &multipliers, result))
    }
}

fn sum_type(input: DType) -> DType {
    match input {
        F32 => F32,
        I8 => I32,
        _ => I48,
    }
}

/// The kernels add the integers of a bias as they are, whatever scale it claims.
fn bias(graph: &mut Graph<'_>, place: usize, sum: DType, channels: i32) -> Result<ValueId> {
    if !graph.has_operand(place) {
        return graph.filled(sum, &[channels], 0);
    }
    let (index, tensor) = (graph.operand_index(place)?, graph.operand_tensor(place)?);
    if sum != F32 && tensor.zero_points.iter().any(|zero_point| zero_point.value() != 0) {
        return Err(unsupported("a zero point of the bias"));
    }
    graph.scope.by_channel.push(index);
    let bias = if sum == I48 {
        let elements = graph.parameter(place)?;
        let fits = elements.iter().all(|element| element.unsigned_abs() < 1 << 46);
        ensure!(fits, "the bias has more than 47 bits");
        graph.constant(I48, &[elements.len() as i32], elements)
    } else {
        let bias = graph.operand(place)?;
        graph.shaped(bias.value, &[product(&bias.dims)])
    };
    let suits = graph.dtype(bias) == sum && graph.dims(bias) == [channels];
    ensure!(suits, "the bias does not suit the weights");
    Ok(bias)
}

/// The type of the bias decides, or else the option that stands in for it.
fn sums_in_32_bits(graph: &Graph<'_>, bias_at: usize, option: TensorType) -> bool {
    graph.operand_tensor(bias_at).map_or(option, |bias| bias.encoding.stored) == TensorType::INT32
}

pub(in crate::front::tflite) fn conv_2d(graph: &mut Graph<'_>) -> Result<ValueId> {
    let options = required(graph.operator().builtin_options_as_conv_2_doptions())?;
    let (input, [batch, .., depth]) = graph.ranked::<4>(0)?;
    let (_, [channels, height, width, group_depth]) = graph.ranked(1)?;
    let groups = depth / group_depth;
    let divides = depth % group_depth == 0 && channels % groups == 0;
    ensure!(divides, "the weights are {group_depth} deep, and the input {depth}");
    let asymmetric = groups > 1 || !graph.operand_tensor(1)?.scales.iter().all_equal();
    let layer = Layer::of(graph, input, Form { hybrid: Some((batch, asymmetric)), ..Form::USUAL })?;
    let in_32_bits = sums_in_32_bits(graph, 2, options.quantized_bias_type());

    let stride = [options.stride_h(), options.stride_w()];
    let dilation = [options.dilation_h_factor(), options.dilation_w_factor()];
    let window = Window { padding: options.padding(), kernel: [height, width], stride, dilation };
    let (image, pad) = window.fit_through_pad(graph, &layer.input)?;
    let how = Convolution { pad, stride, dilation, ..layer.zero_points() };

    let share = channels / groups;
    let mut results = Vec::new();
    for group in 0..groups {
        let first = group * share;
        let image = graph.part(image, 3, group * group_depth, group_depth);
        let weights = graph.part(layer.weights.value, 0, first, share);
        let bias = graph.part(layer.bias, 0, first, share);
        let sum = graph.conv2d(image, weights, bias, how);
        let scaled = layer.finish(graph, sum, first..first + share, in_32_bits)?;
        results.push(graph.activate(scaled, options.fused_activation_function())?);
        graph.settle()?;
    }
    Ok(graph.joined(&results, 3))
}

pub(in crate::front::tflite) fn depthwise_conv_2d(graph: &mut Graph<'_>) -> Result<ValueId> {
    let options = required(graph.operator().builtin_options_as_depthwise_conv_2_doptions())?;
    let (input, [batch, .., depth]) = graph.ranked::<4>(0)?;
    let (_, [one, height, width, channels]) = graph.ranked(1)?;
    ensure!(one == 1 && channels % depth == 0, "the weights do not suit {depth} channels");
    let form = Form { channel_axis: 3, hybrid: Some((batch, true)), ..Form::USUAL };
    let layer = Layer::of(graph, input, form)?;

    let stride = [options.stride_h(), options.stride_w()];
    let dilation = [options.dilation_h_factor(), options.dilation_w_factor()];
    let window = Window { padding: options.padding(), kernel: [height, width], stride, dilation };
    let (image, pad) = window.fit_through_pad(graph, &layer.input)?;
    let how = Convolution { pad, stride, dilation, ..layer.zero_points() };

    let weights = graph.shaped(layer.weights.value, &[height, width, depth, channels / depth]);
    let sum = graph.depthwise_conv2d(image, weights, layer.bias, how);
    let scaled = layer.finish(graph, sum, 0..channels, false)?;
    graph.activate(scaled, options.fused_activation_function())
}

pub(in crate::front::tflite) fn transpose_conv(graph: &mut Graph<'_>) -> Result<ValueId> {
    let options = required(graph.operator().builtin_options_as_transpose_conv_options())?;
    let (input, [.., depth]) = graph.ranked::<4>(2)?;
    let (_, [channels, height, width, weights_depth]) = graph.ranked(1)?;
    let size = graph.sizes(0)?;
    ensure!(size.len() == 4 && depth == weights_depth, "the weights or the size do not suit");
    let layer = Layer::of(graph, input.clone(), Form { bias_at: 3, ..Form::USUAL })?;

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
    let how = Convolution { pad, stride, ..layer.zero_points() };
    let sum = graph.transpose_conv2d(input.value, layer.weights.value, layer.bias, how);
    let in_32_bits = sums_in_32_bits(graph, 3, options.quantized_bias_type());
    let scaled = layer.finish(graph, sum, 0..channels, in_32_bits)?;
    graph.activate(scaled, options.fused_activation_function())
}
