//! ARGMAX on any axis, type and number of classes.
//!
//! Each entry that equals the maximum is weighted by its distance from the end of the axis. The
//! greatest weight then belongs to the first of them, as TOSA asks.

use crate::ir::DType::I32;
use crate::ir::OpKind::{ArgMax, ReduceMax};
use crate::rewrite::emitter::{Apply, Call, Emitter, Lowered, Rule, When, around};

pub(super) const RULE: Rule = Rule {
    name: "argmax",
    summary: "the first maximum is found by masking a falling index",
    when: When::Emulating,
    kinds: &[ArgMax],
    apply: Apply::Foreign(apply),
    examples: &[
        "%y: i32[3] = argmax %x: i8[2,3] {axis = 0}",
        "%y: i32[2] = argmax %x: i8[2,300] {axis = 1}",
        "%y: i32[2,1] = argmax %x: i8[2,128,1] {axis = 1}",
        "%y: i32[] = argmax %x: i16[5] {axis = 0}",
        "%y: i32[2,3] = argmax %x: i16[2,1,3] {axis = 1}",
        "%y: i32[2,1,2,1,2] = argmax %x: i8[2,1,2,3,1,2] {axis = 3}",
        "%y: i32[1] = argmax %x: i8[1,33000] {axis = 1}",
    ],
};

fn apply(op: &Call, e: &Emitter<'_>) -> Lowered {
    let [outer, classes, inner] = around(&e.dims(op.inputs[0]), op.axis());
    // With nothing after it, the axis goes last, where the NPU reads it fastest.
    let (view, axis) =
        if inner == 1 { ([1, outer, classes], 2) } else { ([outer, classes, inner], 1) };
    let x = e.reshape(op.inputs[0], &view);
    let is_best = e.at_least(x, e.reduce(ReduceMax, x, axis));

    e.reserve(0, 4 * classes as u64)?;
    let last = i64::from(classes) - 1;
    let line = if axis == 2 { [1, 1, classes] } else { [1, classes, 1] };
    let weights = e.constant(I32, &line, (0..=last).rev());
    let best = e.reduce(ReduceMax, e.compact(e.mul(is_best, weights)), axis);
    Ok(e.reshape(e.sub(last, best), &op.dims))
}
