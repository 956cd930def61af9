//! Two RESHAPEs in a row are one, or none. Vela copies a tensor that is reshaped for only some of
//! its readers, so this can save more than an operator.

use super::Rewrite;
use crate::ir::{OpKind, ValueId};
use crate::optimize::graph::Graph;
use crate::optimize::trial;

pub(super) const REWRITE: Rewrite =
    Rewrite { name: "merge-reshapes", summary: "RESHAPE pair merged or cancelled", apply };

fn apply(graph: &mut Graph<'_>, value: ValueId) -> bool {
    let Some(op) = graph.made_by(value, OpKind::Reshape) else { return false };
    let (input, dims) = (op.inputs[0], op.output().dims.clone());
    (op.input(0).dims == dims || graph.made_by(input, OpKind::Reshape).is_some())
        && trial::best_of(graph, value, [()], |emit, ()| Some(emit.reshape(input, &dims)))
}
