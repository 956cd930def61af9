//! Comparisons. A flag is an integer tensor of 0 and 1.

use super::Emitter;
use super::arithmetic::Operand;
use super::widths::RESCALABLE;
use crate::ir::DType::{I8, I32};
use crate::ir::ValueId;
use crate::ranges::Range;

const FLAG: Range = Range::new(0, 1);
const MIN: i64 = i32::MIN as i64;
const MAX: i64 = i32::MAX as i64;

impl Emitter<'_> {
    /// `a > b`, for any two int32 values.
    pub(in crate::passes::rewrite) fn greater(
        &self,
        a: impl Into<Operand>,
        b: impl Into<Operand>,
    ) -> ValueId {
        let [a, b] = self.pair(a, b);
        if let Some(difference) = self.difference(a, b) {
            return self.exceeds(difference, 0);
        }
        // `a - b` could overflow. So one operand is pinned within 1 of the other, which is the
        // smaller or constant one because the steps on it alone then cost little.
        let flag = if self.is_constant(a) || self.count(a) < self.count(b) {
            let before = self.sub(self.max(a, MIN + 1), 1);
            self.sub(a, self.max(self.min(a, b), before))
        } else {
            let next = self.add(self.min(b, MAX - 1), 1);
            self.sub(self.min(self.max(a, b), next), b)
        };
        self.assume(flag, FLAG)
    }

    /// `a >= b`, for any two int32 values.
    pub(in crate::passes::rewrite) fn at_least(
        &self,
        a: impl Into<Operand>,
        b: impl Into<Operand>,
    ) -> ValueId {
        let [a, b] = self.pair(a, b);
        match self.difference(a, b) {
            Some(difference) => self.exceeds(difference, -1),
            None => self.not(self.greater(b, a)),
        }
    }

    /// `a == b`, for any two int32 values.
    pub(in crate::passes::rewrite) fn equal(
        &self,
        a: impl Into<Operand>,
        b: impl Into<Operand>,
    ) -> ValueId {
        let [a, b] = self.pair(a, b);
        let difference = self.difference(a, b).unwrap_or_else(|| {
            let swap = self.is_constant(a) || self.count(a) < self.count(b);
            let (a, b) = if swap { (b, a) } else { (a, b) };
            let before = self.sub(self.max(b, MIN + 1), 1);
            let next = self.add(self.min(b, MAX - 1), 1);
            self.assume(self.sub(self.min(self.max(a, before), next), b), Range::new(-1, 1))
        });
        self.lookup(self.saturate(difference, I8), |it| (it == 0).into())
    }

    /// `a != 0`.
    pub(in crate::passes::rewrite) fn nonzero(&self, a: ValueId) -> ValueId {
        let a = self.narrowest(a);
        if self.range(a).lo >= 0 {
            return self.exceeds(a, 0);
        }
        if self.dtype(a) == I8 {
            return self.lookup(a, |it| (it != 0).into());
        }
        let sign = self.sign(a);
        self.mul(sign, sign)
    }

    /// -1, 0 or 1.
    pub(in crate::passes::rewrite) fn sign(&self, a: ValueId) -> ValueId {
        let unit = Range::new(-1, 1);
        let fuses = self.range(a).within(RESCALABLE) && self.dtype(a) == I32;
        self.compact(self.clip(if fuses { self.saturate(a, I8) } else { a }, unit))
    }

    /// The opposite flag.
    pub(in crate::passes::rewrite) fn not(&self, flag: ValueId) -> ValueId {
        self.reflect(1, self.to(flag, I8))
    }

    /// `a` where `flag` is 1 and `b` elsewhere. One of the two products is always 0.
    pub(in crate::passes::rewrite) fn select(
        &self,
        flag: ValueId,
        a: ValueId,
        b: ValueId,
    ) -> ValueId {
        let term = |flag, value| self.compact(self.mul(flag, value));
        let is_zero = |value| self.scalar(value) == Some(0) && self.count(value) == 1;
        let chosen = match (is_zero(a), is_zero(b)) {
            (_, true) => term(flag, a),
            (true, _) => term(self.not(flag), b),
            _ => self.add(term(flag, a), term(self.not(flag), b)),
        };
        self.assume(chosen, self.range(a).union(self.range(b)))
    }

    /// `a - b`, unless it could overflow.
    fn difference(&self, a: ValueId, b: ValueId) -> Option<ValueId> {
        (self.range(a) - self.range(b)).fits(I32).then(|| self.sub(a, b))
    }

    /// `a > threshold`, for a threshold of 0 or -1.
    fn exceeds(&self, a: ValueId, threshold: i64) -> ValueId {
        let step = Range::new(threshold, threshold + 1);
        if threshold == 0 && (self.range(a).within(FLAG) || self.dtype(a) == I8) {
            self.clip(a, FLAG)
        } else if self.range(a).within(RESCALABLE) {
            // Vela fuses both steps into the operator that computes `a`.
            self.clip(self.shifted(a, 0, I8, -threshold), FLAG)
        } else {
            self.shifted(self.clip(a, step), 0, I8, -threshold)
        }
    }
}
