//! The fixed-point functions that TFLite's kernels take from gemmlowp, as int32 operators.
//!
//! Each step rounds as it does there, so the results are the same to the last bit. A number in
//! *Qi* has `i` integer bits besides its sign, in a word of 32 bits.

use super::prelude::*;

/// How many bits follow the sign.
const BITS: i64 = 31;

/// `real` in Q`integer_bits`.
fn fixed(real: f64, integer_bits: i64) -> i64 {
    (real * one(integer_bits) as f64).round() as i64
}

fn one(integer_bits: i64) -> i64 {
    1 << (BITS - integer_bits)
}

impl Graph<'_> {
    /// `exp(-magnitude)` in Q0, for a positive magnitude in Q`integer_bits`.
    ///
    /// A polynomial covers the last quarter, and each higher bit multiplies by a constant.
    pub(super) fn decay(&mut self, mut magnitude: ValueId, integer_bits: i64) -> ValueId {
        let quarter_bits = BITS - integer_bits - 2;
        if integer_bits > 5 {
            magnitude = self.at_most(magnitude, 32 * one(integer_bits));
        }
        // Less than zero, because then the NPU's rounding shift halves it towards zero.
        let lowered = self.taken_from(magnitude, 1 << quarter_bits >> 1);
        let mut quarters = self.shift_rounded(lowered, quarter_bits);
        let whole = self.times(quarters, -1 << quarter_bits);
        let rest = self.sub(whole, magnitude);
        let rest = self.times(rest, 1 << integer_bits);
        let mut result = self.decay_within_a_quarter(rest);
        for exponent in -2..integer_bits.min(5) {
            let higher = self.shift_rounded(quarters, 1);
            let doubled = self.times(higher, 2);
            let bit = self.sub(doubled, quarters);
            let factor = fixed(libm::exp(-libm::exp2(exponent as f64)), 0);
            let loss = self.times(bit, factor - one(0));
            let loss = self.mul(result, loss, BITS);
            (result, quarters) = (self.add(result, loss), higher);
        }
        result
    }

    /// `exp(x)` for `x` from -1/4 to 0 in Q0, by four terms around -1/8.
    fn decay_within_a_quarter(&mut self, x: ValueId) -> ValueId {
        let middle = fixed(libm::exp(-0.125), 0);
        let x = self.plus(x, one(3));
        let square = self.mul(x, x, BITS);
        let (cube, fourth) = (self.mul(square, x, BITS), self.mul(square, square, BITS));
        let terms = self.shift_rounded(fourth, 2);
        let terms = self.add(terms, cube);
        let terms = self.times_fraction(terms, fixed(1.0 / 3.0, 0), BITS);
        let terms = self.add(terms, square);
        let terms = self.shift_rounded(terms, 1);
        let terms = self.add(terms, x);
        let terms = self.times_fraction(terms, middle, BITS);
        self.plus(terms, middle)
    }

    /// A shift, since a MUL whose range is not evident gets a costly cure against wrapping.
    fn quadrupled(&mut self, value: ValueId) -> ValueId {
        let places = self.scalar_like(value, 2);
        self.logical_left_shift(value, places)
    }

    /// `1 / half` in Q2, for `half` from 1/2 to 1 in Q0, by three of Newton's steps.
    fn newton_reciprocal(&mut self, half: ValueId) -> ValueId {
        let line = self.times_fraction(half, fixed(-32.0 / 17.0, 2), BITS);
        let mut estimate = self.plus(line, fixed(48.0 / 17.0, 2));
        for _ in 0..3 {
            let product = self.mul(half, estimate, BITS);
            let error = self.taken_from(product, one(2));
            let step = self.mul(estimate, error, BITS);
            let step = self.quadrupled(step);
            estimate = self.add(estimate, step);
        }
        estimate
    }

    /// For a positive int32: the reciprocal in Q0 of its bits read as a number from 1 to 2, and
    /// how many zeros lead those bits.
    pub(super) fn normalized_reciprocal(&mut self, value: ValueId) -> (ValueId, ValueId) {
        let zeros = self.clz(value);
        let headroom = self.plus(zeros, -1);
        let half = self.logical_left_shift(value, headroom);
        let doubled = self.newton_reciprocal(half);
        (self.shift_saturated(doubled, 1), zeros)
    }

    /// `1 / (1 + x)` in Q0, for `x` from 0 to 1 in Q0.
    pub(super) fn reciprocal_of_one_plus(&mut self, x: ValueId) -> ValueId {
        let half = self.shift_down(x, 1);
        let half = self.plus(half, 1 << 30);
        let doubled = self.newton_reciprocal(half);
        self.shift_saturated(doubled, 1)
    }

    /// TFLite's `GetInvSqrtQuantizedMultiplierExp` of an int32 below 2^29: a mantissa in Q0, and
    /// how far to shift it right.
    pub(super) fn inverse_root(&mut self, value: ValueId) -> (ValueId, ValueId) {
        let is_large = self.plus(value, -1);
        let is_large = self.between(is_large, 0, 1);
        let value = self.at_least(value, 2);
        let zeros = self.clz(value);
        let pairs = self.plus(zeros, -4);
        let pairs = self.shift_rounded(pairs, 1);
        let places = self.times(pairs, 2);
        let normalized = self.logical_left_shift(value, places);
        let input = self.shift_down(normalized, 1);
        let half_input = self.shift_rounded(input, 1);

        let mut root = self.scalar_like(value, one(3));
        for _ in 0..5 {
            let square = self.mul(root, root, 31);
            let cube = self.mul(square, root, 31);
            let cube = self.shift_saturated(cube, 6);
            let (gain, loss) =
                (self.times_fraction(root, 3 << 27, 31), self.mul(half_input, cube, 31));
            let next = self.sub(gain, loss);
            root = self.times(next, 8);
        }
        let root = self.times_fraction(root, fixed(0.5f64.sqrt(), 0), 31);

        let shift = self.taken_from(pairs, 11);
        let (left, right) = (self.plus(pairs, -11), self.at_least(shift, 0));
        let left = self.at_least(left, 0);
        let root = self.logical_left_shift(root, left);
        // For 0 and 1 it is the largest mantissa. The shift is zero as it is for 2.
        let is_small = self.taken_from(is_large, 1);
        let largest = self.times(is_small, i32::MAX.into());
        (self.maximum(root, largest), right)
    }

    /// `value * 2^doublings` times an [`inverse_root`](Self::inverse_root), rounded twice.
    pub(super) fn scale_by_root(
        &mut self,
        value: ValueId,
        root: ValueId,
        shift: ValueId,
        doublings: i64,
    ) -> ValueId {
        let (left, right) = (self.taken_from(shift, doublings), self.plus(shift, -doublings));
        let left = self.at_least(left, 0);
        let value = self.logical_left_shift(value, left);
        let product = self.mul(value, root, 31);
        self.shift_away(product, right)
    }

    /// The logarithm in Q5 of a number of at least 1 in Q12, by a rational function.
    pub(super) fn logarithm(&mut self, x: ValueId) -> ValueId {
        let long = |real: f64| fixed(real, 0);
        let (root_half, fourth_root) = (0.5f64.sqrt(), 2f64.sqrt().sqrt());
        // x is r times a power of two, in the one of two ways that has r nearer to 1.
        let lowered = self.times_fraction(x, long(root_half), 31);
        let [(first, first_power), (second, second_power)] =
            [(x, 11, 1), (lowered, 12, -1)].map(|(of, bits, quarters)| {
                let zeros = self.clz(of);
                let headroom = self.plus(zeros, -1);
                let power = self.taken_from(headroom, bits);
                let power = self.times(power, one(6));
                (headroom, self.plus(power, quarters * one(8)))
            });
        let first = self.logical_left_shift(x, first);
        let first = self.times_fraction(first, long(root_half), 31);
        let first = self.shift_saturated(first, 1);
        let second = self.plus(second, -1);
        let second = self.logical_left_shift(x, second);
        let second = self.shift_saturated(second, 1);
        let (r, power) = (self.minimum(first, second), self.maximum(first_power, second_power));

        let offset = self.plus(r, -long(1.0 / fourth_root));
        let mean = self.shift_rounded(offset, 1);
        let mean = self.plus(mean, long(1.0 / fourth_root));
        let q = self.times(offset, 2);
        let square = self.mul(q, q, 31);
        let (linear, cube) = (self.mul(q, r, 31), self.mul(q, square, 31));
        let cube = self.times_fraction(cube, long(11.0 / 240.0 * fourth_root), 31);
        let numerator = self.add(linear, cube);
        let inner = self.times_fraction(square, long(fourth_root / 20.0), 31);
        let inner = self.add(inner, q);
        let inner = self.plus(inner, long(2.0 / fourth_root - fourth_root));
        let (inner, outer) =
            (self.mul(mean, inner, 31), self.times_fraction(q, long(fourth_root / 4.0), 31));
        let denominator = self.add(inner, outer);
        let reciprocal = self.reciprocal_of_one_plus(denominator);
        let six = self.scalar_like(x, 6);
        let numerator = self.shift_away(numerator, six);
        let fraction = self.mul(numerator, reciprocal, 31);
        let whole = self.times_fraction(power, long(std::f64::consts::LN_2), 31);
        let sum = self.add(whole, fraction);
        self.times(sum, 2)
    }
}
