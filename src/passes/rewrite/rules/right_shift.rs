//! Right shifts at every width, from the int32 shift that rounds.
//!
//! A logical shift differs from the arithmetic one only for a negative value and a count above 0,
//! where it is greater by 2^(bits - count). For int32 that can be 2^31, so it is added in halves.

use crate::ir::OpKind::{ArithmeticRightShift, LogicalRightShift};
use crate::ir::{Attr, DType};
use crate::ranges::Range;
use crate::rewrite::emitter::{Apply, Call, Emitter, Lowered, Rule, When};

pub(super) const RULE: Rule = Rule {
    name: "right-shift",
    summary: "a right shift is built from the rounding int32 one",
    when: When::Emulating,
    kinds: &[ArithmeticRightShift, LogicalRightShift],
    apply: Apply::Foreign(apply),
    examples: &[
        "%y: i8[2,3] = arithmetic_right_shift %x: i8[2,3], %n: i8[2,3] {round = true}",
        "%y: i16[2,3] = arithmetic_right_shift %x: i16[2,3], %n: i16[2,3] {round = true}",
        "%y: i8[2,3] = arithmetic_right_shift %x: i8[2,3], %n: i8[2,3] {round = false}",
        "%y: i32[2,3] = arithmetic_right_shift %x: i32[2,3], %n: i32[2,3] {round = false}",
        "%y: i32[4] = arithmetic_right_shift %x: i32[4], i32[4](0, 1, 30, 31) {round = false}",
        "%y: i8[2,3] = logical_right_shift %x: i8[2,3], %n: i8[2,3]",
        "%y: i16[2,3] = logical_right_shift %x: i16[2,3], %n: i16[2,3]",
        "%y: i32[2,3] = logical_right_shift %x: i32[2,3], %n: i32[2,3]",
        "%y: i32[4] = logical_right_shift %x: i32[4], i32[4](0, 1, 30, 31)",
    ],
};

fn apply(op: &Call, e: &Emitter<'_>) -> Lowered {
    let [x, count] = op.operands();
    let bits = i64::from(op.dtype.bits());
    e.assume(count, Range::new(0, bits - 1));
    if op.attr == (Attr::Shift { round: true }) {
        return Ok(e.round_shift(x, count));
    }
    let signed = e.floor_shift(x, count);
    if op.kind == ArithmeticRightShift || e.range(x).lo >= 0 {
        return Ok(signed);
    }
    let shifts = e.min(count, 1);
    let is_negative = e.greater(0, x);
    // Where the count is 0 this is masked, so the exponent may as well stay in range.
    let half = e.mul(e.power_of_two(e.sub(bits - 1, e.max(count, 1))), shifts);
    Ok(if op.dtype == DType::I32 {
        let half = e.mul(is_negative, half);
        e.add(e.add(signed, half), half)
    } else {
        e.add(signed, e.mul(is_negative, e.mul(half, 2)))
    })
}
