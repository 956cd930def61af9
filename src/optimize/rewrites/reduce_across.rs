//! Turns a REDUCE_MAX or REDUCE_MIN along the last axis into one across rows.
//!
//! The pooling unit works on eight channels at once, and Vela gives it just one for the last axis.

use super::Rewrite;
use crate::ir::{Attr, OpKind, ValueId};
use crate::optimize::cost::LANES;
use crate::optimize::emit::Emitter;
use crate::optimize::graph::Graph;
use crate::optimize::trial;
use crate::target::limits::MAX_AXIS;

pub(super) const REWRITE: Rewrite = Rewrite {
    name: "reduce-across",
    summary: "maximum or minimum along the last axis taken across rows",
    apply,
};

/// Reduces a tensor, seen as `[rows, length]`, in the manner of another value's operator.
type Form = fn(&mut Emitter<'_, '_>, ValueId, ValueId, [i32; 2]) -> Option<ValueId>;

fn apply(graph: &mut Graph<'_>, value: ValueId) -> bool {
    let is_extreme = |kind| matches!(kind, OpKind::ReduceMax | OpKind::ReduceMin);
    let Some(op) = graph.producer(value).filter(|op| is_extreme(op.kind)) else { return false };
    let (input, dims) = (op.inputs[0], op.output().dims.clone());
    let Some(axis) = op.attr.axis().map(|axis| axis as usize) else { return false };
    let rows = op.output().element_count().filter(|&rows| rows <= MAX_AXIS as u64);
    let Some(rows) = rows.filter(|_| dims[axis..].iter().all(|&dim| dim == 1)) else {
        return false;
    };
    let view = [rows as i32, op.input(0).dims[axis]];
    trial::best_of(graph, value, [transposed as Form, folded], |emit, form| {
        let result = form(emit, value, input, view)?;
        Some(emit.reshape(result, &dims))
    })
}

fn transposed(
    emit: &mut Emitter<'_, '_>,
    like: ValueId,
    input: ValueId,
    view: [i32; 2],
) -> Option<ValueId> {
    let rows = emit.reshape(input, &view);
    let columns = emit.transpose(rows, &[1, 0]);
    reduce(emit, like, columns, 0)
}

/// Each row becomes a matrix, which is reduced down its columns and then along what is left.
fn folded(
    emit: &mut Emitter<'_, '_>,
    like: ValueId,
    input: ValueId,
    [rows, length]: [i32; 2],
) -> Option<ValueId> {
    let width = (2..=2 * LANES).filter(|width| length % width == 0 && *width < length);
    let width = width.max_by_key(|&width| (width == LANES, width))?;
    let matrices = emit.reshape(input, &[rows, length / width, width]);
    let partial = reduce(emit, like, matrices, 1)?;
    reduce(emit, like, partial, 2)
}

fn reduce(emit: &mut Emitter<'_, '_>, like: ValueId, input: ValueId, axis: i32) -> Option<ValueId> {
    let nan_mode = emit.graph.producer(like)?.attr.nan_mode()?;
    let mut dims = emit.dims(input);
    dims[axis as usize] = 1;
    emit.repeat(like, &[input], &dims, Some(Attr::AxisNan { axis, nan_mode }))
}
