//! Lets an int32 ADD, SUB, MUL, MINIMUM, MAXIMUM or ABS of small values run on int8 or int16.
//!
//! Vela does that when each operand is a RESCALE by 1 from the same type. A CAST or an int32
//! constant in its place makes it widen everything first.

use super::Rewrite;
use crate::ir::{DType, OpKind, ValueId};
use crate::optimize::emit::Emitter;
use crate::optimize::graph::Graph;
use crate::optimize::rescaling::Rescaling;
use crate::optimize::trial;
use crate::ranges::Range;

pub(super) const REWRITE: Rewrite =
    Rewrite { name: "narrow-operands", summary: "int32 arithmetic moved to int8 or int16", apply };

fn apply(graph: &mut Graph<'_>, value: ValueId) -> bool {
    use OpKind::*;
    let Some(op) = graph.producer(value) else { return false };
    let count = match op.kind {
        Abs => 1,
        Add | Sub | Mul | Maximum | Minimum => 2,
        _ => return false,
    };
    let (operands, dims) = (op.inputs[..count].to_vec(), op.output().dims.clone());
    let is_small = |&it: &ValueId| graph.range(it).fits(DType::I16);
    if op.input(0).dtype != DType::I32 || !operands.iter().all(is_small) {
        return false;
    }
    trial::best_of(graph, value, [DType::I8, DType::I16], |emit, dtype| {
        let widened = operands.iter().map(|&operand| {
            let (narrow, offset) = narrowed(emit, operand, dtype)?;
            emit.convert(narrow, DType::I32, offset)
        });
        let widened = widened.collect::<Option<Vec<_>>>()?;
        emit.repeat(value, &widened, &dims, None)
    })
}

/// A tensor of `dtype`, and what to add to it to get `value`.
fn narrowed(emit: &mut Emitter<'_, '_>, value: ValueId, dtype: DType) -> Option<(ValueId, i64)> {
    let range = emit.graph.range(value);
    let (mut source, mut offset) = (value, 0);
    if let Some(op) = emit.graph.producer(value) {
        let unit = Rescaling::of(op).filter(Rescaling::is_unit);
        if op.kind == OpKind::Cast || unit.is_some() {
            (source, offset) = (op.inputs[0], unit.map_or(0, |it| -it.input_zp));
        }
    }
    if emit.dtype(source) == dtype {
        return Some((source, offset));
    }
    let zero_point = match dtype {
        DType::I8 if range.width() < 256 => 0.clamp(-128 - range.lo, 127 - range.hi),
        _ => 0,
    };
    if !(range + Range::exactly(zero_point)).fits(dtype) {
        return None;
    }
    let tensor = &emit.graph.block[value];
    let narrow = if tensor.is_constant() {
        let elements: Vec<i64> = tensor.ints().map(|element| element + zero_point).collect();
        emit.constant(dtype, &emit.dims(value), elements)
    } else {
        emit.convert(source, dtype, offset + zero_point)?
    };
    Some((narrow, -zero_point))
}
