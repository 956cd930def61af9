//! EQUAL, GREATER and GREATER_EQUAL give a flag of 0 or 1.
//!
//! Where the ranges show that `a - b` cannot overflow, the flag comes from that difference.
//! Otherwise one operand is first pinned to within 1 of the other, which is exact for all int32.

use crate::ir::OpKind::{Equal, Greater, GreaterEqual};
use crate::rewrite::emitter::{Apply, Call, Emitter, Lowered, Rule, When};

pub(super) const RULE: Rule = Rule {
    name: "compare",
    summary: "a comparison becomes a clamped difference",
    when: When::Emulating,
    kinds: &[Equal, Greater, GreaterEqual],
    apply: Apply::Foreign(apply),
    examples: &[
        "%y: bool[2,3] = greater %a: i32[2,3], %b: i32[2,3]",
        "%y: bool[2,3] = greater_equal %a: i32[2,3], %b: i32[2,3]",
        "%y: bool[2,3] = equal %a: i32[2,3], %b: i32[2,3]",
        "%y: bool[4] = greater %a: i32[4], i32[4](2147483647, -2147483648, 0, -1)",
        "%y: bool[4] = greater i32[4](2147483647, -2147483648, 0, -1), %b: i32[4]",
        "%y: bool[4] = equal i32[4](2147483647, -2147483648, 0, -1), %b: i32[4]",
        "%p: i32[4] = cast %a: i8[4]\n%q: i32[4] = cast %b: i8[4]\n%y: bool[4] = greater_equal %p, %q",
        "%p: i32[4] = cast %a: i8[4]\n%q: i32[4] = cast %b: i16[4]\n%y: bool[4] = equal %p, %q",
        "%p: i32[4] = abs %a: i32[4]\n%q: i32[4] = abs %b: i32[4]\n%y: bool[4] = greater_equal %p, %q",
    ],
};

fn apply(op: &Call, e: &Emitter<'_>) -> Lowered {
    let [a, b] = op.operands();
    Ok(match op.kind {
        Equal => e.equal(a, b),
        Greater => e.greater(a, b),
        _ => e.at_least(a, b),
    })
}
