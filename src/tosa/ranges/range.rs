//! An interval of integers and its arithmetic.

use std::ops::{Add, Mul, Neg, Sub};

use crate::ir::{DType, Value};

/// The integers from `lo` to `hi`, both included. Arithmetic saturates at the ends of i64.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Range {
    pub lo: i64,
    pub hi: i64,
}

impl Range {
    /// Says nothing. This is the range of a float.
    pub(crate) const ANY: Self = Self::new(i64::MIN, i64::MAX);

    pub(crate) const fn new(lo: i64, hi: i64) -> Self {
        Self { lo, hi }
    }

    pub(crate) const fn exactly(value: i64) -> Self {
        Self::new(value, value)
    }

    pub(crate) fn of_type(dtype: DType) -> Self {
        dtype.bounds().map_or(Self::ANY, |(lo, hi)| Self::new(lo, hi))
    }

    /// The least and greatest element of a constant, or else the range of the type.
    pub(crate) fn of_value(value: &Value<'_>) -> Self {
        let readable = value.is_constant() && value.dtype.bounds().is_some();
        let elements = readable.then(|| Self::spanning(value.ints())).flatten();
        elements.unwrap_or_else(|| Self::of_type(value.dtype))
    }

    /// The smallest range that holds all of `values`, unless there are none.
    pub(crate) fn spanning(values: impl IntoIterator<Item = i64>) -> Option<Self> {
        values.into_iter().map(Self::exactly).reduce(Self::union)
    }

    pub(crate) fn union(self, other: Self) -> Self {
        Self::new(self.lo.min(other.lo), self.hi.max(other.hi))
    }

    pub(crate) fn intersect(self, other: Self) -> Option<Self> {
        let common = Self::new(self.lo.max(other.lo), self.hi.min(other.hi));
        (common.lo <= common.hi).then_some(common)
    }

    pub(crate) fn contains(self, value: i64) -> bool {
        self.lo <= value && value <= self.hi
    }

    pub(crate) fn within(self, outer: Self) -> bool {
        outer.lo <= self.lo && self.hi <= outer.hi
    }

    pub(crate) fn fits(self, dtype: DType) -> bool {
        self.within(Self::of_type(dtype))
    }

    /// The only value in the range, if there is just one.
    pub(crate) fn single(self) -> Option<i64> {
        (self.lo == self.hi).then_some(self.lo)
    }

    /// `hi - lo`: one less than the number of values.
    pub(crate) fn width(self) -> u64 {
        self.hi.abs_diff(self.lo)
    }

    /// The range after saturating each value to `bounds`.
    pub(crate) fn clamp(self, bounds: Self) -> Self {
        self.map(|value| value.max(bounds.lo).min(bounds.hi))
    }

    pub(crate) fn abs(self) -> Self {
        let ends = self.map(i64::saturating_abs);
        if self.contains(0) { Self::new(0, ends.hi) } else { ends }
    }

    /// The image under `f`, which must be monotonic.
    pub(crate) fn map(self, f: impl Fn(i64) -> i64) -> Self {
        Self::exactly(f(self.lo)).union(Self::exactly(f(self.hi)))
    }

    /// The image under `f`, which must be monotonic in each argument when the other is fixed.
    pub(crate) fn combine(self, other: Self, f: impl Fn(i64, i64) -> i64) -> Self {
        other.map(|b| f(self.lo, b)).union(other.map(|b| f(self.hi, b)))
    }
}

impl Add for Range {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, i64::saturating_add)
    }
}

impl Sub for Range {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.combine(other, i64::saturating_sub)
    }
}

impl Mul for Range {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        self.combine(other, i64::saturating_mul)
    }
}

impl Neg for Range {
    type Output = Self;

    fn neg(self) -> Self {
        self.map(i64::saturating_neg)
    }
}
