//! The rounding of FULLY_CONNECTED, the one kernel without an integer multiplier.
//!
//! It rounds the product of a sum and a double. So its result steps up at certain sums, the *edges*.
//! A RESCALE does the same if one of the nearest multipliers has the very same edges. That is nearly
//! always so for int8 and seldom for int16, which has 256 times as many. Otherwise an estimate picks
//! the nearest edge, that edge is computed exactly, and the sum is compared with it.

use std::ops::Range;

use itertools::Itertools;

use super::convolution::Layer;
use super::prelude::*;
use super::scaling::Multiplier;
use crate::edit::RoundingMode::Single;

/// The fraction of a spacing has so many bits: those of a MUL's factor, and some more.
const FINE_BITS: i64 = 31;
const COARSE_BITS: i64 = 14;
const FRACTION_BITS: i64 = FINE_BITS + COARSE_BITS;

/// How one channel is rounded.
#[derive(Clone, Copy, PartialEq)]
struct Staircase {
    ratio: f64,
    /// The levels that sums can give and that do not saturate, less the zero point.
    levels: (i64, i64),
    /// No sum is larger in magnitude.
    bound: i64,
}

impl Staircase {
    /// The least sum that gives more than `level`.
    fn edge(self, level: i64) -> i64 {
        let near = ((level as f64 + 0.5) / self.ratio).round() as i64;
        let is_above = |sum: &i64| (*sum as f64 * self.ratio).round() as i64 > level;
        (near - 1..=near).find(is_above).unwrap_or(near + 1)
    }

    /// Each level that a sum can pass, with its edge.
    fn edges(self) -> impl Iterator<Item = (i64, i64)> {
        let reach = (self.bound as f64 * self.ratio).round() as i64;
        let levels = self.levels.0.max(-reach)..self.levels.1.min(reach);
        levels.map(move |level| (level, self.edge(level)))
    }

    fn multiplier(self) -> Option<Multiplier> {
        let nearest = Multiplier::of(self.ratio).ok()?;
        let nudged = |nudge: i64| Multiplier {
            mantissa: (nearest.mantissa + nudge).clamp(0, i32::MAX.into()),
            ..nearest
        };
        let level = |near: Multiplier, sum: i64| near.apply(sum, Single);
        [0, 1, -1].map(nudged).into_iter().find(|&near| {
            let ends_agree = [-self.bound, self.bound].into_iter().all(|sum| {
                let [ours, theirs] = [level(near, sum), (sum as f64 * self.ratio).round() as i64];
                ours.clamp(self.levels.0, self.levels.1)
                    == theirs.clamp(self.levels.0, self.levels.1)
            });
            ends_agree
                && self.edges().all(|(below, edge)| {
                    level(near, edge - 1) <= below && level(near, edge) > below
                })
        })
    }

    /// Half the spacing of the edges, with [`FRACTION_BITS`], such that the edge of each level is
    /// `floor((2 * level + 1) * half) + 1`. It has as few bits as it can.
    fn half_spacing(self) -> Option<i128> {
        let (mut least, mut most) = (1, i128::from(self.bound + 1) << FRACTION_BITS);
        // The edge past the largest sum must stay past it.
        let next = (self.bound as f64 * self.ratio).round() as i64;
        if next < self.levels.1.max(-self.levels.0) {
            least = (i128::from(self.bound) << FRACTION_BITS) / i128::from(2 * next + 1) + 1;
        }
        let levels = (0, self.levels.1.max(-self.levels.0));
        // The edges below zero mirror these, provided that no product is whole.
        for (level, edge) in (Self { levels, ..self }).edges() {
            let (odd, edge) = (i128::from(2 * level + 1), i128::from(edge) << FRACTION_BITS);
            if least * odd <= edge - (1 << FRACTION_BITS) {
                least = (edge - (1 << FRACTION_BITS)) / odd + 1;
            }
            if most * odd >= edge {
                most = (edge - 1) / odd;
            }
        }
        let odd_multiple = |unit: i128| (((least + unit - 1) / unit) | 1) * unit;
        [1 << COARSE_BITS, 1].map(odd_multiple).into_iter().find(|&half| half <= most)
    }
}

pub(super) fn round_once(graph: &mut Graph<'_>, sum: ValueId, layer: &Layer) -> Result<ValueId> {
    graph.settle()?;
    let (result, depth) = (graph.result()?, layer.weights.dims[1]);
    let unknown_bias = i32::MAX as u64;
    let bound = largest_sum(graph, layer, 0..depth)
        + graph.largest_magnitude(layer.bias).unwrap_or(unknown_bias);
    let is_wide = graph.dtype(sum) == I48 && bound > i32::MAX as u64;
    let bound = if is_wide { bound as i64 } else { bound.min(i32::MAX as u64) as i64 };
    let levels = (result.bounds().0 - result.zero_point, result.bounds().1 - result.zero_point);
    let mut stairs =
        layer.ratios(result).map(|ratio| Staircase { ratio, levels, bound }).collect_vec();
    if stairs.iter().all_equal() {
        stairs.truncate(1);
    }
    stairs.iter().try_for_each(|stair| Multiplier::of(stair.ratio).map(drop))?;
    graph.spend(stairs.len() << result.dtype.bits() >> 4)?;

    if !is_wide
        && let Some(multipliers) =
            stairs.iter().map(|it| it.multiplier()).collect::<Option<Vec<_>>>()
    {
        let sum = graph.saturated(sum, I32);
        return Ok(graph.scale_with(Single, (sum, 0), &multipliers, result));
    }
    let halves: Option<Vec<_>> = stairs.iter().map(|stair| stair.half_spacing()).collect();
    // Doubles can round ties now up and now down, and then only a list gives the edges.
    if halves.is_none() && bound < 1 << 30 {
        let sums = Sums { high: graph.saturated(sum, I32), low: None };
        return look_up_edges(graph, sums, &stairs, result);
    }
    let halves = halves.filter(|_| bound < 1 << 36).ok_or_else(|| {
        unsupported("a scale or a depth at which the kernel's doubles round unevenly")
    })?;
    let sums = match bound < 1 << 30 {
        true => Sums { high: graph.saturated(sum, I32), low: None },
        false => Sums::in_parts(graph, sum, layer, is_wide)?,
    };
    compare_with_edges(graph, sums, &stairs, &halves, result)
}

/// The sums, or where those need more than 30 bits, `high * 2^LOW_BITS + low`.
#[derive(Clone, Copy)]
struct Sums {
    high: ValueId,
    low: Option<ValueId>,
}

const LOW_BITS: i64 = 8;

impl Sums {
    /// No TOSA operator gives the low bits of an int48, so one that `is_wide` is summed in pieces.
    fn in_parts(graph: &mut Graph<'_>, sum: ValueId, layer: &Layer, is_wide: bool) -> Result<Self> {
        if !is_wide {
            let sum = graph.saturated(sum, I32);
            let [high, low] = graph.split(sum, LOW_BITS);
            return Ok(Self { high, low: Some(low) });
        }
        let (channels, depth, dims) =
            (layer.weights.dims[0], layer.weights.dims[1], graph.dims(sum));
        let pieces = |length: i32| {
            (0..depth)
                .step_by(length as usize)
                .map(move |at| at..depth.min(at.saturating_add(length)))
        };
        let mut length = depth;
        while pieces(length).any(|piece| largest_sum(graph, layer, piece) > i32::MAX as u64) {
            length -= length / 2;
        }
        let bias =
            graph.known(layer.bias).map(|bias| bias.ints().collect_vec()).unwrap_or_default();
        let mut high =
            graph.constant(I32, &[1, 1, 1, channels], bias.iter().map(|it| it >> LOW_BITS));
        let mut low = graph.constant(
            I32,
            &[1, 1, 1, channels],
            bias.iter().map(|it| it & ((1 << LOW_BITS) - 1)),
        );
        let image = graph.shaped(layer.input.value, &[&dims[..3], &[depth]].concat());
        let no_bias = graph.filled(I48, &[channels], 0)?;
        for piece in pieces(length) {
            let [image, weights] = [(image, 3), (layer.weights.value, 1)]
                .map(|(whole, axis)| graph.part(whole, axis, piece.start, piece.len() as i32));
            let sum = graph.weigh(image, weights, no_bias, layer.zero_points());
            let sum = graph.saturated(sum, I32);
            let [more_high, more_low] = graph.split(sum, LOW_BITS);
            (high, low) = (graph.add(more_high, high), graph.add(more_low, low));
        }
        let [carry, low] = graph.split(low, LOW_BITS);
        Ok(Self { high: graph.add(high, carry), low: Some(low) })
    }
}

/// The level below the nearest edge. Midway between two edges, either will do.
fn level_below(
    graph: &mut Graph<'_>,
    sums: Sums,
    stairs: &[Staircase],
    result: Encoding,
) -> Result<ValueId> {
    let wide = Encoding::plain(I32);
    let quarters = |graph: &mut Graph<'_>, value: ValueId, worth: i64| -> Result<ValueId> {
        let by = stairs.iter().map(|stair| Multiplier::of(stair.ratio * (4 << worth) as f64));
        Ok(graph.scale_with(Single, (value, 0), &by.collect::<Result<Vec<_>>>()?, wide))
    };

    let mut estimate = quarters(graph, sums.high, if sums.low.is_some() { LOW_BITS } else { 0 })?;
    if let Some(low) = sums.low {
        let rest = quarters(graph, low, 0)?;
        estimate = graph.add(estimate, rest);
    }
    let lowered = graph.plus(estimate, -2);
    let below = graph.scale_with(Single, (lowered, 0), &[Multiplier::ONE.doubled(-2)], result);
    let below = graph.between(below, result.bounds().0, result.bounds().1 - 1);
    Ok(graph.centered(&Operand { value: below, dims: Default::default(), encoding: result }))
}

/// The level above `below` where `excess`, which is 2 more than the sum less the edge, says so.
fn stepped(graph: &mut Graph<'_>, below: ValueId, excess: ValueId, result: Encoding) -> ValueId {
    let quarter = Multiplier::ONE.doubled(-2);
    let passes = graph.scale_with(Single, (excess, 0), &[quarter], Encoding::plain(I16));
    let passes = graph.between(passes, 0, 1);
    let passes = graph.widened(passes);
    let level = graph.add(below, passes);
    graph.scale(level, Multiplier::ONE, result)
}

fn look_up_edges(
    graph: &mut Graph<'_>,
    sums: Sums,
    stairs: &[Staircase],
    result: Encoding,
) -> Result<ValueId> {
    let ((least, most), channels) = (stairs[0].levels, stairs.len() as i64);
    graph.spend((4 * channels * (most - least)) as usize)?;
    let edges = stairs.iter().flat_map(|&stair| {
        let reach = (stair.bound as f64 * stair.ratio).round() as i64;
        (least..most).map(move |level| match level {
            _ if level < -reach => -stair.bound - 2,
            _ if level >= reach => stair.bound - 1,
            _ => stair.edge(level) - 2,
        })
    });
    let edges = graph.constant(I32, &[1, (channels * (most - least)) as i32, 1], edges);
    let starts = (0..channels).map(|channel| channel * (most - least) - least);
    let starts = graph.constant(I32, &[1, 1, 1, channels as i32], starts);
    let (below, dims) = (level_below(graph, sums, stairs, result)?, graph.dims(sums.high));
    let places = graph.add(below, starts);
    let places = graph.shaped(places, &[1, super::layout::product(&dims)]);
    let nearest = graph.gather(edges, places);
    let nearest = graph.shaped(nearest, &dims);
    let excess = graph.sub(sums.high, nearest);
    Ok(stepped(graph, below, excess, result))
}

fn compare_with_edges(
    graph: &mut Graph<'_>,
    sums: Sums,
    stairs: &[Staircase],
    halves: &[i128],
    result: Encoding,
) -> Result<ValueId> {
    let each = |graph: &mut Graph<'_>, number: &dyn Fn(i128) -> i64| {
        let numbers = halves.iter().map(|&half| number(half));
        graph.constant(I32, &[1, 1, 1, halves.len() as i32], numbers)
    };
    let times =
        |graph: &mut Graph<'_>, value: ValueId, factor: &dyn Fn(i128) -> i64, shift: i64| {
            let factors = each(graph, factor);
            graph.mul(value, factors, shift)
        };
    let field = |half: i128, from: i64, count: i64| (half >> from) as i64 & ((1 << count) - 1);
    let below = level_below(graph, sums, stairs, result)?;
    let odd = |graph: &mut Graph<'_>| {
        let doubled = graph.times(below, 2);
        graph.plus(doubled, 1)
    };

    // The whole part of the edge goes first, so that the sums need not be kept.
    let (mut excess, odd) = match sums.low {
        None => {
            let whole = times(graph, below, &|half| 2 * (half >> FRACTION_BITS) as i64 + 1, 0);
            let excess = graph.sub(sums.high, whole);
            let rest = each(graph, &|half| (half >> FRACTION_BITS) as i64 - 1);
            (graph.sub(excess, rest), odd(graph))
        }
        Some(low) => {
            let odd = odd(graph);
            let whole = times(graph, odd, &|half| (half >> (FRACTION_BITS + LOW_BITS)) as i64, 0);
            let excess = graph.sub(sums.high, whole);
            let near = graph.between(excess, -1 << 20, 1 << 20);
            let near = graph.times(near, 1 << LOW_BITS);
            let near = graph.add(near, low);
            let rest = times(graph, odd, &|half| field(half, FRACTION_BITS, LOW_BITS), 0);
            let excess = graph.sub(near, rest);
            let excess = graph.sub(excess, below);
            (graph.plus(excess, 1), odd)
        }
    };
    // A MUL rounds. With a half less in the factor it rounds down, and gives `below` less, which
    // the excess has lost already.
    let is_short = halves.iter().all(|&half| field(half, 0, COARSE_BITS) == 0);
    let lowest = if is_short { COARSE_BITS } else { 0 };
    let mut fraction =
        times(graph, odd, &|half| field(half, lowest, FINE_BITS) - (1 << 30), FINE_BITS);
    if !is_short {
        let coarse = times(graph, odd, &|half| field(half, FINE_BITS, COARSE_BITS), 0);
        let fine = graph.add(fraction, below);
        let both = graph.add(coarse, fine);
        (fraction, excess) = (graph.shift_down(both, COARSE_BITS), graph.add(excess, below));
    }
    let excess = graph.sub(excess, fraction);
    Ok(stepped(graph, below, excess, result))
}

/// A bound on the magnitude of the sums over these `columns` of the weights, without the bias.
fn largest_sum(graph: &Graph<'_>, layer: &Layer, columns: Range<i32>) -> u64 {
    let (Layer { input, weights, .. }, (least, most)) = (layer, layer.input.bounds());
    let reach = input.zero_point.abs_diff(least).max(input.zero_point.abs_diff(most));
    reach * graph.heaviest_row(weights.value, weights.zero_point, weights.dims[1], columns)
}

impl Graph<'_> {
    /// A bound on the sum of the magnitudes in these `columns` of any row of `depth` weights.
    pub(super) fn heaviest_row(
        &self,
        weights: ValueId,
        zero_point: i64,
        depth: i32,
        columns: Range<i32>,
    ) -> u64 {
        let Some(known) = self.known(weights) else {
            return (columns.len() as u64) << self.dtype(weights).bits();
        };
        let width = known.dtype.bits() as usize / 8;
        let weight = |row: &[u8]| -> u64 {
            let cells = crate::ir::data::unpack(
                known.dtype,
                &row[columns.start as usize * width..],
                columns.len(),
            );
            cells.map(|weight| weight.abs_diff(zero_point)).sum()
        };
        known.data.chunks_exact(depth as usize * width).map(weight).max().unwrap_or(0)
    }

    pub(super) fn largest_magnitude(&self, constant: ValueId) -> Option<u64> {
        self.known(constant)?.ints().map(i64::unsigned_abs).max()
    }
}
