//! Computes an operator on constants beforehand, where that takes little or no more flash.

use super::Rewrite;
use crate::ir::ValueId;
use crate::optimize::draft::Draft;
use crate::optimize::trial;
use crate::target;

pub(super) const REWRITE: Rewrite = Rewrite {
    name: "fold-constant",
    summary: "operator on constants computed beforehand",
    is_early: false,
    apply,
};

/// In bytes.
const MAX_GROWTH: u64 = 1024;

fn apply(draft: &mut Draft<'_>, value: ValueId) -> bool {
    let Some(op) = draft.maker(value).filter(|&op| !target::is_erased(op)) else { return false };
    if !op.input_values().all(|operand| operand.is_constant()) || draft.is_output(value) {
        return false;
    }
    let private = op.inputs.iter().filter(|&&operand| draft.uses(operand) == 1);
    let freed: u64 = private.filter_map(|&operand| draft[operand].byte_len()).sum();
    op.output().byte_len().is_some_and(|size| size <= freed + MAX_GROWTH)
        && trial::attempt(draft, value, |draft| draft.folded(value))
}
