//! Keeps the proof that an int32 MUL does not wrap, where that rests on the shape of the graph.
//!
//! [`wrapping`] knows that the products in a softmax's reciprocal fit, but not once they have been
//! reshaped or cut out for a trial, and its cure is dear. `x * c` is `(x * 2c + 1) >> 1`, and TOSA
//! requires a MUL that shifts to fit. So that spelling says the same, and needs no proof.

use super::draft::Draft;
use crate::edit::Build;
use crate::ir::{DType, HashSet, ValueId};
use crate::ranges::Range;
use crate::spec::typed::Mul;
use crate::wrapping;

/// Respells each such product by a number. Returns whether there was one.
pub(super) fn pin(draft: &mut Draft<'_>) -> bool {
    let unproved = |value: ValueId| {
        let op = Mul::of(draft.maker(value)?).filter(|op| op.left.dtype == DType::I32)?;
        let number =
            draft.range(op.right.id).single().filter(|_| op.left.dims == op.output.dims)?;
        let seems_to_wrap = !(draft.range(op.left.id) * Range::exactly(number)).fits(DType::I32);
        let can_double = op.shift.int(0) == Some(0) && Range::exactly(2 * number).fits(DType::I32);
        (seems_to_wrap && can_double).then_some((draft.producer(value)?, number))
    };
    let mut products: Vec<_> = draft.block().value_ids().filter_map(unproved).collect();
    if !products.is_empty() {
        let wrapping: HashSet<_> = wrapping::find(draft.block()).into_iter().collect();
        products.retain(|(op, _)| !wrapping.contains(op));
    }
    for &(op, number) in &products {
        draft.at(op);
        let (factor, old) = (draft.operands(op)[0], draft.results(op)[0]);
        let doubled = draft.scalar_like(factor, 2 * number);
        let new = draft.mul(factor, doubled, 1);
        draft.replace_uses(old, new);
    }
    !products.is_empty()
}
