//! TOSA's float formats.
//!
//! Kernels compute in `f64` and round once more to the result's format. For a sum or product that
//! equals rounding the exact result, because `f64` has over twice the precision of any of them.

use crate::ir::DType;

/// A binary format with subnormals.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Format {
    exponent_bits: u32,
    fraction_bits: u32,
    /// E4M3 spends the top exponent on finite values, but for one NaN.
    has_infinity: bool,
}

impl Format {
    pub(crate) fn of(dtype: DType) -> Option<Self> {
        let (exponent_bits, fraction_bits) = match dtype {
            DType::F32 => (8, 23),
            DType::F16 => (5, 10),
            DType::Bf16 => (8, 7),
            DType::F8E4M3 => (4, 3),
            DType::F8E5M2 => (5, 2),
            _ => return None,
        };
        Some(Self { exponent_bits, fraction_bits, has_infinity: dtype != DType::F8E4M3 })
    }

    /// The value of a bit pattern. Bits above the format's own are ignored.
    pub(crate) fn decode(self, bits: i64) -> f64 {
        let (full_exponent, full_fraction) = (ones(self.exponent_bits), ones(self.fraction_bits));
        let exponent = bits >> self.fraction_bits & full_exponent;
        let fraction = bits & full_fraction;
        let magnitude = match (exponent == full_exponent, self.has_infinity) {
            (true, true) if fraction == 0 => f64::INFINITY,
            (true, true) => f64::NAN,
            (true, false) if fraction == full_fraction => f64::NAN,
            _ => {
                let leading_one = i64::from(exponent != 0) << self.fraction_bits;
                (leading_one + fraction) as f64 * self.spacing(exponent - self.bias())
            }
        };
        let negative = bits >> (self.exponent_bits + self.fraction_bits) & 1 == 1;
        if negative { -magnitude } else { magnitude }
    }

    /// The bit pattern of a value that this format has.
    pub(crate) fn encode(self, value: f64) -> i64 {
        let sign = 1 << (self.exponent_bits + self.fraction_bits);
        if value.is_nan() {
            return sign - 1;
        }
        let magnitude = if value.is_infinite() {
            ones(self.exponent_bits) << self.fraction_bits
        } else {
            // The leading one of a normal value carries into the exponent.
            let exponent = (exponent_of(value) + self.bias()).max(1) - 1;
            (exponent << self.fraction_bits) + (value.abs() / self.ulp(value)) as i64
        };
        if value.is_sign_negative() { sign | magnitude } else { magnitude }
    }

    /// The nearest value of this format, ties to even. Overflow gives infinity, or else NaN.
    pub(crate) fn round(self, value: f64) -> f64 {
        if self.fraction_bits == f32::MANTISSA_DIGITS - 1 {
            return (value as f32).into();
        }
        let spacing = self.ulp(value);
        let rounded = (value / spacing).round_ties_even() * spacing;
        if rounded.abs() <= self.greatest() {
            rounded
        } else if self.has_infinity {
            value * f64::INFINITY
        } else {
            f64::NAN
        }
    }

    /// The greatest finite value.
    pub(crate) fn greatest(self) -> f64 {
        let all_ones = ones(self.exponent_bits + self.fraction_bits);
        self.decode(all_ones - if self.has_infinity { 1 << self.fraction_bits } else { 1 })
    }

    pub(crate) fn least_normal(self) -> f64 {
        self.decode(1 << self.fraction_bits)
    }

    /// The gap between neighbouring values around `value`.
    pub(crate) fn ulp(self, value: f64) -> f64 {
        self.spacing(exponent_of(value))
    }

    /// The gap between neighbouring values around `2^exponent`.
    fn spacing(self, exponent: i64) -> f64 {
        let power = exponent.max(1 - self.bias()) - i64::from(self.fraction_bits);
        f64::from_bits(((power + 1023) as u64) << 52)
    }

    fn bias(self) -> i64 {
        ones(self.exponent_bits - 1)
    }
}

fn exponent_of(value: f64) -> i64 {
    (value.to_bits() >> 52 & 0x7ff) as i64 - 1023
}

fn ones(count: u32) -> i64 {
    (1 << count) - 1
}

/// The cell for a value of any format: its `f32` bits, with a single NaN so that cells compare.
pub(crate) fn store(value: f64) -> i32 {
    (if value.is_nan() { f32::NAN } else { value as f32 }).to_bits() as i32
}

pub(crate) fn load(cell: i32) -> f64 {
    f32::from_bits(cell as u32).into()
}

#[cfg(test)]
mod tests {
    use half::{bf16, f16};

    use super::*;

    #[test]
    fn sixteen_bit_formats_agree_with_the_half_crate() {
        let (half, brain) = (Format::of(DType::F16).unwrap(), Format::of(DType::Bf16).unwrap());
        let mut rng = fastrand::Rng::with_seed(1);
        for bits in 0..=u16::MAX {
            assert_eq!(store(half.decode(bits.into())), store(f16::from_bits(bits).to_f64()));
            assert_eq!(store(brain.decode(bits.into())), store(bf16::from_bits(bits).to_f64()));
            // Few low bits are set, so that ties are common.
            let value = f32::from_bits(u32::from(bits) << 16 | rng.u32(..) & 0xf001);
            assert_eq!(store(half.round(value.into())), store(f16::from_f32(value).to_f64()));
            assert_eq!(store(brain.round(value.into())), store(bf16::from_f32(value).to_f64()));
        }
    }

    #[test]
    fn encoding_undoes_decoding() {
        for dtype in [DType::F8E4M3, DType::F8E5M2, DType::F16, DType::Bf16, DType::F32] {
            let format = Format::of(dtype).unwrap();
            for bits in (0..1 << dtype.bits()).step_by(if dtype == DType::F32 { 65_521 } else { 1 })
            {
                let value = format.decode(bits);
                assert!(format.encode(value) == bits || value.is_nan(), "{dtype} {bits:#x}");
            }
            assert!(format.decode(format.encode(f64::NAN)).is_nan());
        }
    }

    #[test]
    fn eight_bit_formats_do_not_saturate() {
        let (e4, e5) = (Format::of(DType::F8E4M3).unwrap(), Format::of(DType::F8E5M2).unwrap());
        assert_eq!((e4.greatest(), e5.greatest()), (448.0, 57344.0));
        assert_eq!((e4.decode(1), e4.round(464.0)), (1.0 / 512.0, 448.0));
        assert!(e4.round(465.0).is_nan() && e4.round(f64::INFINITY).is_nan());
        assert_eq!(e5.round(-61440.0), f64::NEG_INFINITY);
    }
}
