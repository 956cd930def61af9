//! A MUL that shifts by more than 31, which Vela would round twice.
//!
//! Each operand is split as `high * 2^16 + low`, with both parts within ±2^15, and the upper half
//! of the product is summed from the four partial products. The two middle ones reach 2^30
//! together only with opposite signs or with room left for the carry, so no sum overflows.

use crate::ir::OpKind;
use crate::rewrite::emitter::{Apply, Call, Decline, Emitter, Lowered, Rule, When};

pub(super) const RULE: Rule = Rule {
    name: "wide-mul",
    summary: "the upper half of a product is summed from 16-bit parts",
    when: When::Emulating,
    kinds: &[OpKind::Mul],
    apply: Apply::Foreign(apply),
    examples: &[
        "%y: i32[2,3] = mul %a: i32[2,3], %b: i32[2,3], i8(32)",
        "%y: i32[2,3] = mul %a: i32[2,3], %b: i32[2,3], i8(33)",
        "%y: i32[4] = mul %a: i32[4], %b: i32[4], i8(63)",
    ],
};

fn apply(op: &Call, e: &Emitter<'_>) -> Lowered {
    let [a, b, shift] = op.operands();
    let shift = e.scalar(shift).filter(|shift| (32..64).contains(shift)).ok_or(Decline::Pass)?;
    let [(a_high, a_low), (b_high, b_low)] =
        [a, b].map(|it| (e.round_shift(it, 16), e.wrap(it, 16)));
    let carry = e.floor_shift(e.mul(a_low, b_low), 16);
    let middle = e.add(e.add(e.mul(a_high, b_low), e.mul(a_low, b_high)), carry);
    let high = e.mul(a_high, b_high);
    Ok(match shift {
        32 => e.add(high, e.round_shift(middle, 16)),
        _ => e.round_shift(e.add(high, e.floor_shift(middle, 16)), shift - 32),
    })
}
