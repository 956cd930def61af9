//! A left shift is a multiplication whose high bits are dropped.
//!
//! For int8 and int16 the product fits int32 and is wrapped afterwards. For int32 the bits that
//! would fall off are removed first, because nobody has shown what the U55 does with a shift into
//! the sign bit. A shift that the ranges show to be safe is left to the NPU.

use crate::ir::DType::I32;
use crate::ir::OpKind;
use crate::ranges::Range;
use crate::rewrite::emitter::Emitter;
use crate::rewrite::rule::{Apply, Call, Decline, Lowered, Rule, When};

pub(super) const RULE: Rule = Rule {
    name: "left-shift",
    summary: "a left shift becomes a multiplication that cannot overflow",
    when: When::Emulating,
    kinds: &[OpKind::LogicalLeftShift],
    apply: Apply::Any(apply),
    examples: &[
        "%y: i8[2,3] = logical_left_shift %x: i8[2,3], %n: i8[2,3]",
        "%y: i16[2,3] = logical_left_shift %x: i16[2,3], %n: i16[2,3]",
        "%y: i32[2,3] = logical_left_shift %x: i32[2,3], %n: i32[2,3]",
        "%y: i32[4] = logical_left_shift %x: i32[4], i32[4](0, 1, 30, 31)",
    ],
};

fn apply(op: &Call, e: &Emitter<'_>) -> Lowered {
    let [x, count] = op.operands();
    let counts = e.range(count).clamp(Range::new(0, i64::from(op.dtype.bits()) - 1));
    if op.dtype != I32 {
        let product = e.mul(x, e.power_of_two(e.assume(count, counts)));
        return Ok(e.wrap(product, op.dtype.bits()));
    }
    if e.range(x).combine(counts, |x, count| x << count).fits(I32) {
        // What a repair knows of a range may not show in its result, and the shift then looks unsafe.
        if e.is_pristine() {
            return Err(Decline::Pass);
        }
        if counts.hi < 31 {
            return Ok(e.mul(x, e.power_of_two(e.assume(count, counts))));
        }
    }
    // 2^31 is no int32, so each power is applied as a half and a doubling, if the count is not 0.
    let shifts = e.min(e.assume(count, counts), 1);
    let rest = e.sub(count, shifts);
    let turns = e.round_shift(x, e.sub(31, rest));
    let part = e.mul(turns, e.mul(e.power_of_two(e.sub(30, rest)), shifts));
    let kept = e.sub(e.sub(x, part), part);
    Ok(e.mul(e.mul(kept, e.power_of_two(rest)), e.add(shifts, 1)))
}
