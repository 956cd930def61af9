//! A RESCALE from int32 to int32, which has been reported to give zeros, as a MUL.
//!
//! With single rounding the two are the same operator. Double rounding first rounds at bit 31, with
//! a negative value taken one lower, and then shifts the rest of the way.

use crate::ir::DType::{I8, I32};
use crate::ir::{Attr, OpKind, RoundingMode};
use crate::rewrite::emitter::Emitter;
use crate::rewrite::rule::{Apply, Call, Decline, Lowered, Rule, Tier};

pub(super) const RULE: Rule = Rule {
    name: "int32-rescale",
    summary: "a RESCALE within int32 becomes a MUL",
    tier: Tier::Strict,
    kinds: &[OpKind::Rescale],
    apply: Apply::Foreign(apply),
    examples: &[
        "%y: i32[2,3] = rescale %x: i32[2,3], i32(1518500250), i8(31), i32(0), i32(0)",
        "%y: i32[2,3] = rescale %x: i32[2,3], i32(1518500250), i8(33), i32(0), i32(0)",
        "%y: i32[2,3] = rescale %x: i32[2,3], i32(2147483647), i8(33), i32(0), i32(0) {rounding_mode = double_round}",
        "%y: i32[2,3] = rescale %x: i32[2,3], i16(23170), i8(15), i32(0), i32(0) {scale32 = false}",
        "%y: i32[2,3] = rescale %x: i32[2,3], i32[3](1073741824, 5, 1518500250), i8[3](30, 32, 40), i32(0), i32(0) {per_channel = true}",
    ],
};

fn apply(op: &Call, e: &Emitter<'_>) -> Lowered {
    let [x, multipliers, shifts] = op.operands();
    let (Attr::Rescale { rounding_mode, .. }, I32, I32) = (&op.attr, op.from, op.dtype) else {
        return Err(Decline::Pass);
    };
    let scale = |x, multipliers, shift: i64| {
        if shift > 31 && *rounding_mode == RoundingMode::Double {
            let rounded = e.sub(e.mul_shift(x, multipliers, 31), e.greater(0, x));
            return e.round_shift(rounded, shift - 31);
        }
        let [x, multipliers] = e.pair(x, e.to(multipliers, I32));
        e.plain(OpKind::Mul, &[x, multipliers, e.parameter(I8, shift)], I32)
    };
    let shifts = e.ints(shifts).filter(|it| it.iter().all(|shift| (2..=62).contains(shift)));
    let shifts = shifts.ok_or(Decline::Pass)?;
    // A MUL has one shift, so the channels are taken in runs that agree.
    let runs = shifts.chunk_by(PartialEq::eq);
    if runs.clone().count() == 1 {
        let multipliers =
            if op.dims.is_empty() { e.reshape(multipliers, &[]) } else { multipliers };
        return Ok(scale(x, multipliers, shifts[0]));
    }
    e.reserve(4 * runs.clone().count() as u64, 0)?;
    let (axis, mut start) = (op.dims.len() - 1, 0);
    let parts = runs.map(|run| {
        let length = run.len() as i32;
        start += length;
        let part = |value, axis| e.slice(value, axis, start - length, length);
        scale(part(x, axis), part(multipliers, 0), run[0])
    });
    Ok(e.concat(&parts.collect::<Vec<_>>(), axis))
}
