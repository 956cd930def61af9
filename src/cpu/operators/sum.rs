//! The accumulator of a convolution, a matrix product or an average.

use crate::cpu::builder::Builder;
use crate::cpu::expr::Expr;
use crate::cpu::helpers::Helper;
use crate::cpu::tensor::{Tensor, rounded};
use crate::cpu::word::Type;
use crate::ir::{DType, OpKind};

/// An element less its zero point.
pub(super) fn centred(tensor: &Tensor, index: Expr, zero_point: &Tensor) -> Expr {
    let value = tensor.read(index);
    if tensor.dtype.is_float() { value } else { value - zero_point.zero_point() }
}

pub(super) struct Sum {
    pub total: Expr,
    dtype: DType,
}

impl Sum {
    pub(super) fn new(code: &mut Builder<'_>, dtype: DType) -> Self {
        let kind = match dtype {
            DType::I32 => Type::I32,
            _ if dtype.is_float() => Type::F32,
            _ => Type::I64,
        };
        Self { total: code.variable("sum", Expr::Constant(kind, 0)), dtype }
    }

    /// An `I64` cannot overflow, since it takes fewer than 2^31 terms of 32 bits.
    pub(super) fn add(&self, code: &mut Builder<'_>, term: Expr) {
        let total = match self.total.kind() {
            Type::I32 => Expr::call(Helper::AddI32, [self.total.clone(), term]),
            _ => rounded(self.dtype, &self.total + term),
        };
        code.set(&self.total, total);
    }

    /// The factors have at most 16 bits, or are floats. As in Arm's reference model, a convolution
    /// rounds each product of narrow floats, and MATMUL rounds it only with the sum.
    pub(super) fn add_product(&self, code: &mut Builder<'_>, a: Expr, b: Expr) {
        let is_fused = code.op.kind == OpKind::MatMul;
        self.add(code, if is_fused { a * b } else { rounded(self.dtype, a * b) });
    }
}
