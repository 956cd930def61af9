//! A REDUCE_SUM over an inner axis, on a tensor too large for Vela to transpose.
//!
//! The axis is brought last by a TRANSPOSE of our own, which is cut into pieces if need be. The
//! terms keep their order, so no partial sum is new.

use crate::ir::OpKind;
use crate::rewrite::emitter::{Apply, Call, Emitter, Lowered, Rule, When, around};

pub(super) const RULE: Rule = Rule {
    name: "large-sum",
    summary: "the summed axis is moved last, or its slices are added",
    when: When::Emulating,
    kinds: &[OpKind::ReduceSum],
    apply: Apply::Foreign(apply),
    examples: &[
        "%y: i32[1,65537] = reduce_sum %x: i32[2,65537] {axis = 0}",
        "%y: i32[1,2] = reduce_sum %x: i32[65537,2] {axis = 0}",
    ],
};

/// Up to this many terms, adding slices is cheaper than transposing.
const MAX_ADDED_SLICES: i32 = 64;

fn apply(op: &Call, e: &Emitter<'_>) -> Lowered {
    let view @ [_, terms, _] = around(&e.dims(op.inputs[0]), op.axis());
    let x = e.reshape(op.inputs[0], &view);
    let sums = if terms <= MAX_ADDED_SLICES {
        (1..terms).fold(e.slice(x, 1, 0, 1), |sum, at| e.add(sum, e.slice(x, 1, at, 1)))
    } else {
        e.reduce(OpKind::ReduceSum, e.transpose(x, &[0, 2, 1]), 2)
    };
    Ok(e.reshape(sums, &op.dims))
}
