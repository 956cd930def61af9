//! Two SLICEs in a row are one. An operator can read through one SLICE, but a second is a copy.

use super::Rewrite;
use crate::ir::{OpKind, ValueId};
use crate::optimize::graph::Graph;
use crate::optimize::trial;

pub(super) const REWRITE: Rewrite =
    Rewrite { name: "merge-slices", summary: "SLICE pair merged", apply };

fn apply(graph: &mut Graph<'_>, value: ValueId) -> bool {
    let Some(inner) = graph.made_by(value, OpKind::Slice) else { return false };
    let Some(outer) = graph.made_by(inner.inputs[0], OpKind::Slice) else { return false };
    let start: Vec<i64> =
        outer.input(1).ints().zip(inner.input(1).ints()).map(|(a, b)| a + b).collect();
    let (input, dims) = (outer.inputs[0], inner.output().dims.clone());
    trial::best_of(graph, value, [()], |emit, ()| {
        let start = emit.shape(start.iter().copied());
        emit.repeat(value, &[input, start], &dims, None)
    })
}
