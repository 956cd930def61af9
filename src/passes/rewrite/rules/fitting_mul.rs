//! An int32 MUL whose product fits, though the repaired graph no longer shows that.
//!
//! A bool held as an int8, or a quotient made of products, has a narrower range than its operators
//! prove. The MUL would then get the costly cure for products that wrap. Halving the product of a
//! doubled operand gives the same number, and by TOSA's own terms does not wrap.

use crate::ir::{DType, OpKind};
use crate::rewrite::emitter::{Apply, Call, Decline, Emitter, Lowered, Rule, When};

pub(super) const RULE: Rule = Rule {
    name: "fitting-mul",
    summary: "a product that is known to fit says so",
    when: When::Emulating,
    kinds: &[OpKind::Mul],
    apply: Apply::Any(apply),
    examples: &["%w: i32[4] = cast %b: bool[4]\n%y: i32[4] = mul %w, %x: i32[4], i8(0)"],
};

fn apply(op: &Call, e: &Emitter<'_>) -> Lowered {
    let [a, b, shift] = op.operands();
    let is_plain = op.from == DType::I32 && e.scalar(shift) == Some(0);
    if !is_plain || !(e.range(a) * e.range(b)).fits(DType::I32) {
        return Err(Decline::Pass);
    }
    e.mul_shown_to_fit(a, b).ok_or(Decline::Pass)
}
