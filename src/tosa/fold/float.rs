//! Float constants, which the IR holds as bit patterns.

use half::{bf16, f16};

use crate::ir::DType;

/// The number with these bits. `None` for the block-scaled types that came after TOSA 1.0.
pub(crate) fn decode(bits: i64, dtype: DType) -> Option<f64> {
    Some(match dtype {
        DType::F32 => f32::from_bits(bits as u32).into(),
        DType::F16 => f16::from_bits(bits as u16).to_f64(),
        DType::Bf16 => bf16::from_bits(bits as u16).to_f64(),
        DType::F8E5M2 => f16::from_bits((bits as u16) << 8).to_f64(),
        DType::F8E4M3 if bits & 0x7f == 0x7f => f64::NAN,
        // Placed under the sign of an f16, whose exponent bias is greater by 8.
        DType::F8E4M3 => {
            f16::from_bits(((bits & 0x80) << 8 | (bits & 0x7f) << 7) as u16).to_f64() * 256.0
        }
        _ => return None,
    })
}

/// The bits of the nearest number, ties to even. `None` for the 8-bit and smaller types.
pub(crate) fn encode(number: f64, dtype: DType) -> Option<i64> {
    Some(match dtype {
        DType::F32 => ((number as f32).to_bits() as i32).into(),
        DType::F16 => (f16::from_f32(to_odd(number)).to_bits() as i16).into(),
        DType::Bf16 => (bf16::from_f32(to_odd(number)).to_bits() as i16).into(),
        _ => return None,
    })
}

/// Rounds to the neighbouring f32 with an odd mantissa, so that a second rounding sees no false tie.
fn to_odd(number: f64) -> f32 {
    let nearest = number as f32;
    match nearest.to_bits() % 2 {
        0 if f64::from(nearest) < number => nearest.next_up(),
        0 if f64::from(nearest) > number => nearest.next_down(),
        _ => nearest,
    }
}
