//! The types of values in registers and in memory.

use crate::ir::DType;

/// A value of any [`Type`]: an integer with its sign, 0 or 1, or the bits of a float.
pub(super) type Word = i64;

pub(super) fn float(word: Word) -> f32 {
    f32::from_bits(word as u32)
}

pub(super) fn from_float(value: f32) -> Word {
    value.to_bits().into()
}

/// What an expression yields.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Type {
    Bool,
    I32,
    I64,
    F32,
}

impl Type {
    /// An integer or bool as this type.
    pub(super) fn converted(self, word: Word) -> Word {
        match self {
            Self::Bool => (word != 0).into(),
            Self::I32 => (word as i32).into(),
            Self::I64 => word,
            Self::F32 => from_float(word as f32),
        }
    }

    /// Of a float or a bool.
    pub(super) fn negated(self, word: Word) -> Word {
        if self == Self::F32 { from_float(-float(word)) } else { word ^ 1 }
    }
}

/// An element in memory. Bools and narrow floats are unsigned integers there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Cell {
    I8,
    U8,
    I16,
    U16,
    I32,
    I64,
    F32,
}

impl Cell {
    pub(super) fn of(dtype: DType) -> Option<Self> {
        Some(match dtype {
            DType::I4 | DType::I8 => Self::I8,
            DType::Bool | DType::F8E4M3 | DType::F8E5M2 => Self::U8,
            DType::I16 => Self::I16,
            DType::F16 | DType::Bf16 => Self::U16,
            DType::I32 => Self::I32,
            DType::I48 | DType::I64 | DType::Shape => Self::I64,
            DType::F32 => Self::F32,
            _ => return None,
        })
    }

    pub(super) fn size(self) -> u64 {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::I32 | Self::F32 => 4,
            Self::I64 => 8,
        }
    }

    pub(super) fn loaded(self) -> Type {
        match self {
            Self::I64 => Type::I64,
            Self::F32 => Type::F32,
            _ => Type::I32,
        }
    }

    /// What is loaded once `word` has been stored.
    pub(super) fn truncated(self, word: Word) -> Word {
        match self {
            Self::I8 => (word as i8).into(),
            Self::U8 => (word as u8).into(),
            Self::I16 => (word as i16).into(),
            Self::U16 => (word as u16).into(),
            Self::I32 => (word as i32).into(),
            Self::F32 => (word as u32).into(),
            Self::I64 => word,
        }
    }
}
