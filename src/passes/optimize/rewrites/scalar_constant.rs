//! Replaces an operand whose elements are all the same by that one number, so that the NPU does not
//! read a whole tensor from flash.

use super::Rewrite;
use crate::edit::Build;
use crate::ir::ValueId;
use crate::optimize::draft::Draft;
use crate::optimize::{cone, trial};
use crate::target::cost;

pub(super) const REWRITE: Rewrite = Rewrite {
    name: "scalar-constant",
    summary: "uniform operand replaced by one number",
    is_early: false,
    apply,
};

fn apply(draft: &mut Draft<'_>, value: ValueId) -> bool {
    let op = draft.maker(value).filter(|op| cost::is_arithmetic(op.kind));
    let Some(&[a, b]) = op.and_then(cone::lanes) else { return false };
    let dims = draft[value].dims.clone();
    let sides = [(0, a, b), (1, b, a)].map(|(side, operand, other)| {
        let is_large = draft[operand].element_count() > Some(1);
        let has_shape = draft[other].dims == dims;
        (is_large && has_shape)
            .then(|| draft.range(operand).single().map(|number| (side, number)))?
    });
    trial::best_of(draft, value, sides.into_iter().flatten(), |draft, (side, number)| {
        let mut operands = [a, b];
        operands[side] = draft.scalar_like(a, number);
        Some(draft.repeat(value, &operands))
    })
}
