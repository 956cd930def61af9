//! TOSA's fixed-point scaling.

use super::require_fit;
use crate::ir::DType;

/// Multiplication by `multiplier / 2^shift`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Scale {
    pub multiplier: i64,
    pub shift: i64,
}

impl Scale {
    /// The specification's `apply_scale_32`. `None` if one of its REQUIREs fails.
    pub(crate) fn apply_32(self, value: i64, double_round: bool) -> Option<i64> {
        let half = self.half()?;
        if value < -half || value >= half {
            return None;
        }
        let second = if double_round && self.shift > 31 { 1 << 30 } else { 0 };
        self.apply(value, if value < 0 { half - second } else { half + second })
    }

    /// The specification's `apply_scale_16`.
    pub(crate) fn apply_16(self, value: i64) -> Option<i64> {
        self.apply(value, self.half()?)
    }

    /// The specification's `reciprocal_scale`, by which an average pool divides.
    pub(super) fn reciprocal(count: i64) -> Option<Self> {
        let bits = u32::try_from(count).ok()?.checked_next_power_of_two()?.trailing_zeros();
        let multiplier = (((1i64 << 30) + 1) << bits).checked_div(count)?;
        Some(Self { multiplier, shift: 30 + i64::from(bits) })
    }

    fn half(self) -> Option<i64> {
        (self.multiplier >= 0 && (2..=62).contains(&self.shift)).then(|| 1 << (self.shift - 1))
    }

    fn apply(self, value: i64, round: i64) -> Option<i64> {
        let sum = value.checked_mul(self.multiplier)?.checked_add(round)?;
        require_fit(sum >> self.shift, DType::I32)
    }
}
