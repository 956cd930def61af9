//! SELECT is `c * a + (1 - c) * b`. One of the products is 0, so the sum cannot overflow.

use crate::ir::OpKind;
use crate::rewrite::emitter::{Apply, Call, Emitter, Lowered, Rule, When};

pub(super) const RULE: Rule = Rule {
    name: "select",
    summary: "a choice becomes two masked terms",
    when: When::Emulating,
    kinds: &[OpKind::Select],
    apply: Apply::Foreign(apply),
    examples: &[
        "%y: i8[2,3] = select %c: bool[2,3], %a: i8[2,3], %b: i8[2,3]",
        "%y: i16[2,3] = select %c: bool[2,3], %a: i16[2,3], %b: i16[2,3]",
        "%y: i32[2,3] = select %c: bool[2,3], %a: i32[2,3], %b: i32[2,3]",
        "%y: bool[2,3] = select %c: bool[2,3], %a: bool[2,3], %b: bool[2,3]",
        "%y: i8[2,3] = select %c: bool[1,3], i8[1,1](-128), %b: i8[2,3]",
        "%y: i32[4] = select %c: bool[4], %a: i32[4], i32(0)",
        "%y: i16[4] = select %c: bool[4], i16(0), %b: i16[4]",
    ],
};

fn apply(op: &Call, e: &Emitter<'_>) -> Lowered {
    let [condition, chosen, other] = op.operands();
    Ok(match e.scalar(condition) {
        Some(0) => e.broadcast(other, &op.dims),
        Some(_) => e.broadcast(chosen, &op.dims),
        None => e.select(condition, chosen, other),
    })
}
