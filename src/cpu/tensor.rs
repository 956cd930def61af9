//! An operand or result as a kernel sees it.

use super::expr::{Buffer, Expr};
use super::helpers::Helper;
use super::routine::Address;
use super::word::{Cell, Type, Word};
use crate::ir::{DType, Value};

#[derive(Clone)]
pub(super) struct Tensor {
    pub buffer: Buffer,
    pub dtype: DType,
    pub cell: Cell,
    pub dims: Vec<i64>,
    /// The value of every element, if that stands in the code.
    pub baked: Option<Word>,
}

impl Tensor {
    /// The builder has made sure that `value` has a cell.
    pub(super) fn of(buffer: Buffer, value: &Value<'_>) -> Self {
        let dims = value.dims.iter().map(|&dim| dim.into()).collect();
        let cell = Cell::of(value.dtype).unwrap_or(Cell::U8);
        Self { buffer, dtype: value.dtype, cell, dims, baked: None }
    }

    pub(super) fn count(&self) -> i64 {
        self.dims.iter().product()
    }

    pub(super) fn strides(&self) -> Vec<i64> {
        (0..self.dims.len()).map(|axis| self.dims[axis + 1..].iter().product()).collect()
    }

    /// The same elements under another shape.
    pub(super) fn shaped(&self, dims: &[i64]) -> Self {
        Self { dims: dims.to_vec(), ..self.clone() }
    }

    /// The index of the element at `coordinates`.
    pub(super) fn at<'e>(&self, coordinates: impl IntoIterator<Item = &'e Expr>) -> Expr {
        let axes = self.dims.iter().zip(coordinates);
        axes.fold(0.into(), |outer, (&extent, coordinate)| outer * extent + coordinate)
    }

    pub(super) fn address(&self, index: Expr) -> Address {
        Address { buffer: self.buffer, index }
    }

    /// An element as memory holds it.
    pub(super) fn load(&self, index: Expr) -> Expr {
        match self.baked {
            Some(word) => self.literal(word),
            None => Expr::Load(self.cell, self.buffer, index.into()),
        }
    }

    /// What [`load`](Self::load) gives for an element with these bits.
    pub(super) fn literal(&self, bits: Word) -> Expr {
        Expr::Constant(self.cell.loaded(), self.cell.truncated(bits))
    }

    /// An element as a number or a bool.
    pub(super) fn read(&self, index: Expr) -> Expr {
        decode(self.dtype, self.load(index))
    }

    /// The zero point that this operand holds. TOSA requires 0 of all signed types but `i8`.
    pub(super) fn zero_point(&self) -> Expr {
        if self.dtype == DType::I8 { self.load(0.into()) } else { 0.into() }
    }

    /// The least and greatest value of an integer.
    pub(super) fn bounds(&self) -> (i64, i64) {
        self.dtype.bounds().unwrap_or_default()
    }
}

/// The low `bits` of an integer, without a sign.
pub(super) fn masked(value: Expr, bits: u32) -> Expr {
    value & ((1 << bits) - 1)
}

/// The low `bits` of an integer, with their sign.
pub(super) fn wrapped(value: Expr, bits: u32) -> Expr {
    let sign = 1i64 << (bits - 1);
    (masked(value, bits) ^ sign) - sign
}

/// The bits of the exponent and of the fraction, for a float that is narrower than `f32`.
fn narrow_format(dtype: DType) -> Option<[Expr; 2]> {
    let widths: [i64; 2] = match dtype {
        DType::F16 => [5, 10],
        DType::Bf16 => [8, 7],
        DType::F8E4M3 => [4, 3],
        DType::F8E5M2 => [5, 2],
        _ => return None,
    };
    Some(widths.map(Expr::from))
}

/// The number or bool that a cell stands for.
pub(super) fn decode(dtype: DType, cell: Expr) -> Expr {
    match (dtype, narrow_format(dtype)) {
        (DType::Bool, _) => cell.to(Type::Bool),
        (DType::Bf16, _) => Expr::call(Helper::UnpackBf16, [cell]),
        (_, Some([exponent, fraction])) => {
            Expr::call(Helper::UnpackFloat, [cell, exponent, fraction])
        }
        _ => cell,
    }
}

/// The cell for a number or bool. A float is rounded to the nearest.
pub(super) fn encode(dtype: DType, value: Expr) -> Expr {
    match narrow_format(dtype) {
        Some([exponent, fraction]) => Expr::call(Helper::PackFloat, [value, exponent, fraction]),
        None => value,
    }
}

/// A float with the precision of `dtype`.
pub(super) fn rounded(dtype: DType, value: Expr) -> Expr {
    decode(dtype, encode(dtype, value))
}
