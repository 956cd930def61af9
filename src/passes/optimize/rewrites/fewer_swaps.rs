//! Replaces a TRANSPOSE, with the RESHAPEs and TRANSPOSEs before it, by the
//! [cheapest swaps](Permutation) that put every element in the same place.

use super::Rewrite;
use crate::ir::{OpKind, ValueId};
use crate::optimize::draft::Draft;
use crate::optimize::permutation::Permutation;
use crate::optimize::trial;

pub(super) const REWRITE: Rewrite = Rewrite {
    name: "fewer-swaps",
    summary: "TRANSPOSEs and RESHAPEs done in fewer passes",
    is_early: false,
    apply,
};

fn apply(draft: &mut Draft<'_>, value: ValueId) -> bool {
    draft.made_by(value, OpKind::Transpose).is_some()
        && trial::best_of(draft, value, [false, true], |draft, repeats_work| {
            Permutation::behind(draft, value, repeats_work).build(draft)
        })
}
