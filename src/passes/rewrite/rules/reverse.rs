//! The U55 reverses int8 and int16, along any axis but the channels.
//!
//! So the last axis is reshaped onto the width. For int8 a short one is faster as a convolution
//! with a permutation matrix. An int32 tensor is cut into slices if the axis is short, and into
//! two int16 digits otherwise.

use crate::ir::DType::{I8, I16, I32};
use crate::ir::{Attr, OpKind, ValueId};
use crate::rewrite::emitter::{Apply, Call, Emitter, Lowered, Rule, When, around};

pub(super) const RULE: Rule = Rule {
    name: "reverse",
    summary: "the axis is moved to where the NPU can reverse it",
    when: When::Emulating,
    kinds: &[OpKind::Reverse],
    apply: Apply::Foreign(apply),
    examples: &[
        "%y: i8[2,5] = reverse %x: i8[2,5] {axis = 1}",
        "%y: i8[64,5] = reverse %x: i8[64,5] {axis = 1}",
        "%y: i16[5] = reverse %x: i16[5] {axis = 0}",
        "%y: bool[2,3] = reverse %x: bool[2,3] {axis = 1}",
        "%y: i32[3,2] = reverse %x: i32[3,2] {axis = 0}",
        "%y: i32[2,11] = reverse %x: i32[2,11] {axis = 1}",
        "%y: i32[2,1,9,1,1,2] = reverse %x: i32[2,1,9,1,1,2] {axis = 2}",
        "%y: i32[2,1] = reverse %x: i32[2,1] {axis = 1}",
    ],
};

const MAX_SLICES: i32 = 8;
/// The matrix grows with the square of the length, and pays for itself only over many rows.
const MAX_PERMUTED: i32 = 64;
const MIN_PERMUTED_ROWS: i32 = 32;

fn apply(op: &Call, e: &Emitter<'_>) -> Lowered {
    let view @ [outer, length, inner] = around(&op.dims, op.axis());
    if length == 1 {
        return Ok(op.inputs[0]);
    }
    let x = e.reshape(e.compact(op.inputs[0]), &view);
    let along_width = |x: ValueId| e.op(OpKind::Reverse, Attr::Axis { axis: 1 }, &[x], e.dtype(x));
    let reversed = match e.dtype(x) {
        I8 if inner == 1 && length <= MAX_PERMUTED && outer >= MIN_PERMUTED_ROWS => {
            let ones =
                (0..length * length).map(|it| (it / length + it % length == length - 1).into());
            let rows =
                e.dense(e.reshape(x, &[outer, length]), e.constant(I8, &[length, length], ones));
            e.to(e.assume(rows, e.range(x)), I8)
        }
        I32 if length <= MAX_SLICES => {
            let slices: Vec<_> = (0..length).rev().map(|at| e.slice(x, 1, at, 1)).collect();
            e.concat(&slices, 1)
        }
        I32 => e.join(&e.digits(x, I16, 2).into_iter().map(along_width).collect::<Vec<_>>(), I16),
        _ => along_width(x),
    };
    Ok(e.reshape(reversed, &op.dims))
}
