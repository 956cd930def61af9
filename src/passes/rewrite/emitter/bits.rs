//! Exact shifts and digits, built on the rounding right shift and on MUL.

use super::Emitter;
use super::arithmetic::Operand;
use crate::ir::DType::{self, I8, I32};
use crate::ir::ValueId;
use crate::ranges::Range;

const MIN: i64 = i32::MIN as i64;

impl Emitter<'_> {
    /// `2^exponent`, for an exponent from 0 to 30.
    pub(in crate::passes::rewrite) fn power_of_two(&self, exponent: ValueId) -> ValueId {
        self.round_shift(1 << 30, self.sub(30, self.assume(exponent, Range::new(0, 30))))
    }

    /// `a / 2^count`, rounded down. `count` is from 0 to 31.
    pub(in crate::passes::rewrite) fn floor_shift(
        &self,
        a: ValueId,
        count: impl Into<Operand>,
    ) -> ValueId {
        let [a, count] = self.pair(a, count);
        // Taking off half a step first turns rounding into flooring. A count of 0 has no half.
        let rounds = self.min(count, 1);
        let half = self.mul(self.power_of_two(self.sub(count, rounds)), rounds);
        // Values within half a step of the least int32 share its quotient, and are lifted clear.
        let is_clear = (self.range(a) - self.range(half)).fits(I32);
        let lifted = if is_clear { a } else { self.max(a, self.add(half, MIN)) };
        let quotient = self.round_shift(self.sub(lifted, half), count);
        self.assume(quotient, self.range(a).combine(self.range(count), |a, n| a >> n.clamp(0, 31)))
    }

    /// The low `bits` bits of `a`, read as a signed number. `bits` is from 1 to 30.
    pub(in crate::passes::rewrite) fn wrap(&self, a: ValueId, bits: u32) -> ValueId {
        let half = 1i64 << (bits - 1);
        let low = Range::new(-half, half - 1);
        if self.range(a).within(low) {
            return a;
        }
        let turns = self.round_shift(a, i64::from(bits));
        let rest = if (self.range(turns) * Range::exactly(2 * half)).fits(I32) {
            self.sub(a, self.mul(turns, 2 * half))
        } else {
            // The whole multiple could be 2^31, so it is taken off in halves.
            let part = self.mul(turns, half);
            self.sub(self.sub(a, part), part)
        };
        self.assume(rest, low)
    }

    /// The `count` digits of `a` in base 2^8 or 2^16, as `digit`, most significant first. The first
    /// is signed. The others are unsigned, less half the base so that they fit.
    pub(in crate::passes::rewrite) fn digits(
        &self,
        a: ValueId,
        digit: DType,
        count: u32,
    ) -> Vec<ValueId> {
        let base = 1i64 << digit.bits();
        let mut digits = Vec::new();
        let mut rest = a;
        for _ in 1..count {
            let upper = self.floor_shift(rest, i64::from(digit.bits()));
            let low = self.assume(self.sub(rest, self.mul(upper, base)), Range::new(0, base - 1));
            digits.push(match digit {
                I8 => self.shifted(self.to(low, I32), 0, I8, -128),
                _ => self.to(self.sub(low, base / 2), digit),
            });
            rest = upper;
        }
        digits.push(self.to(rest, digit));
        digits.reverse();
        digits
    }

    /// The number that has these [digits](Self::digits). Each partial sum is a prefix of it, so
    /// none overflows.
    pub(in crate::passes::rewrite) fn join(&self, digits: &[ValueId], digit: DType) -> ValueId {
        let base = 1i64 << digit.bits();
        digits[1..].iter().fold(digits[0], |upper, &low| {
            let low = match digit {
                I8 => self.shifted(self.to(low, I8), -128, I32, 0),
                _ => self.add(low, base / 2),
            };
            self.add(self.mul(upper, base), low)
        })
    }

    /// How many bytes hold every value of `range`.
    pub(in crate::passes::rewrite) fn bytes_for(range: Range) -> u32 {
        let magnitude = range.hi.max(!range.lo).max(0);
        (65 - magnitude.leading_zeros()).div_ceil(8).min(4)
    }
}
