//! Element types.

use super::open_enum::open_enum;

open_enum! {
    /// The element type of a tensor. It displays as in the text form: `i8`, `bool`, `f32`.
    pub enum DType {
        Bool = 1, "bool";
        I4 = 2, "i4";
        I8 = 3, "i8";
        I16 = 4, "i16";
        I32 = 5, "i32";
        I48 = 6, "i48";
        F32 = 7, "f32";
        F16 = 8, "f16";
        Bf16 = 9, "bf16";
        Shape = 10, "shape_t";
        F8E4M3 = 11, "f8e4m3";
        F8E5M2 = 12, "f8e5m2";
        F6E2M3 = 13, "f6e2m3";
        F6E3M2 = 14, "f6e3m2";
        F4E2M1 = 15, "f4e2m1";
        F8Ue8M0 = 16, "f8ue8m0";
        I64 = 17, "i64";
        MxInt8 = 18, "mxint8";
    }
}

impl DType {
    /// Bits that one element takes in a file; 0 for an unknown type. A bool takes a byte.
    pub const fn bits(self) -> u32 {
        use DType::*;
        match self {
            I4 | F4E2M1 => 4,
            Bool | I8 | F8E4M3 | F8E5M2 | F6E2M3 | F6E3M2 | F8Ue8M0 | MxInt8 => 8,
            I16 | F16 | Bf16 => 16,
            I32 | F32 => 32,
            I48 => 48,
            I64 | Shape => 64,
            Unknown(_) => 0,
        }
    }

    /// Whether this is a signed integer type. Bool and shapes are not.
    pub const fn is_integer(self) -> bool {
        use DType::*;
        matches!(self, I4 | I8 | I16 | I32 | I48 | I64)
    }

    /// Whether this is a floating-point type.
    pub const fn is_float(self) -> bool {
        use DType::*;
        matches!(self, F32 | F16 | Bf16 | F8E4M3 | F8E5M2 | F6E2M3 | F6E3M2 | F4E2M1 | F8Ue8M0)
    }

    /// The least and greatest value of an integer, bool or shape element.
    pub(crate) const fn bounds(self) -> Option<(i64, i64)> {
        match self {
            Self::Bool => Some((0, 1)),
            _ if self.is_integer() || matches!(self, Self::Shape) => {
                let unused = 64 - self.bits();
                Some((i64::MIN >> unused, i64::MAX >> unused))
            }
            _ => None,
        }
    }

    /// Bytes that `count` elements take in a file, unless that overflows.
    pub(crate) fn byte_len(self, count: u64) -> Option<u64> {
        Some(count.checked_mul(self.bits().into())?.div_ceil(8))
    }
}

impl serde::Serialize for DType {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
