//! POW. TOSA's is defined only for a base above zero.

use super::prelude::*;
use super::steps::bits;

pub(in crate::front::tflite) fn pow(graph: &mut Graph<'_>) -> Result<ValueId> {
    let [base, exponent] = graph.pair()?.map(|operand| operand.value);
    let only = graph.known(exponent).filter(|it| it.element_count() == Some(1));
    let only = only.and_then(|it| it.int(0)).map(|float| f32::from_bits(float as u32));
    let result = match only {
        Some(2.0) => graph.mul(base, base, 0),
        _ => of_any_base(graph, base, exponent),
    };
    if let Some(exponent) = only {
        graph.tabulate(base, result, |base| libm::pow(base.into(), exponent.into()) as f32);
    }
    Ok(result)
}

/// As C's `pow`.
fn of_any_base(graph: &mut Graph<'_>, base: ValueId, exponent: ValueId) -> ValueId {
    let [zero, one, minus_one, infinity, nan] =
        [0.0, 1.0, -1.0, f32::INFINITY, f32::NAN].map(|float| graph.scalar_like(base, bits(float)));
    let is_whole = |graph: &mut Graph<'_>, value: ValueId| {
        let whole = graph.floor(value);
        graph.equal(whole, value)
    };
    let half = graph.times(exponent, bits(0.5));
    let [is_integer, is_even] = [exponent, half].map(|value| is_whole(graph, value));
    let sign = graph.select(is_even, one, minus_one);
    let sign = graph.select(is_integer, sign, nan);
    let [shrinks, grows] = [graph.greater(exponent, zero), graph.greater(zero, exponent)];
    let of_zero = graph.select(grows, infinity, one);
    let of_zero = graph.select(shrinks, zero, of_zero);

    let [is_zero, is_negative] = [graph.equal(base, zero), graph.greater(zero, base)];
    let magnitude = graph.abs(base);
    let magnitude = graph.select(is_zero, one, magnitude);
    let power = graph.pow(magnitude, exponent);
    let sign = graph.select(is_negative, sign, one);
    let power = graph.mul(power, sign, 0);
    graph.select(is_zero, of_zero, power)
}
