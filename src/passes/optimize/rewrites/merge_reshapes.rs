//! Two RESHAPEs in a row are one, or none. Vela copies a tensor that is reshaped for only some of
//! its readers, so this can save more than an operator.

use super::Rewrite;
use crate::ir::{OpKind, ValueId};
use crate::optimize::draft::Draft;
use crate::optimize::trial;

pub(super) const REWRITE: Rewrite = Rewrite {
    name: "merge-reshapes",
    summary: "RESHAPE pair merged or cancelled",
    is_early: false,
    apply,
};

fn apply(draft: &mut Draft<'_>, value: ValueId) -> bool {
    let Some(op) = draft.made_by(value, OpKind::Reshape) else { return false };
    let input = op.inputs[0];
    (op.input(0).dims == op.output().dims || draft.made_by(input, OpKind::Reshape).is_some())
        && trial::attempt(draft, value, |_| Some(input))
}
