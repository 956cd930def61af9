//! Computes a group of operators whose last axis is short with that axis in front.
//!
//! A softmax over two classes fills an eighth of each brick, and its broadcasts keep Vela from
//! choosing another shape. The group [works in any layout](mover), so it is transposed at its ends.

use super::Rewrite;
use crate::ir::{OpKind, ValueId};
use crate::optimize::draft::Draft;
use crate::optimize::{mover, trial};
use crate::target::cost::{BRICK, LANES};

pub(super) const REWRITE: Rewrite = Rewrite {
    name: "long-rows",
    summary: "group with a short last axis computed with that axis first",
    is_early: false,
    apply,
};

fn apply(draft: &mut Draft<'_>, value: ValueId) -> bool {
    let &[.., rows, depth] = &draft[value].dims[..] else { return false };
    let is_last = draft.successors(value).all(|next| mover::tensors(draft, next).is_none());
    if !(2..=LANES).contains(&depth) || rows < BRICK || !is_last {
        return false;
    }
    let (region, last) = (mover::region(draft, value), draft[value].rank() as i32 - 1);
    let reduces = |&member: &ValueId| {
        draft
            .maker(member)
            .is_some_and(|op| op.kind != OpKind::Concat && op.attr.axis() == Some(last))
    };
    region.iter().any(reduces)
        && trial::attempt(draft, value, |draft| {
            let there: Vec<i32> = [last].into_iter().chain(0..last).collect();
            let result = mover::transposed(draft, value, &there, &region)?;
            draft.transposed(result, &(1..=last).chain([0]).collect::<Vec<_>>())
        })
}
