//! The U55 takes the greatest or least of int8 and int16 only.
//!
//! For flags, ANY is the greatest and ALL the least. An int32 tensor is reduced in a narrower
//! type if it came from one or fits one. Otherwise its axis is halved with MAXIMUM or MINIMUM
//! until one entry is left; the halves of an odd length overlap, which changes neither.

use crate::ir::DType::{I16, I32};
use crate::ir::OpKind::{self, ReduceAll, ReduceAny, ReduceMax, ReduceMin};
use crate::ir::{Attr, ValueId};
use crate::rewrite::emitter::{Apply, Call, Emitter, Lowered, Rule, When, around};

pub(super) const RULE: Rule = Rule {
    name: "reduce",
    summary: "a reduction runs in a narrower type, or by halving",
    when: When::Emulating,
    kinds: &[ReduceAll, ReduceAny, ReduceMax, ReduceMin],
    apply: Apply::Foreign(apply),
    examples: &[
        "%y: bool[2,1] = reduce_any %x: bool[2,3] {axis = 1}",
        "%y: bool[1,3] = reduce_all %x: bool[2,3] {axis = 0}",
        "%y: i32[2,1,3] = reduce_max %x: i32[2,7,3] {axis = 1}",
        "%y: i32[1] = reduce_min %x: i32[13] {axis = 0}",
        "%y: i32[2,1,1,2,1,3] = reduce_min %x: i32[2,1,3,2,1,3] {axis = 2}",
        "%y: i32[2,1] = reduce_max %x: i32[2,1] {axis = 1}",
        "%w: i32[2,5] = rescale %x: i8[2,5], i32(1518500250), i8(10), i8(9), i32(0)
         %y: i32[2,1] = reduce_max %w {axis = 1}",
        "%w: i32[2,5] = mul %a: i8[2,5], %b: i8[2,5], i8(0)\n%y: i32[1,5] = reduce_min %w {axis = 0}",
    ],
};

fn apply(op: &Call, e: &Emitter<'_>) -> Lowered {
    let kind = if matches!(op.kind, ReduceAny | ReduceMax) { ReduceMax } else { ReduceMin };
    let (x, axis) = (e.narrowest(op.inputs[0]), op.axis());
    if e.dtype(x) != I32 || e.dims(x)[axis] == 1 {
        return Ok(e.reduce(kind, x, axis));
    }
    // A RESCALE with one factor keeps the order, so it can come after the reduction.
    if let Some(mut rescale) = e.producer(x).filter(|it| it.from.bits() <= 16)
        && let Attr::Rescale { per_channel: false, input_unsigned: false, .. } = rescale.attr
    {
        rescale.op.inputs[0] = e.reduce(kind, rescale.inputs[0], axis);
        return Ok(e.op(OpKind::Rescale, rescale.attr.clone(), &rescale.inputs, I32));
    }
    if e.range(x).fits(I16) {
        return Ok(e.reduce(kind, e.compact(x), axis));
    }
    Ok(e.reshape(halve(kind, e.reshape(x, &around(&e.dims(x), axis)), e), &op.dims))
}

fn halve(kind: OpKind, mut x: ValueId, e: &Emitter<'_>) -> ValueId {
    while let length @ 2.. = e.dims(x)[1] {
        let half = length - length / 2;
        let (front, back) = (e.slice(x, 1, 0, half), e.slice(x, 1, length - half, half));
        x = if kind == ReduceMax { e.max(front, back) } else { e.min(front, back) };
    }
    x
}
