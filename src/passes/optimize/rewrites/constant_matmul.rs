//! A MATMUL whose right operand is constant is a 1x1 CONV2D with those weights transposed: both sum
//! the same centred products. Vela runs a MATMUL on the elementwise unit, at about one product a
//! cycle, and a convolution on all the multipliers.

use super::Rewrite;
use crate::edit::{Build, Convolution};
use crate::ir::{DType, OpKind, ValueId};
use crate::optimize::draft::Draft;
use crate::optimize::trial;
use crate::ranges::Range;
use crate::spec::typed::MatMul;

pub(super) const REWRITE: Rewrite = Rewrite {
    name: "constant-matmul",
    summary: "MATMUL by a constant run as a convolution",
    is_early: true,
    apply,
};

fn apply(draft: &mut Draft<'_>, value: ValueId) -> bool {
    let Some((product, tail)) = draft.host_and_tail(value) else { return false };
    draft.made_by(product, OpKind::MatMul).is_some()
        && trial::attempt(draft, value, |draft| {
            let sums = as_convolution(draft, product)?;
            draft.repeat_tail(&tail, sums, 1)
        })
}

/// The result has rank 4.
pub(super) fn as_convolution(draft: &mut Draft<'_>, product: ValueId) -> Option<ValueId> {
    let op = MatMul::of(draft.maker(product)?).filter(|op| op.a.dtype.is_integer())?;
    let (&[1, rows, depth], &[1, _, columns]) = (&op.a.dims[..], &op.b.dims[..]) else {
        return None;
    };
    let weights = draft.elements(op.b.id)?;
    Range::spanning(weights.iter().copied()).filter(|span| span.fits(DType::I8))?;
    let how = Convolution {
        input_zp: op.a_zp.int(0)?,
        weight_zp: op.b_zp.int(0)?,
        ..Convolution::default()
    };
    let (input, sums) = (op.a.id, op.output.dtype);
    let original = draft.producer(product)?;
    draft.at(original);
    let column = |column| weights.iter().copied().skip(column).step_by(columns as usize);
    let weights =
        draft.constant(DType::I8, &[columns, 1, 1, depth], (0..columns as usize).flat_map(column));
    let (image, bias) =
        (draft.reshaped(input, &[1, 1, rows, depth]), draft.constant(sums, &[1], [0]));
    Some(draft.conv2d(image, weights, bias, how))
}
