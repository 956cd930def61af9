//! Two SLICEs in a row are one. An operator can read through one SLICE, but a second is a copy.

use super::Rewrite;
use crate::ir::ValueId;
use crate::optimize::draft::Draft;
use crate::optimize::trial;
use crate::spec::typed::Slice;

pub(super) const REWRITE: Rewrite =
    Rewrite { name: "merge-slices", summary: "SLICE pair merged", is_early: true, apply };

fn apply(draft: &mut Draft<'_>, value: ValueId) -> bool {
    let Some(inner) = draft.maker(value).and_then(Slice::of) else { return false };
    let Some(outer) = draft.maker(inner.input.id).and_then(Slice::of) else { return false };
    let starts = outer.start.list().into_iter().zip(inner.start.list());
    let start: Vec<i32> = starts.map(|(outer, inner)| outer + inner).collect();
    let (input, size) = (outer.input.id, inner.output.dims.clone());
    trial::attempt(draft, value, |draft| Some(draft.sliced(input, &start, &size)))
}
