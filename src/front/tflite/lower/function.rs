//! Functions of one real number. The quantized kernels look them up in tables, as we do.
//!
//! Entries come from `libm`, so that they are the same on every host. `exp` and `log` go through
//! doubles, to be as well rounded as those of the C library that LiteRT calls.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};
use std::ops::{Add, Div, Mul, Sub};

use super::layout::same_type;
use super::prelude::*;
use super::scaling::Multiplier;
use super::sigmoid16;
use super::steps::bits;

const SQRT_2_OVER_PI: f32 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
const GELU_CUBE: f32 = 0.044715;

fn exponential(real: f32) -> f32 {
    libm::exp(real.into()) as f32
}

/// Lowers `function`, which `of_floats` spells in TOSA.
fn apply<'a>(
    graph: &mut Graph<'a>,
    function: impl Fn(f32) -> f32,
    of_floats: impl FnOnce(&mut Graph<'a>, ValueId) -> ValueId,
) -> Result<ValueId> {
    let (input, result) = (graph.operand(0)?, graph.result()?);
    same_type(&input, &result)?;
    if input.dtype == F32 {
        let value = of_floats(graph, input.value);
        if let Some((source, floats)) = graph.scope.tabulated.get(&input.value) {
            let mapped = (*source, floats.iter().copied().map(function).collect());
            graph.scope.tabulated.insert(value, mapped);
        }
        return Ok(value);
    }
    ensure!(input.scale > 0.0 && result.scale > 0.0, "a tensor has no scale");
    if input.dtype == I16 {
        graph.vela_computes_otherwise = true;
        let ends =
            |of: Encoding| [-32768, 32767].map(|end| of.scale * (end - of.zero_point) as f32);
        let entries = int16_entries(ends(input.encoding), ends(result), function);
        return Ok(graph.interpolate(input.value, entries));
    }
    let entry = |level: i64| {
        let real = function(input.scale * (level - input.zero_point) as f32);
        ((real * (1.0 / result.scale)).round() as i64)
            .saturating_add(result.zero_point)
            .clamp(-128, 127)
    };
    Ok(graph.table(input.value, (-128..128).map(entry)))
}

/// LiteRT's `LUTPopulate` for int16, in floats or doubles. Each entry is moved by half of the error
/// that interpolation would make midway to the next.
pub(super) fn int16_entries<T>(from: [T; 2], to: [T; 2], function: impl Fn(T) -> T) -> Vec<i64>
where
    T: Copy
        + From<i16>
        + Into<f64>
        + Add<Output = T>
        + Sub<Output = T>
        + Mul<Output = T>
        + Div<Output = T>,
{
    let step = (from[1] - from[0]) / T::from(512);
    let gain = T::from(256) * T::from(256) / (to[1] - to[0]);
    let level = |input: T| function(input) * gain;
    let round = |real: T| real.into().round();
    let entry = |index: i16| {
        let start = from[0] + T::from(index) * step;
        let here = round(level(start));
        // In the kernel's precision, as far as an entry can tell.
        let next = level(from[0] + T::from(index + 1) * step) + T::from(here as i16);
        let interpolated =
            round(next / T::from(2)) + ((here - f64::from(here as i16)) / 2.0).round();
        here - ((interpolated - round(level(start + step / T::from(2)))) / 2.0).round()
    };
    let entries = (0..512).map(entry).chain([round(level(from[1]))]);
    entries.map(|entry| i64::from(entry as i16)).collect()
}

pub(in crate::front::tflite) fn logistic(graph: &mut Graph<'_>) -> Result<ValueId> {
    if graph.operand(0)?.dtype == I16 {
        return sigmoid16::logistic(graph);
    }
    apply(graph, |real| 1.0 / (1.0 + exponential(-real)), Graph::sigmoid)
}

pub(in crate::front::tflite) fn tanh(graph: &mut Graph<'_>) -> Result<ValueId> {
    if graph.operand(0)?.dtype == I16 {
        return sigmoid16::tanh(graph);
    }
    apply(graph, libm::tanhf, Graph::tanh)
}

pub(in crate::front::tflite) fn exp(graph: &mut Graph<'_>) -> Result<ValueId> {
    apply(graph, exponential, Graph::exp)
}

pub(in crate::front::tflite) fn log(graph: &mut Graph<'_>) -> Result<ValueId> {
    let result = graph.result()?;
    let least = (result.bounds().0 - result.zero_point) as f32 * result.scale;
    let is_cut = |real: f32| real <= 0.0 && result.is_narrow();
    apply(
        graph,
        |real| if is_cut(real) { least } else { libm::log(real.into()) as f32 },
        Graph::log,
    )
}

pub(in crate::front::tflite) fn sin(graph: &mut Graph<'_>) -> Result<ValueId> {
    apply(graph, libm::sinf, Graph::sin)
}

pub(in crate::front::tflite) fn cos(graph: &mut Graph<'_>) -> Result<ValueId> {
    apply(graph, libm::cosf, Graph::cos)
}

pub(in crate::front::tflite) fn floor(graph: &mut Graph<'_>) -> Result<ValueId> {
    apply(graph, f32::floor, Graph::floor)
}

pub(in crate::front::tflite) fn ceil(graph: &mut Graph<'_>) -> Result<ValueId> {
    apply(graph, f32::ceil, Graph::ceil)
}

pub(in crate::front::tflite) fn round(graph: &mut Graph<'_>) -> Result<ValueId> {
    apply(graph, f32::round_ties_even, |graph, input| {
        // A CAST rounds to even. Floats too large for it are whole already.
        let integer = graph.cast(input, I32);
        let rounded = graph.cast(integer, F32);
        let (magnitude, whole) = (graph.abs(input), graph.scalar_like(input, bits(16_777_216.0)));
        let may_have_fraction = graph.greater(whole, magnitude);
        graph.select(may_have_fraction, rounded, input)
    })
}

pub(in crate::front::tflite) fn elu(graph: &mut Graph<'_>) -> Result<ValueId> {
    let function = |real: f32| if real < 0.0 { libm::expm1f(real) } else { real };
    apply(graph, function, |graph, input| {
        let [negative, positive] = [graph.at_most(input, 0), graph.at_least(input, 0)];
        let curve = graph.exp(negative);
        let curve = graph.plus(curve, bits(-1.0));
        graph.add(curve, positive)
    })
}

pub(in crate::front::tflite) fn gelu(graph: &mut Graph<'_>) -> Result<ValueId> {
    let options = graph.operator().builtin_options_as_gelu_options();
    let approximate = options.is_some_and(|options| options.approximate());
    let function = |x: f32| match approximate {
        true => 0.5 * x * (1.0 + libm::tanhf(SQRT_2_OVER_PI * (x + GELU_CUBE * x * x * x))),
        false => 0.5 * x * libm::erfcf(x * -FRAC_1_SQRT_2),
    };
    apply(graph, function, |graph, input| {
        let curve = if approximate {
            let square = graph.mul(input, input, 0);
            let factor = graph.times(square, bits(GELU_CUBE * SQRT_2_OVER_PI));
            let factor = graph.plus(factor, bits(SQRT_2_OVER_PI));
            let argument = graph.mul(input, factor, 0);
            graph.tanh(argument)
        } else {
            let argument = graph.times(input, bits(FRAC_1_SQRT_2));
            graph.erf(argument)
        };
        let gate = graph.plus(curve, bits(1.0));
        let half = graph.times(input, bits(0.5));
        graph.mul(half, gate, 0)
    })
}

/// Below zero, where the kernel stops, this gives zero.
pub(in crate::front::tflite) fn sqrt(graph: &mut Graph<'_>) -> Result<ValueId> {
    let (input, result) = (graph.operand(0)?, graph.result()?);
    if input.dtype == I8 {
        // Unlike the others, this kernel truncates.
        let entry = |level: i64| {
            let root = (input.scale * (level - input.zero_point) as f32).sqrt();
            ((root / result.scale) as i64).saturating_add(result.zero_point).clamp(-128, 127)
        };
        return Ok(graph.table(input.value, (-128..128).map(entry)));
    }
    apply(graph, f32::sqrt, |graph, input| {
        let half = graph.scalar_like(input, bits(0.5));
        graph.pow(input, half)
    })
}

/// Below zero, where the quantized kernels stop, this gives the largest value.
pub(in crate::front::tflite) fn rsqrt(graph: &mut Graph<'_>) -> Result<ValueId> {
    let (input, result) = (graph.operand(0)?, graph.result()?);
    if input.dtype != I8 {
        let is_cut = |real: f32| real <= 0.0 && result.is_narrow();
        let function = |real| if is_cut(real) { 32767.0 * result.scale } else { 1.0 / real.sqrt() };
        return apply(graph, function, Graph::rsqrt);
    }
    const FRACTION_BITS: i64 = 20;
    let multiplier = Multiplier::of(1.0 / f64::from(input.scale.sqrt() * result.scale))?;
    let roots = graph.evaluate((I32, &[255]), 1..256, |graph, levels| {
        let (root, shift) = graph.inverse_root(levels);
        let one = graph.scalar_like(levels, 1);
        Ok(graph.scale_by_root(one, root, shift, FRACTION_BITS))
    })?;
    let entry = |level: i64| match usize::try_from(level - input.zero_point - 1) {
        Ok(index) => {
            let scaled = multiplier
                .doubled(-FRACTION_BITS)
                .apply(roots[index], crate::edit::RoundingMode::Double);
            (scaled + result.zero_point).clamp(-128, 127)
        }
        Err(_) => 127,
    };
    Ok(graph.table(input.value, (-128..128).map(entry)))
}
