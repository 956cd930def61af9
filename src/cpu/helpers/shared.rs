pub(super) fn add_i32(a: i32, b: i32) -> i32 {
    a.wrapping_add(b)
}

pub(super) fn sub_i32(a: i32, b: i32) -> i32 {
    a.wrapping_sub(b)
}

pub(super) fn mul_i32(a: i32, b: i32) -> i32 {
    a.wrapping_mul(b)
}

pub(super) fn div_i32(a: i32, b: i32) -> i32 {
    a.checked_div(b).unwrap_or(0)
}

pub(super) fn abs_i32(value: i32) -> i32 {
    value.wrapping_abs()
}

pub(super) fn add_i64(a: i64, b: i64) -> i64 {
    a.wrapping_add(b)
}

pub(super) fn mul_i64(a: i64, b: i64) -> i64 {
    a.wrapping_mul(b)
}

// The upper half of the product.
pub(super) fn mul_high(a: i32, b: i32) -> i32 {
    ((i64::from(a) * i64::from(b)) >> 32) as i32
}

// `a * b / 2^31`, with a half rounded up. `b` is not negative.
pub(super) fn mul_fraction(a: i32, b: i32) -> i32 {
    ((i64::from(a) * i64::from(b) + 0x4000_0000) >> 31) as i32
}

pub(super) fn min_i32(a: i32, b: i32) -> i32 {
    a.min(b)
}

pub(super) fn max_i32(a: i32, b: i32) -> i32 {
    a.max(b)
}

pub(super) fn clamp_i32(value: i32, least: i32, greatest: i32) -> i32 {
    value.max(least).min(greatest)
}

pub(super) fn clamp_i64(value: i64, least: i64, greatest: i64) -> i64 {
    value.max(least).min(greatest)
}

pub(super) fn shift_left(value: i32, amount: i32) -> i32 {
    value << (amount & 31)
}

pub(super) fn shift_right(value: i32, amount: i32) -> i32 {
    (value as u32 >> (amount & 31)) as i32
}

pub(super) fn shift_right_signed(value: i32, amount: i32) -> i32 {
    value >> (amount & 31)
}

// Divides by a power of two, and rounds a half up.
pub(super) fn round_shift_i32(value: i32, amount: i32) -> i32 {
    let amount = amount & 31;
    if amount == 0 { value } else { (value >> amount) + ((value >> (amount - 1)) & 1) }
}

// Divides by a power of two, and rounds a half up.
pub(super) fn round_shift_i64(value: i64, amount: i32) -> i64 {
    let amount = amount & 63;
    if amount == 0 {
        return value;
    }
    let doubled = value >> (amount - 1);
    doubled - (doubled >> 1)
}

pub(super) fn leading_zeros(value: i32) -> i32 {
    value.leading_zeros() as i32
}

// The low `count` bits in the opposite order.
pub(super) fn reverse_bits(value: i32, count: i32) -> i32 {
    ((value as u32).reverse_bits() >> 1 >> (31 - count)) as i32
}

pub(super) fn is_nan(value: f32) -> bool {
    value.is_nan()
}

pub(super) fn min_or_nan(a: f32, b: f32) -> f32 {
    if a < b || is_nan(a) { a } else { b }
}

pub(super) fn max_or_nan(a: f32, b: f32) -> f32 {
    if a >= b || is_nan(a) { a } else { b }
}

pub(super) fn min_number(a: f32, b: f32) -> f32 {
    if a < b || is_nan(b) { a } else { b }
}

pub(super) fn max_number(a: f32, b: f32) -> f32 {
    if a >= b || is_nan(b) { a } else { b }
}

// NaN gives 0.
pub(super) fn saturate_i32(value: f32) -> i32 {
    value as i32
}

// NaN gives 0.
pub(super) fn saturate_i64(value: f32) -> i64 {
    value as i64
}

// `real / scale`, rounded with ties away from zero, and held between two bounds. NaN gives 0.
pub(super) fn quantize(real: f32, scale: f32, least: i32, most: i32) -> i32 {
    let halves = ((real / (0.5 * scale)) as i32).max(2 * least).min(2 * most);
    (halves + i32::from(halves > 0)) >> 1
}

// A float that rounds to bfloat16 as `value` itself does.
pub(super) fn odd_float(value: i32) -> f32 {
    let is_exact = value > -0x100_0000 && value < 0x100_0000;
    (if is_exact { value } else { (value | ((value & 0xff) + 0xff)) & !0xff }) as f32
}

pub(super) fn bits_of_float(value: f32) -> i32 {
    value.to_bits() as i32
}

pub(super) fn float_of_bits(bits: i32) -> f32 {
    f32::from_bits(bits as u32)
}

pub(super) fn unpack_bf16(bits: i32) -> f32 {
    f32::from_bits((bits as u32) << 16)
}

// The first bit pattern that is no finite number. E4M3 has no infinity, and one NaN.
fn float_limit(exponent_bits: i32, fraction_bits: i32) -> u32 {
    if exponent_bits == 4 { 0x7f } else { ((1 << exponent_bits) - 1) << fraction_bits }
}

// The value of a float16 or float8.
pub(super) fn unpack_float(bits: i32, exponent_bits: i32, fraction_bits: i32) -> f32 {
    let width = exponent_bits + fraction_bits;
    let rebias = 128u32 - (1 << (exponent_bits - 1));
    let magnitude = bits as u32 & ((1 << width) - 1);
    let mut word = (magnitude << (23 - fraction_bits)) + (rebias << 23);
    if magnitude < 1 << fraction_bits {
        let step = f32::from_bits((rebias + 1 - fraction_bits as u32) << 23);
        word = (magnitude as f32 * step).to_bits();
    } else if magnitude >= float_limit(exponent_bits, fraction_bits) {
        word |= 0x7f80_0000;
    }
    f32::from_bits(word | (bits as u32 >> width << 31))
}

// The nearest float16, bfloat16 or float8, with ties to even.
pub(super) fn pack_float(value: f32, exponent_bits: i32, fraction_bits: i32) -> i32 {
    let (width, dropped) = (exponent_bits + fraction_bits, 23 - fraction_bits);
    let rebias = 128u32 - (1 << (exponent_bits - 1));
    let word = value.to_bits() & 0x7fff_ffff;
    let magnitude = if word > 0x7f80_0000 {
        (1 << width) - 1
    } else if word < (rebias + 1) << 23 {
        // The last bit of this sum is worth the least subnormal.
        let anchor = (rebias + 1 + dropped as u32) << 23;
        (f32::from_bits(word) + f32::from_bits(anchor)).to_bits() - anchor
    } else {
        let half = (1 << (dropped - 1)) - 1 + ((word >> dropped) & 1);
        ((word - (rebias << 23) + half) >> dropped).min(float_limit(exponent_bits, fraction_bits))
    };
    (magnitude | (value.to_bits() >> 31 << width)) as i32
}

// `a * b + c` of float16s, rounded once: an inexact sum is made odd, so that it is no false tie.
pub(super) fn mul_add_half(a: i32, b: i32, c: i32) -> i32 {
    let (product, base) = (unpack_float(a, 5, 10) * unpack_float(b, 5, 10), unpack_float(c, 5, 10));
    let sum = base + product;
    let taken = sum - base;
    let lost = ((base - (sum - taken)) + (product - taken)) * sum;
    let is_inexact = lost.abs() > 0.0;
    let bits = (sum.to_bits() - u32::from(lost < 0.0)) | u32::from(is_inexact);
    pack_float(f32::from_bits(bits), 5, 10)
}
