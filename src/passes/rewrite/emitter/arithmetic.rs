//! Elementwise arithmetic on integers of any width, with broadcasting.
//!
//! Operands are widened as needed, and a step that cannot change anything is left out. No method
//! guards against overflow: each rule's comment says why there is none.

use super::Emitter;
use super::widths::holding;
use crate::ir::DType::{self, I8, I32};
use crate::ir::{Attr, Dims, OpKind, ValueId};
use crate::ranges::Range;

/// A tensor, or a number that is broadcast.
#[derive(Clone, Copy, Debug)]
pub(in crate::passes::rewrite) enum Operand {
    Value(ValueId),
    Number(i64),
}

impl From<ValueId> for Operand {
    fn from(value: ValueId) -> Self {
        Self::Value(value)
    }
}

impl From<i64> for Operand {
    fn from(number: i64) -> Self {
        Self::Number(number)
    }
}

impl From<i32> for Operand {
    fn from(number: i32) -> Self {
        Self::Number(number.into())
    }
}

impl Emitter<'_> {
    pub(in crate::passes::rewrite) fn add(
        &self,
        a: impl Into<Operand>,
        b: impl Into<Operand>,
    ) -> ValueId {
        let [a, b] = self.pair(a, b);
        let is_zero = |_, other: Range| other.single() == Some(0);
        self.unchanged(a, b, is_zero)
            .or_else(|| self.unchanged(b, a, is_zero))
            .unwrap_or_else(|| self.wide(OpKind::Add, a, b))
    }

    pub(in crate::passes::rewrite) fn sub(
        &self,
        a: impl Into<Operand>,
        b: impl Into<Operand>,
    ) -> ValueId {
        let [a, b] = self.pair(a, b);
        self.unchanged(a, b, |_, other| other.single() == Some(0))
            .unwrap_or_else(|| self.wide(OpKind::Sub, a, b))
    }

    pub(in crate::passes::rewrite) fn min(
        &self,
        a: impl Into<Operand>,
        b: impl Into<Operand>,
    ) -> ValueId {
        self.extreme(OpKind::Minimum, self.pair(a, b), |own, other| own.hi <= other.lo)
    }

    pub(in crate::passes::rewrite) fn max(
        &self,
        a: impl Into<Operand>,
        b: impl Into<Operand>,
    ) -> ValueId {
        self.extreme(OpKind::Maximum, self.pair(a, b), |own, other| own.lo >= other.hi)
    }

    /// Multiplies in the narrowest type at hand, which the NPU reads fastest.
    pub(in crate::passes::rewrite) fn mul(
        &self,
        a: impl Into<Operand>,
        b: impl Into<Operand>,
    ) -> ValueId {
        let [a, b] = self.pair(a, b);
        let is_moot =
            |own: Range, other: Range| own.single() == Some(0) || other.single() == Some(1);
        if let Some(same) = self.unchanged(a, b, is_moot).or_else(|| self.unchanged(b, a, is_moot))
        {
            return same;
        }
        let width = |value| match self.is_constant(value) {
            true => holding(self.range(value)),
            false => self.dtype(self.narrowest(value)),
        };
        let dtype = std::cmp::max_by_key(width(a), width(b), |dtype| dtype.bits());
        let [left, right] = [a, b].map(|factor| self.to(factor, dtype));
        // The second is the cheaper to double.
        let effort = |factor| (!self.is_constant(factor), width(factor).bits(), self.count(factor));
        let [a, b] = if effort(a) < effort(b) { [b, a] } else { [a, b] };
        if !(self.evident_range(left) * self.evident_range(right)).fits(I32)
            && let Some(product) = self.mul_that_fits(a, b).or_else(|| self.mul_that_fits(b, a))
        {
            return self.assume(product, self.range(a) * self.range(b));
        }
        self.plain(OpKind::Mul, &[left, right, self.parameter(I8, 0)], I32)
    }

    /// `a * b`, which fits an int32, unless a plain MUL of the two shows that already.
    pub(in crate::passes::rewrite) fn mul_shown_to_fit(
        &self,
        a: ValueId,
        b: ValueId,
    ) -> Option<ValueId> {
        if (self.evident_range(a) * self.evident_range(b)).fits(I32) {
            return None;
        }
        let [other, factor] = if self.is_constant(a) { [b, a] } else { [a, b] };
        self.mul_that_fits(other, factor).or_else(|| self.mul_that_fits(factor, other))
    }

    /// A plain MUL may wrap, so unless the graph shows that it does not, it gets a costly cure. A
    /// MUL that shifts has to fit by TOSA's own terms: `factor` is doubled and the product halved.
    fn mul_that_fits(&self, other: ValueId, factor: ValueId) -> Option<ValueId> {
        let range = self.range(factor);
        if range.single() == Some(1 << 30) && self.count(factor) == 1 {
            let operands = self.pair(self.to(other, I32), 30);
            return Some(self.plain(OpKind::LogicalLeftShift, &operands, I32));
        }
        let twice = || match self.dtype(self.narrowest(factor)) {
            I32 => self.add(factor, factor),
            _ => self.mul(factor, 2),
        };
        (range + range).fits(I32).then(|| self.mul_shift(other, twice(), 1))
    }

    /// `a * b / 2^shift` with halves rounded up, from the full 64-bit product. `shift` is 1 to 31.
    pub(in crate::passes::rewrite) fn mul_shift(
        &self,
        a: impl Into<Operand>,
        b: impl Into<Operand>,
        shift: i64,
    ) -> ValueId {
        let [a, b] = self.pair(a, b).map(|it| self.to(it, I32));
        self.plain(OpKind::Mul, &[a, b, self.parameter(I8, shift)], I32)
    }

    /// `a / 2^count` with halves rounded up, the one right shift that Vela compiles rightly.
    pub(in crate::passes::rewrite) fn round_shift(
        &self,
        a: impl Into<Operand>,
        count: impl Into<Operand>,
    ) -> ValueId {
        let [a, count] = self.pair(a, count);
        self.unchanged(a, count, |_, count| count.single() == Some(0)).unwrap_or_else(|| {
            let operands = [a, count].map(|it| self.to(it, I32));
            self.op(OpKind::ArithmeticRightShift, Attr::Shift { round: true }, &operands, I32)
        })
    }

    /// `-|a|`, which unlike `|a|` exists for every int32.
    pub(in crate::passes::rewrite) fn negated_magnitude(&self, a: ValueId) -> ValueId {
        let range = self.range(a);
        let negated =
            if range.lo >= 0 { self.sub(0, a) } else { self.sub(self.min(a, 0), self.max(a, 0)) };
        self.assume(negated, -range.abs())
    }

    /// `number - a` for an int8 `a` and a result that fits int8, in one NEGATE.
    pub(super) fn reflect(&self, number: i64, a: ValueId) -> ValueId {
        let zero_points = [number / 2, number - number / 2].map(|it| self.parameter(I8, it));
        self.plain(OpKind::Negate, &[a, zero_points[0], zero_points[1]], I8)
    }

    /// Two tensors of one rank.
    pub(in crate::passes::rewrite) fn pair(
        &self,
        a: impl Into<Operand>,
        b: impl Into<Operand>,
    ) -> [ValueId; 2] {
        let operands = [a.into(), b.into()];
        let rank = |operand: &Operand| match *operand {
            Operand::Value(value) => self.rank(value),
            Operand::Number(_) => 0,
        };
        let rank = operands.iter().map(rank).max().unwrap_or(0);
        operands.map(|operand| match operand {
            Operand::Number(number) => self.splat(I32, rank, number),
            Operand::Value(value) => {
                let own = self.dims(value);
                let dims: Dims = std::iter::repeat_n(1, rank - own.len()).chain(own).collect();
                self.reshape(value, &dims)
            }
        })
    }

    /// `own`, if it has the shape of the result and `is_moot` says that `other` cannot change it.
    fn unchanged(
        &self,
        own: ValueId,
        other: ValueId,
        is_moot: impl Fn(Range, Range) -> bool,
    ) -> Option<ValueId> {
        let covers = self.dims(own).iter().zip(self.dims(other)).all(|(&own, other)| own >= other);
        (covers && is_moot(self.range(own), self.range(other))).then_some(own)
    }

    fn extreme(
        &self,
        kind: OpKind,
        [a, b]: [ValueId; 2],
        wins: fn(Range, Range) -> bool,
    ) -> ValueId {
        self.unchanged(a, b, wins)
            .or_else(|| self.unchanged(b, a, wins))
            .unwrap_or_else(|| self.wide(kind, a, b))
    }

    /// An operator that TOSA has only for int32.
    fn wide(&self, kind: OpKind, a: ValueId, b: ValueId) -> ValueId {
        let narrow = [a, b].map(|it| self.narrowest(it));
        let types: [DType; 2] = narrow.map(|it| self.dtype(it));
        // Vela reads two operands of one narrow type directly, if each has a RESCALE of its own.
        let fuses = types[0] == types[1]
            && types[0] != I32
            && !narrow.iter().any(|&it| self.is_constant(it));
        let operands = match fuses {
            true => narrow.map(|it| self.shifted(it, 0, I32, 0)),
            false => [a, b].map(|it| self.to(it, I32)),
        };
        self.plain(kind, &operands, I32)
    }
}
