//! A left shift of int8 or int16 is a multiplication in int32, whose high bits are then dropped.

use crate::ir::OpKind;
use crate::ranges::Range;
use crate::rewrite::emitter::{Apply, Call, Emitter, Lowered, Rule, When};

pub(super) const RULE: Rule = Rule {
    name: "left-shift",
    summary: "a narrow left shift becomes a multiplication",
    when: When::Emulating,
    kinds: &[OpKind::LogicalLeftShift],
    apply: Apply::Foreign(apply),
    examples: &[
        "%y: i8[2,3] = logical_left_shift %x: i8[2,3], %n: i8[2,3]",
        "%y: i16[2,3] = logical_left_shift %x: i16[2,3], %n: i16[2,3]",
    ],
};

fn apply(op: &Call, e: &Emitter<'_>) -> Lowered {
    let [x, count] = op.operands();
    let count = e.assume(count, Range::new(0, i64::from(op.dtype.bits()) - 1));
    Ok(e.wrap(e.mul(x, e.power_of_two(count)), op.dtype.bits()))
}
