//! Lets an int32 ADD, SUB, MUL, MINIMUM, MAXIMUM or ABS of small values run on int8 or int16.
//!
//! Vela does that when each operand is a RESCALE by 1 from the same type. A CAST or an int32
//! constant in its place makes it widen everything first.

use super::Rewrite;
use crate::edit::Build;
use crate::ir::{DType, OpKind, ValueId};
use crate::optimize::draft::Draft;
use crate::optimize::trial;
use crate::ranges::Range;

pub(super) const REWRITE: Rewrite = Rewrite {
    name: "narrow-operands",
    summary: "int32 arithmetic moved to int8 or int16",
    is_early: false,
    apply,
};

fn apply(draft: &mut Draft<'_>, value: ValueId) -> bool {
    use OpKind::*;
    let Some(op) = draft.maker(value) else { return false };
    let count = match op.kind {
        Abs => 1,
        Add | Sub | Mul | Maximum | Minimum => 2,
        _ => return false,
    };
    let operands = op.inputs[..count].to_vec();
    let is_small = |&operand: &ValueId| draft.range(operand).fits(DType::I16);
    let before = |&operand: &ValueId| Some(draft.made_by(operand, Rescale)?.input(0).dtype);
    let is_done = operands.iter().all(|operand| {
        draft.before_widening(*operand).0 != *operand
            && before(operand).is_some()
            && before(operand) == before(&operands[0])
    });
    if op.input(0).dtype != DType::I32 || is_done || !operands.iter().all(is_small) {
        return false;
    }
    trial::best_of(draft, value, [DType::I8, DType::I16], |draft, dtype| {
        let widened = operands.iter().map(|&operand| {
            let (narrow, offset) = narrowed(draft, operand, dtype)?;
            draft.converted(narrow, DType::I32, offset)
        });
        let widened = widened.collect::<Option<Vec<_>>>()?;
        Some(draft.repeat(value, &widened))
    })
}

/// A tensor of `dtype`, and what to add to it to get `value`.
fn narrowed(draft: &mut Draft<'_>, value: ValueId, dtype: DType) -> Option<(ValueId, i64)> {
    let range = draft.range(value);
    let (source, offset) = draft.before_widening(value);
    if draft.dtype(source) == dtype {
        return Some((source, offset));
    }
    let zero_point = match dtype {
        DType::I8 if range.width() < 256 => 0.clamp(-128 - range.lo, 127 - range.hi),
        _ => 0,
    };
    if !(range + Range::exactly(zero_point)).fits(dtype) {
        return None;
    }
    let tensor = &draft[value];
    let narrow = if tensor.is_constant() {
        let elements: Vec<i64> = tensor.ints().map(|element| element + zero_point).collect();
        draft.constant(dtype, &draft.dims(value), elements)
    } else {
        draft.converted(source, dtype, offset + zero_point)?
    };
    Some((narrow, -zero_point))
}
