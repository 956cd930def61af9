//! SCATTER is a GATHER seen from the other side: each row of the result picks the update whose
//! index names it, or keeps its value if none does. TOSA lets no index occur twice.

use crate::ir::OpKind;
use crate::rewrite::emitter::{Apply, Call, Emitter, Lowered, Rule, When};

pub(super) const RULE: Rule = Rule {
    name: "scatter",
    summary: "updates are placed by a one-hot product",
    when: When::Emulating,
    kinds: &[OpKind::Scatter],
    apply: Apply::Foreign(apply),
    examples: &[
        "%y: i8[1,4,2] = scatter %x: i8[1,4,2], %i: i32[1,2], %u: i8[1,2,2]",
        "%y: i16[2,3,1] = scatter %x: i16[2,3,1], %i: i32[2,3], %u: i16[2,3,1]",
        "%y: i32[2,5,3] = scatter %x: i32[2,5,3], %i: i32[2,1], %u: i32[2,1,3]",
        "%y: i32[1,1,2] = scatter %x: i32[1,1,2], %i: i32[1,1], %u: i32[1,1,2]",
    ],
};

fn apply(op: &Call, e: &Emitter<'_>) -> Lowered {
    let [values, indices, updates] = op.operands();
    let names_row = e.transpose(e.one_hot(indices, op.dims[1])?, &[0, 2, 1]);
    let is_updated = e.reduce(OpKind::ReduceMax, names_row, 2);
    Ok(e.select(is_updated, e.pick(names_row, updates), values))
}
