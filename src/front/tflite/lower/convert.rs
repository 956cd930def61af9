//! QUANTIZE, DEQUANTIZE and CAST.
//!
//! Floats that are a function of one int8 are followed in `Scope::tabulated`, so that quantizing
//! them again is a TABLE, and the floats in between are never computed.

use super::layout::{product, resolve_axis};
use super::prelude::*;
use super::scaling::Multiplier;
use super::steps::bits;
use crate::edit::{Rescale, RoundingMode};

impl Graph<'_> {
    /// The value that holds a tensor with these bits.
    pub(in crate::front::tflite) fn held(&mut self, bits: ValueId, encoding: Encoding) -> ValueId {
        if !encoding.is_unsigned() {
            return bits;
        }
        let to_signed = Rescale { input_unsigned: true, input_zp: 128, ..Rescale::default() };
        let value = self.rescale(bits, I8, &to_signed);
        self.scope.unsigned.insert(value, bits);
        value
    }

    /// The bits of the tensor that `value` holds.
    pub(in crate::front::tflite) fn true_bits(
        &mut self,
        value: ValueId,
        encoding: Encoding,
    ) -> ValueId {
        if !encoding.is_unsigned() {
            return value;
        }
        let to_bits = Rescale { output_unsigned: true, output_zp: 128, ..Rescale::default() };
        let bits = self.scope.unsigned.get(&value).copied();
        bits.unwrap_or_else(|| self.rescale(value, I8, &to_bits))
    }

    /// Notes that the floats `result` are `function` of the floats `input`.
    pub(super) fn tabulate(
        &mut self,
        input: ValueId,
        result: ValueId,
        function: impl Fn(f32) -> f32,
    ) {
        if let Some((source, floats)) = self.scope.tabulated.get(&input) {
            let mapped = (*source, floats.iter().copied().map(function).collect());
            self.scope.tabulated.insert(result, mapped);
        }
    }
}

pub(in crate::front::tflite) fn quantize(graph: &mut Graph<'_>) -> Result<ValueId> {
    let (input, result) = (graph.operand(0)?, graph.result()?);
    ensure!(result.scale > 0.0, "the result has no scale");
    if input.dtype == F32 {
        return from_floats(graph, input.value, result);
    }
    let multiplier = Multiplier::between(&[input.scale], result.scale)?;
    let value = graph.requantize(&input, multiplier, result);

    // Next to a uint8 port, one RESCALE does the change of sign as well.
    let how = Rescale {
        rounding: if multiplier.shift > 31 { RoundingMode::Double } else { RoundingMode::Single },
        input_zp: input.zero_point,
        output_zp: result.zero_point,
        ..Rescale::by(multiplier.mantissa, multiplier.shift)
    };
    if let (Some(&port), I8) = (graph.scope.unsigned.get(&input.value), result.dtype)
        && input.is_unsigned()
        && value != input.value
    {
        let from_bits = Rescale { input_unsigned: true, input_zp: input.zero_point + 128, ..how };
        return Ok(graph.rescale(port, I8, &from_bits));
    }
    if result.is_unsigned() && input.dtype == I8 && value != input.value {
        let to_bits = Rescale { output_unsigned: true, output_zp: result.zero_point + 128, ..how };
        let port = graph.rescale(input.value, I8, &to_bits);
        graph.scope.unsigned.insert(value, port);
    }
    Ok(value)
}

/// The kernel rounds `input / scale`, a half away from zero. TOSA cannot divide, and a product with
/// the reciprocal errs near a tie. So the distance to the nearest tie is worked out exactly, with
/// the scale in pieces so short that their products do not round.
fn from_floats(graph: &mut Graph<'_>, input: ValueId, to: Encoding) -> Result<ValueId> {
    if !to.is_narrow() {
        return Err(unsupported(format!("quantizing floats to {:?}", to.stored)));
    }
    let (least, most) = to.bounds();
    let level = |real: f32| {
        ((real / to.scale).round() as i64).saturating_add(to.zero_point).clamp(least, most)
    };
    if let Some(constant) = graph.known(input) {
        let levels: Vec<_> =
            constant.ints().map(|float| level(f32::from_bits(float as u32))).collect();
        return Ok(graph.constant(to.dtype, &graph.dims(input), levels));
    }
    if let (Some((source, floats)), I8) = (graph.scope.tabulated.get(&input).cloned(), to.dtype) {
        let levels: Vec<_> = floats.into_iter().map(level).collect();
        return Ok(if levels.iter().copied().eq(-128..128) {
            source
        } else {
            graph.table(source, levels)
        });
    }

    let [low, high] = [least, most].map(|end| bits((end - to.zero_point) as f32 * to.scale));
    let input = graph.clamp(input, low, high);
    let estimate = graph.times(input, bits(1.0 / to.scale));
    let below = graph.floor(estimate);
    let tie = graph.plus(below, bits(0.5));
    let (mut distance, mut rest) = (input, to.scale);
    while rest.is_normal() {
        let piece = f32::from_bits(rest.to_bits() & u32::MAX << (to.dtype.bits() + 1));
        let part = graph.times(tie, bits(piece));
        (distance, rest) = (graph.sub(distance, part), rest - piece);
    }
    let distance = graph.times(distance, bits(1.0 / to.scale));
    let quotient = graph.add(tie, distance);
    // Any excess outweighs the tie, whose sign decides if there is none.
    let excess = graph.sub(quotient, tie);
    let excess = graph.times(excess, bits(2f32.powi(30)));
    let direction = graph.add(excess, tie);
    let direction = graph.clamp(direction, bits(-0.5), bits(0.5));
    let rounded = graph.add(tie, direction);
    let moved = graph.plus(rounded, bits(to.zero_point as f32));
    Ok(graph.cast(moved, to.dtype))
}

pub(in crate::front::tflite) fn dequantize(graph: &mut Graph<'_>) -> Result<ValueId> {
    let (input, tensor) = (graph.operand(0)?, graph.operand_tensor(0)?);
    if input.dtype == DType::F16 {
        return Ok(graph.cast(input.value, F32));
    }
    if tensor.scales.len() <= 1 {
        return Ok(to_floats(graph, input.value, input.zero_point, input.scale));
    }
    let index = graph.operand_index(0)?;
    graph.scope.by_channel.push(index);
    let axis = resolve_axis(tensor.channel_axis, input.dims.len())?;
    let (channels, inner) = (input.dims[axis] as usize, product(&input.dims[axis + 1..]) as usize);
    ensure!(
        [tensor.scales.len(), tensor.zero_points.len()] == [channels; 2],
        "the scales do not suit"
    );
    let constant = graph
        .known(input.value)
        .ok_or_else(|| unsupported("a scale for each channel of an activation"))?;
    let origin = if input.is_unsigned() { 128 } else { 0 };
    let real = |(index, level): (usize, i64)| {
        let channel = index / inner % channels;
        (level + origin).saturating_sub(tensor.zero_points.get(channel).value()) as f32
            * tensor.scales.get(channel)
    };
    let floats: Vec<f32> = constant.ints().enumerate().map(real).collect();
    Ok(graph.floats(&input.dims, floats))
}

/// `(value - zero_point) * scale`.
pub(super) fn to_floats(
    graph: &mut Graph<'_>,
    value: ValueId,
    zero_point: i64,
    scale: f32,
) -> ValueId {
    let real = |level: i64| (level - zero_point) as f32 * scale;
    if let Some(constant) = graph.known(value) {
        let floats: Vec<f32> = constant.ints().map(real).collect();
        return graph.floats(&graph.dims(value), floats);
    }
    let floats = graph.cast(value, F32);
    let centered = graph.plus(floats, bits(-zero_point as f32));
    let result = if scale == 1.0 { centered } else { graph.times(centered, bits(scale)) };
    if graph.dtype(value) == I8 {
        graph.scope.tabulated.insert(result, (value, (-128..128).map(real).collect()));
    }
    result
}

/// As C's conversions: a float is truncated, and an integer wraps.
pub(in crate::front::tflite) fn cast(graph: &mut Graph<'_>) -> Result<ValueId> {
    let (input, result) = (graph.operand(0)?, graph.result()?);
    let mut value = input.value;
    if input.stored == result.stored {
        return Ok(value);
    }
    let is_uint32 = |side: Encoding| side.stored == TensorType::UINT32;
    let is_wider = |side: Encoding| side.dtype == F32 || side.stored == TensorType::INT64;
    if is_uint32(input.encoding) && is_wider(result) || is_uint32(result) && input.dtype == F32 {
        return Err(unsupported(format!("casting {:?} to {:?}", input.stored, result.stored)));
    }
    if result.dtype == F32 {
        let integers = if input.dtype == Bool { graph.cast(value, I8) } else { value };
        return Ok(to_floats(graph, integers, if input.is_unsigned() { -128 } else { 0 }, 1.0));
    }
    if result.dtype.is_float() {
        return Err(unsupported(format!("a result of type {:?}", result.stored)));
    }
    if input.dtype == F32 {
        let zero = graph.scalar_like(value, 0);
        if result.dtype == Bool {
            let is_zero = graph.equal(value, zero);
            return Ok(graph.logical_not(is_zero));
        }
        let (is_positive, down, up) =
            (graph.greater(value, zero), graph.floor(value), graph.ceil(value));
        let truncated = graph.select(is_positive, down, up);
        value = graph.cast(truncated, I32);
    } else if input.is_unsigned() {
        value = graph.centered(&Operand {
            encoding: Encoding { zero_point: -128, ..input.encoding },
            ..input
        });
    }
    if graph.dtype(value) != result.dtype {
        value = graph.cast(value, result.dtype);
    }
    Ok(if result.is_unsigned() {
        graph.table(value, (-128..128).map(|level| level ^ -128))
    } else {
        value
    })
}
