//! ADD, SUB, ADD_N and SQUARED_DIFFERENCE.
//!
//! The kernel shifts both operands left, scales them to a common unit, adds, and scales the sum.
//! Vela makes one operation of that only if each operand has a single RESCALE, which rounds a
//! little differently than a shift and a RESCALE. So the short spelling is tried on all values
//! first, and taken if it gives the same results.

use super::layout::same_type;
use super::prelude::*;
use super::scaling::Multiplier;
use crate::edit::RoundingMode::{self, Double, Single};

/// The largest factor that Vela applies to both operands.
const COMMON_SHIFT: i64 = 14;

pub(in crate::front::tflite) fn add(graph: &mut Graph<'_>) -> Result<ValueId> {
    let options = graph.operator().builtin_options_as_add_options();
    let sum = combine(graph, 1, options.is_some_and(|options| options.pot_scale_int16()))?;
    graph.activate(sum, options.map_or(Activation::NONE, |of| of.fused_activation_function()))
}

pub(in crate::front::tflite) fn sub(graph: &mut Graph<'_>) -> Result<ValueId> {
    let options = graph.operator().builtin_options_as_sub_options();
    let sum = combine(graph, -1, options.is_some_and(|options| options.pot_scale_int16()))?;
    graph.activate(sum, options.map_or(Activation::NONE, |of| of.fused_activation_function()))
}

pub(in crate::front::tflite) fn add_n(graph: &mut Graph<'_>) -> Result<ValueId> {
    let first = graph.operand(0)?;
    graph.operands()?[1..].iter().try_fold(first.value, |sum, next| {
        same_type(&first, next)?;
        ensure!(first.dims == next.dims, "the operands have different shapes");
        Ok(graph.add(sum, next.value))
    })
}

pub(in crate::front::tflite) fn squared_difference(graph: &mut Graph<'_>) -> Result<ValueId> {
    let (operands, result) = (graph.pair()?, graph.result()?);
    if !operands[0].is_narrow() {
        let difference = graph.sub(operands[0].value, operands[1].value);
        return Ok(graph.mul(difference, difference, 0));
    }
    same_type(&operands[0], &result)?;
    let headroom = if result.dtype == I8 { 7 } else { 0 };
    let (unit, to_unit) = common_unit(&operands)?;
    let [left, right] = [0, 1].map(|side| in_unit(graph, &operands[side], headroom, to_unit[side]));
    let difference = graph.sub(left, right);
    let square = graph.mul(difference, difference, 0);
    let ratio = unit * unit / f64::from((1 << (2 * headroom)) as f32 * result.scale);
    Ok(graph.scale(square, Multiplier::of(ratio)?, result))
}

/// How each operand and their sum are scaled.
#[derive(Clone, Copy)]
struct Scaling {
    operands: [Multiplier; 2],
    sum: Multiplier,
    rounding: RoundingMode,
}

/// The first operand plus `sign` times the second.
fn combine(graph: &mut Graph<'_>, sign: i64, may_shift: bool) -> Result<ValueId> {
    let (operands, result) = (graph.pair()?, graph.result()?);
    let join = |graph: &mut Graph<'_>, [left, right]: [ValueId; 2]| {
        if sign > 0 { graph.add(left, right) } else { graph.sub(left, right) }
    };
    if !operands[0].is_narrow() {
        return Ok(join(graph, operands.map(|operand| operand.value)));
    }
    same_type(&operands[0], &result)?;
    if let (true, I16, Some(shifts)) = (may_shift, result.dtype, shifts(&operands, result)) {
        let terms = [0, 1]
            .map(|side| graph.requantize(&operands[side], shifts[side], Encoding::plain(I32)));
        let sum = join(graph, terms);
        return Ok(graph.saturated(sum, I16));
    }

    let headroom = if result.dtype == I8 { 20 } else { 15 };
    let (unit, to_unit) = common_unit(&operands)?;
    let from_unit = Multiplier::of(unit / f64::from((1 << headroom) as f32 * result.scale))?;
    let kernel = Scaling { operands: to_unit, sum: from_unit, rounding: Double };
    graph.spend(1 << 12)?;
    let is_exact = |short: &Scaling| agrees(short, &kernel, headroom, &operands, sign, result);
    let short = short_spellings(kernel, headroom).find(is_exact);
    let terms = [0, 1].map(|side| match short {
        Some(Scaling { operands: by, .. }) => {
            let from = (operands[side].value, operands[side].zero_point);
            graph.scale_with(Single, from, &[by[side]], Encoding::plain(I32))
        }
        None => in_unit(graph, &operands[side], headroom, to_unit[side]),
    });
    let sum = join(graph, terms);
    let Scaling { sum: by, rounding, .. } = short.unwrap_or(kernel);
    Ok(graph.scale_with(rounding, (sum, 0), &[by], result))
}

/// Twice the larger scale, and what takes each operand there.
fn common_unit(operands: &[Operand; 2]) -> Result<(f64, [Multiplier; 2])> {
    let unit = f64::from(2.0 * operands[0].scale.max(operands[1].scale));
    let [left, right] = [0, 1].map(|side| Multiplier::of(f64::from(operands[side].scale) / unit));
    Ok((unit, [left?, right?]))
}

/// An operand shifted left by `headroom` and then scaled, as the kernel does it.
pub(super) fn in_unit(
    graph: &mut Graph<'_>,
    operand: &Operand,
    headroom: i64,
    by: Multiplier,
) -> ValueId {
    let (at_once, wide) = (by.doubled(headroom), Encoding::plain(I32));
    if by.mantissa == 1 << 30 && (i64::from(operand.dtype.bits())..=30).contains(&at_once.shift) {
        return graph.requantize(operand, at_once, wide);
    }
    let centered = graph.centered(operand);
    let shifted = graph.times(centered, 1 << headroom);
    graph.scale(shifted, by, wide)
}

/// The old int16 kernel only shifts, if all three scales are powers of two.
fn shifts(operands: &[Operand; 2], result: Encoding) -> Option<[Multiplier; 2]> {
    let exponent = |scale: f32| {
        let log = libm::log2f(scale);
        ((log - log.round()).abs() < 1e-3).then_some(log.round() as i64)
    };
    let shift = |operand: &Operand| match exponent(result.scale)? - exponent(operand.scale)? {
        0 => Some(Multiplier::ONE),
        places @ 1..=31 => Some(Multiplier::halving(places)),
        _ => None,
    };
    Some([shift(&operands[0])?, shift(&operands[1])?])
}

/// The scalings that Vela fuses, nearest to the kernel's first.
fn short_spellings(kernel: Scaling, headroom: i64) -> impl Iterator<Item = Scaling> {
    let mut operands = kernel.operands.map(|by| by.doubled(headroom));
    let mut sum = kernel.sum;
    if operands[0] == operands[1] {
        operands = [Multiplier::ONE.doubled(COMMON_SHIFT); 2];
        sum = sum.doubled(headroom - 1 - COMMON_SHIFT);
    }
    let nudged = move |nudge: i64| Multiplier { mantissa: sum.mantissa + nudge, ..sum };
    let sums = [(0, Double), (0, Single), (1, Single), (-1, Single)].into_iter();
    sums.map(move |(nudge, rounding)| Scaling { operands, sum: nudged(nudge), rounding }).filter(
        |short| short.sum.shift > 1 && i32::try_from(short.sum.mantissa).is_ok_and(|m| m >= 0),
    )
}

/// Whether `short`, whose operands round once, gives the kernel's result for all operands.
fn agrees(
    short: &Scaling,
    kernel: &Scaling,
    headroom: i64,
    operands: &[Operand; 2],
    sign: i64,
    result: Encoding,
) -> bool {
    let (least, most) = result.bounds();
    let terms = |side: usize| {
        (least..=most).map(move |level| level - operands[side].zero_point).map(move |level| {
            let ours = short.operands[side].apply(level, Single);
            (ours, kernel.operands[side].apply(level << headroom, Double))
        })
    };
    let same_sum = short.sum == kernel.sum && short.rounding == Double;
    if same_sum && terms(0).chain(terms(1)).all(|(ours, theirs)| ours == theirs) {
        return true;
    }
    let finish = |scaling: &Scaling, sum: i64| {
        (scaling.sum.apply(sum, scaling.rounding) + result.zero_point).clamp(least, most)
    };
    let right: Vec<_> = terms(1).take(256).collect();
    result.dtype == I8
        && terms(0).all(|left| {
            right.iter().all(|right| {
                finish(short, left.0 + sign * right.0) == finish(kernel, left.1 + sign * right.1)
            })
        })
}
