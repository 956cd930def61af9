//! TFLite's integer scaling, and its fused activations.
//!
//! `MultiplyByQuantizedMultiplier` rounds twice, exactly as a RESCALE with `double_round` does.

use super::prelude::*;
use super::steps::bits;
use crate::edit::{Rescale, RoundingMode};

/// The real number `mantissa / 2^shift`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Multiplier {
    pub mantissa: i64,
    pub shift: i64,
}

impl Multiplier {
    pub(super) const ONE: Self = Self { mantissa: 1 << 30, shift: 30 };

    /// TFLite's `QuantizeMultiplier`.
    pub(super) fn of(real: impl Into<f64>) -> Result<Self> {
        let real = real.into();
        if !(0.0..f64::from(1 << 28)).contains(&real) {
            return Err(unsupported(format!("a ratio of {real} between quantization scales")));
        }
        let (fraction, exponent) = libm::frexp(real);
        let mantissa = (fraction * f64::from(1u32 << 31)).round() as i64;
        let carry = mantissa >> 31;
        let shift = 31 - i64::from(exponent) - carry;
        Ok(match shift {
            // Below a shift of 32, TOSA leaves the largest int32 values undefined.
            _ if shift > 62 || mantissa == 0 => Self { mantissa: 0, shift: 32 },
            _ => Self { mantissa: mantissa >> carry, shift },
        })
    }

    /// What takes a product of steps of the scales `from` to steps of the scale `to`.
    pub(super) fn between(from: &[f32], to: f32) -> Result<Self> {
        Self::of(from.iter().copied().map(f64::from).product::<f64>() / f64::from(to))
    }

    /// Divides by `2^exponent` and rounds a half away from zero, for values of up to 30 bits.
    pub(super) const fn halving(exponent: i64) -> Self {
        Self { mantissa: i32::MAX as i64, shift: 31 + exponent }
    }

    /// This times `2^exponent`.
    pub(super) const fn doubled(self, exponent: i64) -> Self {
        Self { shift: self.shift - exponent, ..self }
    }

    /// What a RESCALE makes of `value`, before it saturates.
    pub(super) fn apply(self, value: i64, rounding: RoundingMode) -> i64 {
        let twice = rounding == RoundingMode::Double && self.shift > 31;
        let nudge = if twice { (value.signum() | 1) << 30 } else { 0 };
        let product = i128::from(value) * i128::from(self.mantissa);
        ((product + i128::from(nudge) + (1 << self.shift >> 1)) >> self.shift) as i64
    }

    /// The mantissa in 16 bits, as the kernels with an int64 accumulator have it.
    pub(super) fn reduced(self) -> Self {
        Self { mantissa: ((self.mantissa + (1 << 15)) >> 16).min(0x7fff), shift: self.shift - 16 }
    }
}

/// Refuses a result that is quantized otherwise than its kernel makes it.
pub(super) fn prescribed(result: Encoding, scale: f32, zero_point: i64) -> Result<()> {
    if (result.scale - scale).abs() <= scale / 1000.0 && result.zero_point == zero_point {
        return Ok(());
    }
    let zero_point = zero_point + if result.is_unsigned() { 128 } else { 0 };
    Err(unsupported(format!("a result without the scale {scale} and the zero point {zero_point}")))
}

impl Graph<'_> {
    /// `(value - from_zero) * multiplier + to.zero_point`, saturated. There is one multiplier, or
    /// one for each channel. For an int48 they are [`reduced`](Multiplier::reduced).
    pub(super) fn scale_with(
        &mut self,
        rounding: RoundingMode,
        (mut value, mut from_zero): (ValueId, i64),
        multipliers: &[Multiplier],
        to: Encoding,
    ) -> ValueId {
        // In TOSA only an int8 has a zero point.
        if from_zero != 0 && self.dtype(value) != I8 {
            value = self.widened(value);
            value = self.plus(value, -std::mem::take(&mut from_zero));
        }
        if to.zero_point != 0 && to.dtype != I8 {
            let wide =
                self.scale_with(rounding, (value, from_zero), multipliers, Encoding::plain(I32));
            let moved = self.plus(wide, to.zero_point);
            return self.saturated(moved, to.dtype);
        }
        let uniform = multipliers.iter().all(|multiplier| *multiplier == multipliers[0]);
        let multipliers = &multipliers[..if uniform { 1 } else { multipliers.len() }];
        let same = self.dtype(value) == to.dtype && from_zero == to.zero_point;
        if same && multipliers == [Multiplier::ONE] {
            return value;
        }
        let rounds_twice = multipliers.iter().any(|multiplier| multiplier.shift > 31);
        let how = Rescale {
            scales: multipliers.iter().map(|scale| (scale.mantissa, scale.shift)).collect(),
            scale32: self.dtype(value) != I48,
            rounding: if rounds_twice { rounding } else { RoundingMode::Single },
            input_zp: from_zero,
            output_zp: to.zero_point,
            ..Rescale::default()
        };
        self.rescale(value, to.dtype, &how)
    }

    /// TFLite's `MultiplyByQuantizedMultiplier` of an int32, moved and saturated to `to`.
    pub(super) fn scale(&mut self, value: ValueId, by: Multiplier, to: Encoding) -> ValueId {
        self.scale_with(RoundingMode::Double, (value, 0), &[by], to)
    }

    /// The same of an operand less its zero point.
    pub(super) fn requantize(&mut self, from: &Operand, by: Multiplier, to: Encoding) -> ValueId {
        self.scale_with(RoundingMode::Double, (from.value, from.zero_point), &[by], to)
    }

    /// An operand less its zero point, as an int32.
    pub(super) fn centered(&mut self, operand: &Operand) -> ValueId {
        self.requantize(operand, Multiplier::ONE, Encoding::plain(I32))
    }

    /// An int8 or int16 as an int32. Any other value stays as it is.
    pub(super) fn widened(&mut self, value: ValueId) -> ValueId {
        if matches!(self.dtype(value), I8 | I16) { self.saturated(value, I32) } else { value }
    }

    /// An integer in another width. An int32 may have up to 30 bits, and an int48 has to fit.
    pub(super) fn saturated(&mut self, value: ValueId, to: DType) -> ValueId {
        let one =
            if self.dtype(value) == I48 { Multiplier::ONE.reduced() } else { Multiplier::ONE };
        self.scale_with(RoundingMode::Single, (value, 0), &[one], Encoding::plain(to))
    }

    /// Clamps `value`, of encoding `to`, between two real numbers.
    pub(super) fn limit(&mut self, value: ValueId, [low, high]: [f32; 2], to: Encoding) -> ValueId {
        if to.dtype.is_float() {
            return self.clamp(value, bits(low), bits(high));
        }
        let (scale, zero_point) = if to.is_narrow() { (to.scale, to.zero_point) } else { (1.0, 0) };
        let (least, most) = to.bounds();
        let level = |real: f32| ((real / scale).round() as i64).saturating_add(zero_point);
        self.between(value, level(low).clamp(least, most), level(high).clamp(least, most))
    }

    /// A fused activation of the operator's result.
    pub(super) fn activate(&mut self, value: ValueId, activation: Activation) -> Result<ValueId> {
        let range = match activation {
            Activation::NONE => return Ok(value),
            Activation::RELU => [0.0, f32::INFINITY],
            Activation::RELU_N1_TO_1 => [-1.0, 1.0],
            Activation::RELU6 => [0.0, 6.0],
            other => return Err(unsupported(format!("the fused activation {other:?}"))),
        };
        Ok(self.limit(value, range, self.result()?))
    }
}
