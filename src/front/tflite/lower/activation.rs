//! The activations that are straight lines in parts, and HARD_SWISH.

use super::layout::same_type;
use super::prelude::*;
use super::scaling::Multiplier;
use super::steps::bits;
use crate::edit::RoundingMode::Double;

pub(in crate::front::tflite) fn relu(graph: &mut Graph<'_>) -> Result<ValueId> {
    clamp(graph, [0.0, f32::INFINITY])
}

pub(in crate::front::tflite) fn relu6(graph: &mut Graph<'_>) -> Result<ValueId> {
    clamp(graph, [0.0, 6.0])
}

pub(in crate::front::tflite) fn relu_0_to_1(graph: &mut Graph<'_>) -> Result<ValueId> {
    clamp(graph, [0.0, 1.0])
}

pub(in crate::front::tflite) fn relu_n1_to_1(graph: &mut Graph<'_>) -> Result<ValueId> {
    clamp(graph, [-1.0, 1.0])
}

fn operand_and_result(graph: &mut Graph<'_>) -> Result<(Operand, Encoding)> {
    let (input, result) = (graph.operand(0)?, graph.result()?);
    same_type(&input, &result)?;
    Ok((input, result))
}

fn clamp(graph: &mut Graph<'_>, range: [f32; 2]) -> Result<ValueId> {
    let (input, result) = operand_and_result(graph)?;
    if input.encoding == result {
        return Ok(graph.limit(input.value, range, result));
    }
    let multiplier = Multiplier::between(&[input.scale], result.scale)?;
    graph.pointwise(&input, |graph, input| {
        let scaled = graph.requantize(input, multiplier, result);
        Ok(graph.limit(scaled, range, result))
    })
}

pub(in crate::front::tflite) fn abs(graph: &mut Graph<'_>) -> Result<ValueId> {
    let (input, result) = operand_and_result(graph)?;
    if !input.is_narrow() {
        return Ok(graph.abs(input.value));
    }
    let multiplier = match input.scale == result.scale {
        true => Multiplier::ONE,
        false => Multiplier::between(&[input.scale], result.scale)?,
    };
    graph.pointwise(&input, |graph, input| {
        let centered = graph.centered(input);
        let magnitude = graph.abs(centered);
        Ok(graph.scale(magnitude, multiplier, result))
    })
}

pub(in crate::front::tflite) fn neg(graph: &mut Graph<'_>) -> Result<ValueId> {
    let (input, result) = operand_and_result(graph)?;
    if !input.is_narrow() {
        return Ok(graph.negate(input.value, [0, 0]));
    }
    // The kernel negates the integer, whatever its zero point, and wraps.
    graph.pointwise(&input, |graph, input| {
        let wide = graph.widened(input.value);
        let negated = graph.taken_from(wide, 0);
        Ok(graph.cast(negated, result.dtype))
    })
}

pub(in crate::front::tflite) fn leaky_relu(graph: &mut Graph<'_>) -> Result<ValueId> {
    let alpha = required(graph.operator().builtin_options_as_leaky_relu_options())?.alpha();
    let (input, result) = operand_and_result(graph)?;
    if input.dtype == F32 {
        let alpha = graph.scalar_like(input.value, bits(alpha));
        return Ok(leak_floats(graph, input.value, alpha));
    }
    let above = Multiplier::between(&[input.scale], result.scale)?;
    let below = Multiplier::between(&[input.scale, alpha.abs()], result.scale)?;
    graph.pointwise(&input, |graph, input| {
        let [negative, positive] = halves(graph, input);
        let [positive, negative] = [(positive, above), (negative, below)]
            .map(|(half, by)| graph.requantize(&half, by, Encoding::plain(I32)));
        let sum =
            if alpha < 0.0 { graph.sub(positive, negative) } else { graph.add(positive, negative) };
        Ok(graph.scale(sum, Multiplier::ONE, result))
    })
}

fn leak_floats(graph: &mut Graph<'_>, input: ValueId, alpha: ValueId) -> ValueId {
    let zero = graph.scalar_like(input, 0);
    let is_positive = graph.greater_equal(input, zero);
    let leaked = graph.mul(input, alpha, 0);
    graph.select(is_positive, input, leaked)
}

/// `input` with zero in place of what is positive, and with zero in place of what is negative.
fn halves(graph: &mut Graph<'_>, input: &Operand) -> [Operand; 2] {
    let (least, most) = input.bounds();
    [(least, input.zero_point), (input.zero_point, most)].map(|(least, most)| Operand {
        value: graph.between(input.value, least, most),
        ..input.clone()
    })
}

/// No tensor on the way is wider than the result.
pub(in crate::front::tflite) fn prelu(graph: &mut Graph<'_>) -> Result<ValueId> {
    let ((input, result), alpha) = (operand_and_result(graph)?, graph.operand(1)?);
    let [input, alpha] = graph.aligned([input, alpha])?;
    ensure!(alpha.dtype == if input.dtype == F32 { F32 } else { I8 }, "alpha's type does not suit");
    if input.dtype == F32 {
        return Ok(leak_floats(graph, input.value, alpha.value));
    }
    let above = Multiplier::between(&[input.scale], result.scale)?;
    let below = Multiplier::between(&[input.scale, alpha.scale], result.scale)?;

    // Where no slope is above 1, the right line of the two is always the higher.
    let steepest = graph.known(alpha.value).and_then(|alpha| alpha.ints().max());
    let steepest = steepest.map(|level| level - alpha.zero_point);
    let (least, most) = input.bounds();
    let is_shallow = |slope: i64| {
        (least - input.zero_point..=most - input.zero_point).all(|level| {
            (above.apply(level, Double) - below.apply(level * slope, Double)).signum() * level >= 0
        })
    };
    if steepest.is_some_and(is_shallow) {
        let lines = [
            graph.requantize(&input, above, result),
            graph.scaled_product(&input, &alpha, below, result),
        ];
        return Ok(graph.choose(lines, Graph::maximum));
    }
    let [negative, positive] = halves(graph, &input);
    let parts = [
        graph.requantize(&positive, above, result),
        graph.scaled_product(&negative, &alpha, below, result),
    ];
    let [positive, negative] =
        parts.map(|value| graph.centered(&Operand { value, encoding: result, ..input.clone() }));
    let sum = graph.add(positive, negative);
    Ok(graph.scale(sum, Multiplier::ONE, result))
}

pub(in crate::front::tflite) fn hard_swish(graph: &mut Graph<'_>) -> Result<ValueId> {
    let (input, result) = operand_and_result(graph)?;
    if input.dtype == F32 {
        let moved = graph.plus(input.value, bits(3.0));
        let gate = graph.clamp(moved, 0, bits(6.0));
        let product = graph.mul(input.value, gate, 0);
        return Ok(graph.times(product, bits(1.0 / 6.0)));
    }
    // The kernel works in int16, on the input times 128. The gate goes from -1 at -3 to 1 at 3.
    let fine_scale = input.scale / 128.0;
    let to_result = Multiplier::of(fine_scale / result.scale)?.reduced();
    let to_gate = Multiplier::of(fine_scale / (3.0 / 32768.0))?.reduced();
    ensure!(to_result.shift >= 15, "the result's scale is too fine");
    let int16 = |wide: i64| wide.clamp(-32768, 32767);
    let high_half = |left: i64, right: i64| (left * right + (1 << 14)) >> 15;
    let halve = |value: i64, times: i64| Multiplier::halving(times).apply(value, Double);
    let entry = |level: i64| {
        let fine = (level - input.zero_point) * 128;
        let gate = match 15 - to_gate.shift {
            up @ 1.. => int16(2 * high_half(int16(fine << (up - 1)), to_gate.mantissa)),
            down => halve(high_half(fine, to_gate.mantissa), -down),
        };
        let gated = ((gate + 32768) >> 1) * high_half(fine, to_result.mantissa) / 32768;
        (halve(gated, to_result.shift - 15) + result.zero_point).clamp(-128, 127)
    };
    Ok(graph.table(input.value, (-128..128).map(entry)))
}
