//! Functions of one real number. The quantized kernels look them up in tables, as we do.
//!
//! Entries come from `libm`, so that they are the same on every host. `exp` and `log` go through
//! doubles, to be as well rounded as those of the C library that LiteRT calls.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::layout::same_type;
use super::prelude::*;
use super::scaling::{Multiplier, prescribed};
use super::sigmoid16;
use super::steps::bits;

const SQRT_2_OVER_PI: f32 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
const GELU_CUBE: f32 = 0.044715;

fn exponential(real: f32) -> f32 {
    libm::exp(real.into()) as f32
}

/// Rounded at the same steps as in the C library, whose last bit shows in a table of int16.
fn hyperbolic_tangent(real: f32) -> f32 {
    let magnitude = match real.abs() {
        large @ 1.0.. => 1.0 - 2.0 / (libm::expm1f(2.0 * large) + 2.0),
        small => -libm::expm1f(-2.0 * small) / (libm::expm1f(-2.0 * small) + 2.0),
    };
    magnitude.copysign(real)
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
        graph.tabulate(input.value, value, function);
        return Ok(value);
    }
    ensure!(input.scale > 0.0 && result.scale > 0.0, "a tensor has no scale");
    if input.dtype == I16 {
        let ends = |of: Encoding| [-32768.0, 32767.0].map(|end| f64::from(of.scale * end));
        let (function, single) = (|real| function(real as f32).into(), |real| (real as f32).into());
        let entries = int16_entries(ends(input.encoding), ends(result), function, single);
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

/// LiteRT's `LUTPopulate` for int16, whose steps are each rounded to its `precision`. An entry is
/// moved by half of the error that interpolation would make midway to the next.
pub(super) fn int16_entries(
    from: [f64; 2],
    to: [f64; 2],
    function: impl Fn(f64) -> f64,
    precision: fn(f64) -> f64,
) -> Vec<i64> {
    let step = precision(from[1] - from[0]) / 512.0;
    let gain = precision(65536.0 / precision(to[1] - to[0]));
    let level = |input: f64| precision(function(precision(input)) * gain);
    let start = |index: i32| precision(from[0] + precision(f64::from(index) * step));
    let entry = |index: i32| {
        let here = level(start(index)).round();
        let interpolated = (precision(level(start(index + 1)) + here) / 2.0).round();
        here - (precision(interpolated - level(start(index) + step / 2.0).round()) / 2.0).round()
    };
    let entries = (0..512).map(entry).chain([level(from[1]).round()]);
    entries.map(|entry| i64::from(entry as i16)).collect()
}

pub(in crate::front::tflite) fn logistic(graph: &mut Graph<'_>) -> Result<ValueId> {
    if graph.operand(0)?.dtype == I16 {
        prescribed(graph.result()?, 1.0 / 32768.0, 0)?;
        return sigmoid16::logistic(graph);
    }
    apply(graph, |real| 1.0 / (1.0 + exponential(-real)), Graph::sigmoid)
}

pub(in crate::front::tflite) fn tanh(graph: &mut Graph<'_>) -> Result<ValueId> {
    if graph.operand(0)?.dtype == I16 {
        prescribed(graph.result()?, 1.0 / 32768.0, 0)?;
        return sigmoid16::tanh(graph);
    }
    apply(graph, hyperbolic_tangent, Graph::tanh)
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
        true => 0.5 * x * (1.0 + hyperbolic_tangent(SQRT_2_OVER_PI * (x + GELU_CUBE * x * x * x))),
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
