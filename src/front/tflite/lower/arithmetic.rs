//! Products, quotients, MAXIMUM and MINIMUM.

use super::layout::same_type;
use super::prelude::*;
use super::scaling::Multiplier;
use super::steps::bits;

pub(in crate::front::tflite) fn mul(graph: &mut Graph<'_>) -> Result<ValueId> {
    let options = graph.operator().builtin_options_as_mul_options();
    let ([left, right], result) = (graph.pair()?, graph.result()?);
    let product = if left.is_narrow() {
        same_type(&left, &result)?;
        let ratio = f64::from(left.scale) * f64::from(right.scale) / f64::from(result.scale);
        if ratio >= if left.dtype == I8 { 16384.0 } else { 0.5 } {
            overflowing_product(graph, [&left, &right], ratio, result)?
        } else {
            graph.scaled_product(&left, &right, Multiplier::of(ratio)?, result)
        }
    } else {
        graph.mul(left.value, right.value, 0)
    };
    graph.activate(product, options.map_or(Activation::NONE, |of| of.fused_activation_function()))
}

/// The kernel shifts a product left before it scales it, and that wraps. Converters give a tensor
/// that is always zero so fine a scale that the shift is past 31, which LiteRT takes modulo 32.
fn overflowing_product(
    graph: &mut Graph<'_>,
    operands: [&Operand; 2],
    ratio: f64,
    result: Encoding,
) -> Result<ValueId> {
    let (fraction, exponent) = libm::frexp(ratio);
    let by = Multiplier::of(fraction)?;
    let [left, right] = operands.map(|operand| graph.centered(operand));
    let product = graph.mul(left, right, 0);
    let places = graph.scalar_like(product, (i64::from(exponent) + 31 - by.shift) % 32);
    let shifted = graph.logical_left_shift(product, places);
    let scaled = graph.times_fraction(shifted, by.mantissa, 31);
    let level = graph.between(scaled, -1 << 16, 1 << 16);
    Ok(graph.scale(level, Multiplier::ONE, result))
}

impl Graph<'_> {
    /// Vela makes one operation of this.
    pub(super) fn scaled_product(
        &mut self,
        left: &Operand,
        right: &Operand,
        by: Multiplier,
        to: Encoding,
    ) -> ValueId {
        let [left, right] = [left, right].map(|operand| self.centered(operand));
        let product = self.mul(left, right, 0);
        self.scale(product, by, to)
    }

    /// MAXIMUM or MINIMUM of two values of any one type.
    pub(super) fn choose(
        &mut self,
        [left, right]: [ValueId; 2],
        pick: fn(&mut Self, ValueId, ValueId) -> ValueId,
    ) -> ValueId {
        let dtype = self.dtype(left);
        let [left, right] = [left, right].map(|value| self.widened(value));
        let chosen = pick(self, left, right);
        self.saturated(chosen, dtype)
    }
}

pub(in crate::front::tflite) fn square(graph: &mut Graph<'_>) -> Result<ValueId> {
    let input = graph.operand(0)?.value;
    Ok(graph.mul(input, input, 0))
}

pub(in crate::front::tflite) fn maximum(graph: &mut Graph<'_>) -> Result<ValueId> {
    let operands = graph.pair()?.map(|operand| operand.value);
    Ok(graph.choose(operands, Graph::maximum))
}

pub(in crate::front::tflite) fn minimum(graph: &mut Graph<'_>) -> Result<ValueId> {
    let operands = graph.pair()?.map(|operand| operand.value);
    Ok(graph.choose(operands, Graph::minimum))
}

pub(in crate::front::tflite) fn div(graph: &mut Graph<'_>) -> Result<ValueId> {
    let options = graph.operator().builtin_options_as_div_options();
    let [left, right] = graph.pair()?;
    let quotient = match left.dtype {
        F32 => graph.divide_floats(left.value, right.value),
        I32 => graph.intdiv(left.value, right.value),
        _ => quantized_quotient(graph, &left, &right)?,
    };
    graph.activate(quotient, options.map_or(Activation::NONE, |of| of.fused_activation_function()))
}

/// The kernel normalises both operands and multiplies by a reciprocal. A divisor of zero, on
/// which it stops, gives zero.
fn quantized_quotient(graph: &mut Graph<'_>, left: &Operand, right: &Operand) -> Result<ValueId> {
    let result = graph.result()?;
    same_type(left, &result)?;
    let multiplier =
        Multiplier::of(f64::from(left.scale) / (f64::from(right.scale) * f64::from(result.scale)))?;
    let [dividend, divisor] = [left, right].map(|operand| graph.centered(operand));
    let sign = graph.between(divisor, -1, 1);
    let dividend = graph.mul(dividend, sign, 0);
    let divisor = graph.abs(divisor);
    let divisor = graph.at_least(divisor, 1);
    let (reciprocal, divisor_zeros) = graph.normalized_reciprocal(divisor);

    let complement = graph.taken_from(dividend, -1);
    let significant = graph.maximum(dividend, complement);
    let zeros = graph.clz(significant);
    let headroom = graph.plus(zeros, -1);
    let normalized = graph.logical_left_shift(dividend, headroom);
    let quotient = graph.mul(normalized, reciprocal, 31);
    let quotient = graph.times_fraction(quotient, multiplier.mantissa, 31);
    let shift = graph.sub(headroom, divisor_zeros);
    let shift = graph.plus(shift, multiplier.shift);
    let level = graph.shift_away(quotient, shift);
    let level = graph.between(level, -1 << 16, 1 << 16);
    Ok(graph.scale(level, Multiplier::ONE, result))
}

pub(in crate::front::tflite) fn floor_div(graph: &mut Graph<'_>) -> Result<ValueId> {
    Ok(floored(graph)?[0])
}

pub(in crate::front::tflite) fn floor_mod(graph: &mut Graph<'_>) -> Result<ValueId> {
    Ok(floored(graph)?[1])
}

/// The quotient and the remainder, from an estimate that is right or one too large.
fn floored(graph: &mut Graph<'_>) -> Result<[ValueId; 2]> {
    let [dividend, divisor] = graph.pair()?.map(|operand| operand.value);
    let (estimate, [whole, part], minus_one) = if graph.dtype(dividend) == F32 {
        let reciprocal = graph.reciprocal(divisor);
        let quotient = graph.mul(dividend, reciprocal, 0);
        let raised = graph.plus(quotient, bits(0.5));
        let estimate = graph.floor(raised);
        (estimate, graph.remainder(dividend, estimate, divisor), bits(-1.0))
    } else {
        let estimate = graph.intdiv(dividend, divisor);
        (estimate, [dividend, graph.mul(estimate, divisor, 0)], -1)
    };
    let rest = graph.sub(whole, part);
    let zero = graph.scalar_like(rest, 0);
    let [rest_below, rest_above] = [graph.greater(zero, rest), graph.greater(rest, zero)];
    let divisor_above = graph.greater(divisor, zero);
    let too_large = graph.select(divisor_above, rest_below, rest_above);
    let step = graph.scalar_like(rest, minus_one);
    Ok([(estimate, step), (rest, divisor)].map(|(value, correction)| {
        let correction = graph.select(too_large, correction, zero);
        graph.add(value, correction)
    }))
}
