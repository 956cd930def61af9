//! Operators that collapse one axis.

use super::grid::{generate, read};
use super::require_fit;
use crate::ir::{OpKind, OpView};

pub(super) fn evaluate(op: OpView<'_>) -> Option<Vec<i64>> {
    let (input, result) = (op.input(0), op.output());
    let axis = op.attr.axis()? as usize;
    generate(result, |mut at| {
        if op.kind == OpKind::ArgMax {
            at.insert(axis, 0);
        }
        let mut lane = (0..(*input.dims.get(axis)?).into()).filter_map(|position| {
            at[axis] = position;
            read(input, &at)
        });
        match op.kind {
            OpKind::ReduceMax | OpKind::ReduceAny => lane.max(),
            OpKind::ReduceMin | OpKind::ReduceAll => lane.min(),
            OpKind::ReduceSum => lane.try_fold(0, |sum, it| require_fit(sum + it, result.dtype)),
            // Of equal keys `min_by_key` keeps the first, as ARGMAX must.
            OpKind::ArgMax => lane.zip(0..).min_by_key(|&(it, _)| !it).map(|(_, index)| index),
            _ => None,
        }
    })
}
