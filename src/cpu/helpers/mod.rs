//! The functions that kernels share. Each is defined for every argument.
//!
//! `shared.rs` is both compiled here, for the evaluator, and printed into Rust firmware.
//! `shared.c` is its twin. The functions of `math.h` come from the platform.

mod shared;

use super::word::{Type, Word, float, from_float};

/// Definitions, each before its first use, with a blank line between them and none inside.
pub(super) const C_SOURCE: &str = include_str!("shared.c");
/// The same for vectors. Some are twins of the above, and end in `_x4`.
pub(super) const HELIUM_SOURCE: &str = include_str!("helium.c");
pub(super) const RUST_SOURCE: &str =
    concat!(include_str!("access.rs.in"), "\n", include_str!("shared.rs"));

/// A Rust type that stands for a [`Type`].
trait Native {
    const TYPE: Type;
    fn from_word(word: Word) -> Self;
    fn into_word(self) -> Word;
}

macro_rules! native {
    ($($native:ty, $type:ident, $from:expr, $into:expr;)*) => {$(
        impl Native for $native {
            const TYPE: Type = Type::$type;

            fn from_word(word: Word) -> Self {
                $from(word)
            }

            fn into_word(self) -> Word {
                $into(self)
            }
        }
    )*};
}

native! {
    bool, Bool, |word| word != 0, Word::from;
    i32, I32, |word| word as i32, Word::from;
    i64, I64, i64::from, Word::from;
    f32, F32, float, from_float;
}

/// What a call costs on a Cortex-M55.
#[derive(Clone, Copy)]
pub(super) struct Price {
    pub instructions: u64,
    /// At each call for a helper, which is inlined, and once for a function of `math.h`.
    pub bytes: u64,
}

macro_rules! helpers {
    (
        shared { $($helper:ident $name:ident($($parameter:ty),*) -> $result:ty, $cost:literal, $bytes:literal;)* }
        math { $($function:ident $c_name:ident($($real:ty),*) = $precise:ident, $math_cost:literal, $math_bytes:literal;)* }
    ) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub(super) enum Helper { $($helper,)* $($function,)* }

        impl Helper {
            pub(super) fn name(self) -> &'static str {
                match self {
                    $(Self::$helper => stringify!($name),)*
                    $(Self::$function => stringify!($c_name),)*
                }
            }

            pub(super) fn is_in_libm(self) -> bool {
                matches!(self, $(Self::$function)|*)
            }

            pub(super) fn parameters(self) -> &'static [Type] {
                match self {
                    $(Self::$helper => &[$(<$parameter>::TYPE),*],)*
                    $(Self::$function => &[$(<$real>::TYPE),*],)*
                }
            }

            pub(super) fn result(self) -> Type {
                match self {
                    $(Self::$helper => <$result>::TYPE,)*
                    _ => Type::F32,
                }
            }

            pub(super) fn price(self) -> Price {
                match self {
                    $(Self::$helper => Price { instructions: $cost, bytes: $bytes },)*
                    $(Self::$function => Price { instructions: $math_cost, bytes: $math_bytes },)*
                }
            }

            /// A function of `math.h` gives the nearest float here. A platform's may be a step off.
            pub(super) fn function(self) -> fn(&[Word]) -> Word {
                match self {
                    $(Self::$helper => |words| {
                        let mut words = words.iter().copied();
                        shared::$name($(next::<$parameter>(&mut words)),*).into_word()
                    },)*
                    $(Self::$function => |words| {
                        let mut words = words.iter().copied();
                        from_float(libm::$precise($(next::<$real>(&mut words).into()),*) as f32)
                    },)*
                }
            }
        }
    };
}

impl Helper {
    /// Whether the last bit of the result depends on the C library.
    pub(super) fn is_transcendental(self) -> bool {
        matches!(self, Self::Log | Self::Pow | Self::Sin | Self::Cos | Self::Erf)
    }
}

fn next<T: Native>(words: &mut impl Iterator<Item = Word>) -> T {
    T::from_word(words.next().unwrap_or(0))
}

// The two numbers are the `Price`.
helpers! {
    shared {
        AddI32 add_i32(i32, i32) -> i32, 1, 2;
        SubI32 sub_i32(i32, i32) -> i32, 1, 2;
        MulI32 mul_i32(i32, i32) -> i32, 1, 4;
        DivI32 div_i32(i32, i32) -> i32, 1, 4;
        AbsI32 abs_i32(i32) -> i32, 3, 6;
        AddI64 add_i64(i64, i64) -> i64, 2, 6;
        MulI64 mul_i64(i64, i64) -> i64, 4, 14;
        MulHigh mul_high(i32, i32) -> i32, 1, 4;
        MulFraction mul_fraction(i32, i32) -> i32, 5, 18;
        MinI32 min_i32(i32, i32) -> i32, 2, 6;
        MaxI32 max_i32(i32, i32) -> i32, 2, 6;
        ClampI32 clamp_i32(i32, i32, i32) -> i32, 5, 14;
        ClampI64 clamp_i64(i64, i64, i64) -> i64, 10, 36;
        ShiftLeft shift_left(i32, i32) -> i32, 2, 8;
        ShiftRight shift_right(i32, i32) -> i32, 2, 8;
        ShiftRightSigned shift_right_signed(i32, i32) -> i32, 2, 8;
        RoundShiftI32 round_shift_i32(i32, i32) -> i32, 7, 22;
        RoundShiftI64 round_shift_i64(i64, i32) -> i64, 14, 48;
        LeadingZeros leading_zeros(i32) -> i32, 1, 4;
        ReverseBits reverse_bits(i32, i32) -> i32, 14, 48;
        IsNan is_nan(f32) -> bool, 2, 8;
        MinOrNan min_or_nan(f32, f32) -> f32, 5, 20;
        MaxOrNan max_or_nan(f32, f32) -> f32, 5, 20;
        MinNumber min_number(f32, f32) -> f32, 5, 20;
        MaxNumber max_number(f32, f32) -> f32, 5, 20;
        SaturateI32 saturate_i32(f32) -> i32, 11, 52;
        SaturateI64 saturate_i64(f32) -> i64, 40, 72;
        Quantize quantize(f32, f32, i32, i32) -> i32, 16, 64;
        OddFloat odd_float(i32) -> f32, 8, 28;
        BitsOfFloat bits_of_float(f32) -> i32, 1, 4;
        FloatOfBits float_of_bits(i32) -> f32, 1, 4;
        UnpackBf16 unpack_bf16(i32) -> f32, 1, 6;
        UnpackFloat unpack_float(i32, i32, i32) -> f32, 12, 60;
        PackFloat pack_float(f32, i32, i32) -> i32, 17, 80;
        MulAddHalf mul_add_half(i32, i32, i32) -> i32, 60, 240;
    }
    math {
        Abs fabsf(f32) = fabs, 1, 4;
        Ceil ceilf(f32) = ceil, 1, 4;
        Floor floorf(f32) = floor, 1, 4;
        Rint rintf(f32) = rint, 1, 4;
        Sqrt sqrtf(f32) = sqrt, 10, 100;
        Log logf(f32) = log, 40, 700;
        Pow powf(f32, f32) = pow, 80, 1800;
        Sin sinf(f32) = sin, 42, 1000;
        Cos cosf(f32) = cos, 42, 1000;
        Erf erff(f32) = erf, 114, 1500;
    }
}
