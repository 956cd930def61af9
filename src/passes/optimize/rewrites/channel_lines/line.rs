//! Finds the weight, bias and scale with which a depthwise convolution gives certain results.

use itertools::Itertools;

use crate::fold::Scale;
use crate::ranges::Range;

/// Up to this shift a RESCALE rounds once, whatever its mode.
const SINGLE_SHIFT: i64 = 31;
/// How many of the weights that place the line best are tried.
const WEIGHTS: usize = 12;
const BISECTIONS: usize = 32;
/// A bias stays far from overflow.
const MAX_BIAS: f64 = (1 << 28) as f64;

/// An input, and the results that it may have. Both are less their zero points.
pub(super) type Demand = (i64, Range);

/// `scale(weight * input + bias)`, rounded as by a RESCALE that may round twice.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Line {
    pub weight: i64,
    pub bias: i64,
    pub scale: Scale,
}

impl Line {
    pub const UNCHANGED: Self = Self { weight: 1, ..Self::flat(0) };

    const fn flat(bias: i64) -> Self {
        Self { weight: 0, bias, scale: Scale { multiplier: 1 << 30, shift: 30 } }
    }

    fn meets(self, demands: &[Demand]) -> bool {
        demands.iter().all(|&(input, allowed)| {
            let result = self.scale.apply_32(self.weight * input + self.bias, true);
            result.is_some_and(|result| allowed.contains(result))
        })
    }

    /// The first of `guesses` that meets all `demands`, or else any line that is found to.
    pub fn meeting(demands: &[Demand], guesses: impl Iterator<Item = Self>) -> Option<Self> {
        let common = demands.iter().try_fold(Range::ANY, |all, demand| all.intersect(demand.1));
        let flat = common.map(|common| Self::flat(0.clamp(common.lo, common.hi)));
        guesses.chain(flat).find(|line| line.meets(demands)).or_else(|| Self::fitted(demands))
    }

    /// The integers only have to put the line's zero near enough, and the scale then tilts it.
    fn fitted(demands: &[Demand]) -> Option<Self> {
        let (slope, offset) = safest(demands)?;
        let bias = |weight: i64| offset / slope * weight as f64;
        let error =
            |&weight: &i64| ((bias(weight) - bias(weight).round()) / weight as f64).abs().to_bits();
        let weights = (1..=127).map(|size| size * slope.signum() as i64);
        let weights = weights.filter(|&weight| bias(weight).abs() < MAX_BIAS);
        weights.k_smallest_by_key(WEIGHTS, error).find_map(|weight| {
            let bias = bias(weight).round() as i64;
            let (mut least, mut most) = (0.0f64, 2.0 * slope / weight as f64);
            for &(input, allowed) in demands {
                let sum = (weight * input + bias) as f64;
                if sum != 0.0 {
                    let [one, other] = edges(allowed).map(|edge| edge / sum);
                    (least, most) = (least.max(one.min(other)), most.min(one.max(other)));
                }
            }
            let ratio = (least + most) / 2.0;
            let shift = SINGLE_SHIFT.min(29 - ratio.max(1e-9).log2().floor() as i64);
            let multiplier = (ratio * (shift as f64).exp2()).round() as i64;
            Some(Self { weight, bias, scale: Scale { multiplier, shift } })
                .filter(|line| line.meets(demands))
        })
    }
}

/// The real numbers that round into `allowed`.
fn edges(allowed: Range) -> [f64; 2] {
    [allowed.lo as f64 - 0.5, allowed.hi as f64 + 0.5]
}

/// The slope and offset of the real line that keeps furthest from all edges.
///
/// The room between the highest lower edge and the lowest upper edge is concave in the slope, and
/// grows with it while the former belongs to the larger input.
fn safest(demands: &[Demand]) -> Option<(f64, f64)> {
    let (mut least, mut most, mut found) = (-256.0, 256.0, None);
    for _ in 0..BISECTIONS {
        let slope: f64 = (least + most) / 2.0;
        let (mut floor, mut ceiling) = ((f64::MIN, 0), (f64::MAX, 0));
        for &(input, allowed) in demands {
            let [low, high] = edges(allowed).map(|edge| edge - slope * input as f64);
            floor = if low > floor.0 { (low, input) } else { floor };
            ceiling = if high < ceiling.0 { (high, input) } else { ceiling };
        }
        if floor.0 <= ceiling.0 && slope != 0.0 {
            found = Some((slope, (floor.0 + ceiling.0) / 2.0));
        }
        *(if floor.1 > ceiling.1 { &mut least } else { &mut most }) = slope;
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn demands(result: impl Fn(f64) -> f64) -> Vec<Demand> {
        (-128..128).map(|x| (x, Range::exactly(result(x as f64).round() as i64))).collect()
    }

    #[test]
    fn a_rounded_line_is_found_and_a_curve_is_not() {
        for (slope, offset) in [(0.3137, 11.27), (-1.6181, -40.4), (0.0049, 0.21), (0.0, 7.0)] {
            let found = Line::meeting(&demands(|x| slope * x + offset), None.into_iter());
            assert!(found.is_some(), "{slope} {offset}");
        }
        assert_eq!(Line::meeting(&demands(|x| x + x * x / 4000.0), None.into_iter()), None);
    }
}
