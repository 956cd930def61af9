//! `A * B` is the transpose of `B' * A'`. Vela makes two operations for each column of the result,
//! so the product of a few rows and a wide matrix is cheaper the other way round. A constant left
//! operand gets to the right this way too, where a convolution can take it.

use super::Rewrite;
use super::constant_matmul;
use crate::edit::Build;
use crate::ir::{DType, ValueId};
use crate::optimize::draft::Draft;
use crate::optimize::trial;
use crate::spec::typed::MatMul;

pub(super) const REWRITE: Rewrite = Rewrite {
    name: "swap-matmul",
    summary: "MATMUL computed as its transpose",
    is_early: true,
    apply,
};

fn apply(draft: &mut Draft<'_>, value: ValueId) -> bool {
    let Some((product, tail)) = draft.host_and_tail(value) else { return false };
    let Some(op) = draft.maker(product).and_then(MatMul::of) else { return false };
    if op.a.dtype != DType::I8 || tail.iter().any(|&step| draft.is_per_channel(step)) {
        return false;
    }
    let (a, b, zero_points) = (op.a.id, op.b.id, [op.b_zp.id, op.a_zp.id]);
    trial::attempt(draft, value, |draft| {
        let (left, right) = (draft.transposed(b, &[0, 2, 1])?, draft.transposed(a, &[0, 2, 1])?);
        let mut sums = draft.repeat(product, &[left, right, zero_points[0], zero_points[1]]);
        let dims = draft.dims(sums);
        sums = constant_matmul::as_convolution(draft, sums).unwrap_or(sums);
        let result = draft.repeat_tail(&tail, sums, 1)?;
        let result = draft.reshaped(result, &dims);
        draft.transposed(result, &[0, 2, 1])
    })
}
