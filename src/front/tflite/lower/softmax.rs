//! SOFTMAX and LOG_SOFTMAX, along the last axis.
//!
//! An 8-bit input lies a *distance* of 0 to 255 below the largest of its row. The kernel's
//! exponential of each distance has 31 bits, so it is looked up in parts.

use std::convert::identity;

use super::function::int16_entries;
use super::layout::{product, same_type};
use super::prelude::*;
use super::scaling::{Multiplier, prescribed};
use super::steps::bits;
use crate::edit::Convolution;
use crate::edit::RoundingMode::Single;

/// The exponent is in Q5, and the sum of the exponentials in Q12.
const EXPONENT_BITS: i64 = 5;
const SUM_BITS: i64 = 12;
/// For so few elements, loading two int16 tables takes the NPU longer than using four of int8.
const FEW: i32 = 512;

/// The operand as rows, in at most the four axes that the NPU has.
fn rows(graph: &mut Graph<'_>) -> Result<(Operand, ValueId)> {
    let input = graph.operand(0)?;
    let Some((&depth, leading)) = input.dims.split_last() else {
        return Err(malformed("the input is a scalar"));
    };
    let (outer, width) = leading.split_at(leading.len().saturating_sub(1));
    let rows = graph.shaped(input.value, &[1, product(outer), product(width), depth]);
    Ok((input, rows))
}

pub(in crate::front::tflite) fn softmax(graph: &mut Graph<'_>) -> Result<ValueId> {
    let beta = required(graph.operator().builtin_options_as_softmax_options())?.beta();
    let ((input, rows), result) = (rows(graph)?, graph.result()?);
    let shares = match (input.dtype, result.dtype) {
        (F32, _) => {
            let below = below_largest(graph, rows);
            let scaled = if beta == 1.0 { below } else { graph.times(below, bits(beta)) };
            let powers = graph.exp(scaled);
            let sum = graph.reduce_sum(powers, 3);
            let factor = graph.reciprocal(sum);
            graph.mul(powers, factor, 0)
        }
        (I16, _) => {
            prescribed(result, 1.0 / 32768.0, 0)?;
            int16_softmax(graph, rows, f64::from(input.scale) * f64::from(beta))?
        }
        (_, I8 | I16) => {
            // The kernel of uint8 takes it for granted.
            if !result.is_unsigned() {
                prescribed(result, 0.5f32.powi(result.dtype.bits() as i32), result.bounds().0)?;
            }
            let powers = Powers::of(graph, f64::from(beta) * f64::from(input.scale))?;
            if input.dims.last() == Some(&2) && result.dtype == I8 {
                of_two_classes(graph, rows, &powers)?
            } else {
                int8_softmax(graph, rows, &powers, result.dtype)
            }
        }
        _ => return Err(unsupported(format!("a result of type {:?}", result.stored))),
    };
    Ok(graph.shaped(shares, &input.dims))
}

/// Each element less the largest of its row, as an int32 or a float.
fn below_largest(graph: &mut Graph<'_>, rows: ValueId) -> ValueId {
    let largest = graph.reduce_max(rows, 3);
    let [rows, largest] = [rows, largest].map(|value| graph.widened(value));
    graph.sub(rows, largest)
}

/// The exponential of each distance.
struct Powers {
    /// From a distance to an exponent.
    multiplier: Multiplier,
    /// Past this distance, the kernel takes the exponential for zero.
    radius: i64,
    by_distance: Vec<i64>,
}

impl Powers {
    fn of(graph: &mut Graph<'_>, scale: f64) -> Result<Self> {
        let real = (scale * f64::from(1 << (31 - EXPONENT_BITS))).min(i32::MAX.into());
        let multiplier = Multiplier::of(real / 16.0)?.doubled(4);
        let radius = (31 << (31 - EXPONENT_BITS)) >> (31 - multiplier.shift).max(0);
        let exponent = |distance: i64| -multiplier.apply(-distance.min(radius), Single);
        let exponents = (0..256).map(|distance| exponent(distance).max(1));
        let mut by_distance = graph.evaluate((I32, &[256]), exponents, |graph, exponents| {
            Ok(graph.decay(exponents, EXPONENT_BITS))
        })?;
        by_distance[0] = i32::MAX.into();
        by_distance.iter_mut().skip(radius as usize + 1).for_each(|power| *power = 0);
        Ok(Self { multiplier, radius, by_distance })
    }

    /// The exponentials of distances that are given as `below`, from -255 to 0.
    fn look_up(&self, graph: &mut Graph<'_>, below: ValueId) -> ValueId {
        let level = graph.scale(
            below,
            Multiplier::ONE,
            Encoding { zero_point: 127, ..Encoding::plain(I8) },
        );
        let is_small = product(&graph.dims(level)) <= FEW;
        let mut half = |part: fn(i64) -> i64, worth: i64| {
            let entries: Vec<i64> = self.by_distance.iter().rev().copied().map(part).collect();
            let look_up = if is_small { by_bytes } else { by_interpolation };
            let half = look_up(graph, level, &entries);
            graph.times(half, worth)
        };
        // The high half reaches 2^15, so it is stored negated, and added in two goes.
        let high = half(|power| -((power + 0x8000) >> 16), -1 << 15);
        let minus_low = half(|power| i64::from(power as i16), -1);
        let rest = graph.sub(high, minus_low);
        graph.add(high, rest)
    }
}

/// Looks up an int8 in 256 entries of int16. The scales are those at which Vela fuses an ADD.
fn by_bytes(graph: &mut Graph<'_>, level: ValueId, entries: &[i64]) -> ValueId {
    let high = graph.table(level, entries.iter().map(|entry| entry >> 8));
    let low = graph.table(level, entries.iter().map(|entry| (entry & 0xff) - 128));
    let [high, low] = [((high, 0), 19), ((low, -128), 11)].map(|(byte, places)| {
        graph.scale_with(Single, byte, &[Multiplier::ONE.doubled(places)], Encoding::plain(I32))
    });
    let sum = graph.add(high, low);
    graph.scale_with(Single, (sum, 0), &[Multiplier::ONE.doubled(-11)], Encoding::plain(I16))
}

/// The same with one table. The entries between those that are used keep each slope an int16.
fn by_interpolation(graph: &mut Graph<'_>, level: ValueId, entries: &[i64]) -> ValueId {
    let index = graph.scale(level, Multiplier::ONE.doubled(8), Encoding::plain(I16));
    let at = |place: usize| entries[place.min(255)];
    let spread = (0..=512).map(|place: usize| (at(place / 2) + at(place.div_ceil(2))) >> 1);
    graph.interpolate(index, spread.collect())
}

/// The sum in Q12 of each row, as a vector: the NPU is slow on a tensor of one channel.
struct Sums {
    vector: ValueId,
    /// The shape that broadcasts along the rows.
    column: Vec<i32>,
    /// For rows so long that the kernel's sum can overflow: how often each was halved instead.
    halvings: Option<ValueId>,
}

impl Sums {
    fn of(graph: &mut Graph<'_>, powers: ValueId) -> Self {
        let (terms, mut column) = (graph.shift_rounded(powers, SUM_BITS), graph.dims(powers));
        let depth = column.last_mut().map_or(1, |depth| std::mem::replace(depth, 1));
        let dims = [1, 1, 1, product(&column)];
        let places = i64::from(depth.max(1).ilog2()) + 1 - SUM_BITS;
        if places <= 0 {
            let sums = graph.reduce_sum(terms, 3);
            return Self { vector: graph.shaped(sums, &dims), column, halvings: None };
        }
        let [high, low] = graph.split_sum(terms, 3, places).map(|part| graph.shaped(part, &dims));
        let excess = graph.plus(high, 1 - (1 << (31 - places)));
        let overflows = graph.between(excess, 0, 1);
        let (halvings, fits) = (graph.times(overflows, places), graph.taken_from(overflows, 1));
        let room = graph.taken_from(halvings, places);
        let (high, low) = (graph.logical_left_shift(high, room), graph.mul(low, fits, 0));
        Self { vector: graph.add(high, low), column, halvings: Some(halvings) }
    }
}

fn int8_softmax(graph: &mut Graph<'_>, rows: ValueId, powers: &Powers, to: DType) -> ValueId {
    let below = below_largest(graph, rows);
    let powers = powers.look_up(graph, below);
    let Sums { vector, column, halvings } = Sums::of(graph, powers);
    let (mut reciprocal, zeros) = graph.normalized_reciprocal(vector);
    let mut shift = graph.taken_from(zeros, SUM_BITS + 31 - i64::from(to.bits()));
    if let Some(halvings) = halvings {
        shift = graph.add(shift, halvings);
    }
    if graph.dims(rows).last() >= Some(&(2 << to.bits())) {
        // The kernel stops at a shift past 31, where every share rounds to zero.
        let excess = graph.plus(shift, -31);
        let excess = graph.at_least(excess, 0);
        reciprocal = graph.arithmetic_right_shift(reciprocal, excess, true);
        shift = graph.at_most(shift, 31);
    }
    let [reciprocal, shift] = [reciprocal, shift].map(|vector| graph.shaped(vector, &column));
    let shares = graph.mul(powers, reciprocal, 31);
    let shares = graph.arithmetic_right_shift(shares, shift, true);
    let to = Encoding::plain(to);
    graph.scale(shares, Multiplier::ONE, Encoding { zero_point: to.bounds().0, ..to })
}

/// With two classes, a share depends only on the lead over the other class: one table.
fn of_two_classes(graph: &mut Graph<'_>, rows: ValueId, powers: &Powers) -> Result<ValueId> {
    let pairs = (-128..128).flat_map(|other| [127, other]);
    let shares = graph.evaluate((I8, &[1, 1, 256, 2]), pairs, |graph, pairs| {
        Ok(int8_softmax(graph, pairs, powers, I8))
    })?;
    let share =
        |lead: i64| shares[2 * (255 - lead.abs().min(255)) as usize + usize::from(lead < 0)];
    let weights = graph.constant(I8, &[2, 1, 1, 2], [1, -1, -1, 1]);
    let bias = graph.constant(I32, &[2], [0, 0]);
    let leads = graph.conv2d(rows, weights, bias, Convolution::default());
    if (127..=255).all(|lead| share(lead) == share(127) && share(-lead) == share(-127)) {
        let leads = graph.saturated(leads, I8);
        return Ok(graph.table(leads, (-128..128).map(share)));
    }
    let index = graph.scale(leads, Multiplier::ONE.doubled(7), Encoding::plain(I16));
    let wide = graph.interpolate(index, (-256..=256).map(|lead| share(lead) << 8).collect());
    Ok(graph.scale(wide, Multiplier::ONE.doubled(-8), Encoding::plain(I8)))
}

/// The kernel interpolates in a table of `exp` from -10 to 0, and in one of `1 / (1 + x)`.
fn int16_softmax(graph: &mut Graph<'_>, rows: ValueId, scale: f64) -> Result<ValueId> {
    let ends = |range: f64, zero: i16| {
        [i16::MIN, i16::MAX].map(|end| range / 65535.0 * (f64::from(end) - f64::from(zero)))
    };
    let below = below_largest(graph, rows);
    let multiplier = Multiplier::of(scale / (10.0 / 65535.0))?;
    let index =
        graph.scale(below, multiplier, Encoding { zero_point: 32767, ..Encoding::plain(I16) });
    let powers = graph
        .interpolate(index, int16_entries(ends(10.0, i16::MAX), ends(2.0, 0), libm::exp, identity));
    let wide = graph.times(powers, 1);
    let sums = graph.reduce_sum(wide, 3);

    let zeros = graph.clz(sums);
    let headroom = graph.plus(zeros, -1);
    let normalized = graph.logical_left_shift(sums, headroom);
    let index = graph.shift_rounded(normalized, 14);
    let index = graph.plus(index, -3 << 15);
    let index = graph.saturated(index, I16);
    let entries = int16_entries(ends(1.0, i16::MIN), ends(2.0, 0), |x| 1.0 / (1.0 + x), identity);
    let reciprocal = graph.interpolate(index, entries);
    let (shares, shift) = (graph.mul(powers, reciprocal, 0), graph.taken_from(zeros, 31));
    let shares = graph.arithmetic_right_shift(shares, shift, true);
    Ok(graph.saturated(shares, I16))
}

pub(in crate::front::tflite) fn log_softmax(graph: &mut Graph<'_>) -> Result<ValueId> {
    let (input, rows) = rows(graph)?;
    same_type(&input, &graph.result()?)?;
    let below = below_largest(graph, rows);
    if input.dtype == F32 {
        let powers = graph.exp(below);
        let sum = graph.reduce_sum(powers, 3);
        let logarithm = graph.log(sum);
        let result = graph.sub(below, logarithm);
        return Ok(graph.shaped(result, &input.dims));
    }
    prescribed(graph.result()?, 1.0 / 16.0, 127)?;
    let table = Powers::of(graph, input.scale.into())?;
    let powers = table.look_up(graph, below);
    let Sums { vector, column, halvings } = Sums::of(graph, powers);
    let mut logarithm = graph.logarithm(vector);
    if let Some(halvings) = halvings {
        let each = std::f64::consts::LN_2 * f64::from(1 << (31 - EXPONENT_BITS));
        let more = graph.times(halvings, each.round() as i64);
        logarithm = graph.add(logarithm, more);
    }
    let logarithm = graph.shaped(logarithm, &column);

    // The result ends at -16, so a lower exponent has only to saturate it.
    let near = graph.at_least(below, -table.radius);
    let exponent = graph.times_fraction(near, table.multiplier.mantissa, table.multiplier.shift);
    let beyond = graph.sub(below, near);
    let beyond = graph.at_least(beyond, -1);
    let beyond = graph.times(beyond, 17 << (31 - EXPONENT_BITS));
    let exponent = graph.minimum(exponent, beyond);
    let exponent = graph.at_least(exponent, -17 << (31 - EXPONENT_BITS));
    // The difference is at most zero, so this rounds a half away from it.
    let difference = graph.sub(exponent, logarithm);
    let difference = graph.plus(difference, -1);
    let levels = graph.shift_rounded(difference, 31 - EXPONENT_BITS - 4);
    let result =
        graph.scale(levels, Multiplier::ONE, Encoding { zero_point: 127, ..Encoding::plain(I8) });
    Ok(graph.shaped(result, &input.dims))
}
