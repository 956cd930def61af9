//! The quotient of two floats, rounded as IEEE 754 has it. TOSA has only a reciprocal.
//!
//! The product with that is up to two units off in its last place. Its remainder is worked out
//! exactly, from halves of the factors whose products do not round, and tells which float is nearest.

use super::prelude::*;
use super::steps::bits;

impl Graph<'_> {
    pub(super) fn divide_floats(&mut self, dividend: ValueId, divisor: ValueId) -> ValueId {
        let reciprocal = self.reciprocal(divisor);
        let estimate = self.mul(dividend, reciprocal, 0);
        let is_power_of_two = |float: i64| float & 0x7f_ffff == 0;
        if self.known(divisor).is_some_and(|divisor| divisor.ints().all(is_power_of_two)) {
            return estimate;
        }
        let [coarse, fine] = self.remainder(dividend, estimate, divisor);

        // One step of Newton's leaves it on one of the two floats around the true quotient.
        let rest = self.sub(coarse, fine);
        let step = self.mul(rest, reciprocal, 0);
        let near = self.add(estimate, step);
        let step = self.sub(near, estimate);
        let rest = self.less_product(coarse, step, divisor);
        let rest = self.sub(rest, fine);
        // Overshooting reaches the other one, unless that is clearly the farther.
        let step = self.mul(rest, reciprocal, 0);
        let step = self.times(step, bits(1.25));
        let other = self.add(near, step);
        let step = self.sub(other, near);
        let other_rest = self.less_product(rest, step, divisor);
        let [rest, other_rest] = [rest, other_rest].map(|rest| self.abs(rest));
        let other_is_nearer = self.greater(rest, other_rest);
        let nearest = self.select(other_is_nearer, other, near);

        // With an infinity, or a division by zero, there is no remainder and the estimate stands.
        let has_remainder = self.equal(rest, rest);
        self.select(has_remainder, nearest, estimate)
    }

    /// Two floats whose difference is `dividend - quotient * divisor`, for a near `quotient`.
    pub(super) fn remainder(
        &mut self,
        dividend: ValueId,
        quotient: ValueId,
        divisor: ValueId,
    ) -> [ValueId; 2] {
        let ([high, low], [upper, lower]) = (self.halves(quotient), self.halves(divisor));
        let coarse = [(high, upper), (high, lower), (low, upper)]
            .into_iter()
            .fold(dividend, |rest, (left, right)| self.less_product(rest, left, right));
        [coarse, self.mul(low, lower, 0)]
    }

    fn less_product(&mut self, from: ValueId, left: ValueId, right: ValueId) -> ValueId {
        let product = self.mul(left, right, 0);
        self.sub(from, product)
    }

    /// Veltkamp's split of a float into two of 12 bits.
    fn halves(&mut self, value: ValueId) -> [ValueId; 2] {
        let raised = self.times(value, bits(4097.0));
        let excess = self.sub(raised, value);
        let high = self.sub(raised, excess);
        [high, self.sub(value, high)]
    }
}
