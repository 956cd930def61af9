//! Vela unrolls the axes before the last three, one NPU operation for each index.
//!
//! Neighbouring axes that an operator treats alike can be merged by a RESHAPE, which costs
//! nothing. That is done for every operator a rule makes, and for an operator of the source that
//! would become thousands of NPU operations, or whose scalar operand Vela would misplace.

use crate::ir::OpKind::*;
use crate::ir::{Dims, OpView, ValueId};
use crate::rewrite::emitter::{Apply, Call, Decline, Emitter, Lowered, Rule, When, around};
use crate::target::{self, limits::MANY_NPU_OPERATIONS};

pub(super) const RULE: Rule = Rule {
    name: "merge-axes",
    summary: "axes are merged so that Vela does not unroll them",
    when: When::Sparing,
    kinds: &[
        Add,
        Sub,
        Mul,
        Maximum,
        Minimum,
        ArithmeticRightShift,
        LogicalLeftShift,
        Concat,
        Pad,
        Slice,
        Tile,
    ],
    apply: Apply::Any(apply),
    examples: &[
        "%y: i32[2,3,2,2,1] = sub %a: i32[1,1,1,1,1], %b: i32[2,3,2,2,1]",
        "%y: i32[1,1,2,3,2] = sub %a: i32[1,1,1,1,1], %b: i32[1,1,2,3,2]",
        "%y: i32[1,2100,1,2,1] = maximum %a: i32[1,2100,1,2,1], %b: i32[1,2100,1,1,1]",
        "%y: i8[2100,1,1,3] = concat %a: i8[2100,1,1,1], %b: i8[2100,1,1,2] {axis = 3}",
        "%y: i8[2100,1,1,2] = slice %x: i8[2103,1,2,3], shape(2, 0, 1, 1), shape(2100, 1, 1, 2)",
        "%y: i16[2101,1,3,2] = pad %x: i16[2100,1,1,1], shape(1, 0, 0, 0, 1, 1, 0, 1), i16(-7)",
        "%y: i8[4200,1,1,2] = tile %x: i8[2100,1,1,1], shape(2, 1, 1, 2)",
        "%y: i8[2500,2] = tile %x: i8[1,2], shape(2500, 1)",
    ],
};

/// Vela makes one copy for each repetition. Beyond this many, doubling takes fewer.
const MAX_REPETITIONS: i32 = 64;

fn apply(op: &Call, e: &Emitter<'_>) -> Lowered {
    let is_unrolled = op.dims.iter().rev().skip(3).any(|&dim| dim > 1) || op.kind == Tile;
    let threshold = if e.is_nested() { 2 } else { MANY_NPU_OPERATIONS };
    let is_costly = |op: OpView<'_>| is_unrolled && target::npu_operations(op) >= threshold;
    let needs_it = |op: OpView<'_>| target::misplaces_scalar(op) || is_costly(op);
    if !(is_unrolled || op.dims.len() > 4) || !e.view(op, |op| target::compiles(op) && needs_it(op))
    {
        return Err(Decline::Pass);
    }
    let x = op.inputs[0];
    let numbers = |operand: usize| e.ints(op.inputs[operand]).ok_or(Decline::Pass);
    match op.kind {
        Concat => {
            let parts: Vec<_> = op
                .inputs
                .iter()
                .map(|&it| e.reshape(it, &view(&e.dims(it), op.axis()).0))
                .collect();
            Ok(e.reshape(e.concat(&parts, view(&op.dims, op.axis()).1), &op.dims))
        }
        Slice => {
            let starts = numbers(1)?;
            Ok(axis_by_axis(x, &op.dims, e, |x, axis, at| {
                e.slice(x, at, starts[axis] as i32, op.dims[axis])
            }))
        }
        Pad => {
            let widths = numbers(1)?;
            Ok(axis_by_axis(x, &op.dims, e, |x, axis, at| {
                let widths = e.shape(
                    (0..6).map(|it| if it / 2 == at { widths[2 * axis + it % 2] } else { 0 }),
                );
                e.plain(Pad, &[x, widths, op.inputs[2]], e.dtype(x))
            }))
        }
        Tile if op.dims.len() <= 3
            && numbers(1)?.iter().all(|&it| it <= MAX_REPETITIONS.into()) =>
        {
            Err(Decline::Pass)
        }
        Tile => Ok(axis_by_axis(x, &op.dims, e, |x, axis, at| repeat(x, at, op.dims[axis], e))),
        _ => elementwise(op, e),
    }
}

/// `dims` as three axes, and which of them is `axis`. Channels stay last: the NPU moves eight at a
/// time, so a depth of 1 is as slow as a depth of 8.
fn view(dims: &[i32], axis: usize) -> ([i32; 3], usize) {
    match axis > 0 && axis + 1 == dims.len() {
        true => (around(dims, axis - 1), 2),
        false => (around(dims, axis), 1),
    }
}

/// Brings `x` to `dims` one axis at a time. `change` is given that axis and its place in a [`view`].
fn axis_by_axis(
    mut x: ValueId,
    dims: &[i32],
    e: &Emitter<'_>,
    change: impl Fn(ValueId, usize, usize) -> ValueId,
) -> ValueId {
    let mut current = e.dims(x);
    for (axis, &wanted) in dims.iter().enumerate() {
        if current[axis] != wanted {
            let (view, at) = view(&current, axis);
            x = change(e.reshape(x, &view), axis, at);
            current[axis] = wanted;
        }
    }
    e.reshape(x, dims)
}

fn repeat(x: ValueId, axis: usize, length: i32, e: &Emitter<'_>) -> ValueId {
    let own = e.dims(x)[axis];
    if length / own <= MAX_REPETITIONS {
        return e.plain(
            Tile,
            &[x, e.shape((0..3).map(|it| if it == axis { length / own } else { 1 }))],
            e.dtype(x),
        );
    }
    let half = repeat(x, axis, length / own / 2 * own, e);
    e.concat(&[half, half, x][..2 + (length / own % 2) as usize], axis)
}

/// Axes merge where each operand is broadcast along both or neither.
fn elementwise(op: &Call, e: &Emitter<'_>) -> Lowered {
    let (a, b) = (e.dims(op.inputs[0]), e.dims(op.inputs[1]));
    let axes: Vec<[i32; 2]> =
        a.iter().zip(&b).map(|(&a, &b)| [a, b]).filter(|it| *it != [1, 1]).collect();
    let groups = axes.chunk_by(|p, q| p.map(|it| it == 1) == q.map(|it| it == 1));
    let merged = |side: usize| -> Dims {
        groups.clone().map(|it| it.iter().map(|it| it[side]).product()).collect()
    };
    if groups.clone().count() == op.dims.len() {
        return Err(Decline::Pass);
    }
    let mut operands = op.inputs.clone();
    (0..2).for_each(|side| operands[side] = e.reshape(operands[side], &merged(side)));
    Ok(e.reshape(e.op(op.kind, op.attr.clone(), &operands, op.dtype), &op.dims))
}
