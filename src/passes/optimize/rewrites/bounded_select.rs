//! A SELECT between int8 or int16 tensors, with no int32 tensor.
//!
//! A *bound* is looked up from the condition. Against the greatest value of the type a MINIMUM
//! keeps its operand, and against the least it gives the least, which the MAXIMUM of both sides
//! then ignores. A side that is one number is a bound already, as in an attention mask.

use super::Rewrite;
use crate::edit::{Build, Rescale};
use crate::ir::{DType, OpKind, ValueId};
use crate::optimize::draft::Draft;
use crate::optimize::trial;
use crate::ranges::Range;
use crate::spec::typed::Select;

pub(super) const REWRITE: Rewrite = Rewrite {
    name: "bounded-select",
    summary: "int8 or int16 SELECT respelled with MINIMUM and MAXIMUM",
    is_early: true,
    apply,
};

fn apply(draft: &mut Draft<'_>, value: ValueId) -> bool {
    let Some(op) = draft.maker(value).and_then(Select::of) else { return false };
    let (dtype, condition, sides) =
        (op.output.dtype, op.condition.id, [op.if_false.id, op.if_true.id]);
    let numbers = sides.map(|side| draft.range(side).single());
    let is_whole =
        |side: usize| numbers[side].is_none() && draft[sides[side]].dims == op.output.dims;
    if !matches!(dtype, DType::I8 | DType::I16) || !(is_whole(0) || is_whole(1)) {
        return false;
    }
    let least = Range::of_type(dtype).lo;
    trial::attempt(draft, value, |draft| {
        let flag = draft.cast(condition, DType::I8);
        let mut terms = Vec::new();
        for (chosen, (side, number)) in (0..).zip(sides.into_iter().zip(numbers)) {
            match number {
                Some(number) if number == least => {}
                Some(number) if dtype == DType::I8 => {
                    terms.push(bound(draft, flag, chosen, number))
                }
                _ => {
                    let mut limit = bound(draft, flag, chosen, 127);
                    if dtype == DType::I16 {
                        // Both ends saturate.
                        limit = draft.rescale(limit, dtype, &Rescale::by(1 << 30, 21));
                    }
                    let side = number.map_or(side, |number| draft.scalar_like(side, number));
                    terms.push(draft.extreme(OpKind::Minimum, [side, limit]));
                }
            }
        }
        terms.into_iter().reduce(|left, right| draft.extreme(OpKind::Maximum, [left, right]))
    })
}

/// `number` where `flag` is `chosen`, and the least int8 elsewhere.
fn bound(draft: &mut Draft<'_>, flag: ValueId, chosen: i64, number: i64) -> ValueId {
    draft.table(flag, (-128..=127).map(|flag| if flag == chosen { number } else { -128 }))
}
