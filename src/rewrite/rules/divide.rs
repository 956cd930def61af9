//! INTDIV of any two tensors, by long division: one step for each bit the quotient can have.
//!
//! Magnitudes are held negated, because the least int32 has no positive counterpart. A step asks
//! whether the remainder shifted down holds the divisor, so the divisor is shifted up only once it
//! is known to fit. A quotient of 2^31 takes the step for 2^30 twice.

use crate::ir::OpKind;
use crate::ranges::Range;
use crate::rewrite::emitter::{Apply, Call, Emitter, Lowered, Rule, When};

pub(super) const RULE: Rule = Rule {
    name: "divide",
    summary: "division is done bit by bit",
    when: When::Emulating,
    kinds: &[OpKind::IntDiv],
    apply: Apply::Foreign(apply),
    examples: &[
        "%y: i32[2,3] = intdiv %a: i32[2,3], %b: i32[2,3]",
        "%y: i32[4] = intdiv i32(-2147483648), %b: i32[4]",
        "%p: i32[4] = cast %a: i8[4]\n%q: i32[4] = cast %b: i8[4]\n%y: i32[4] = intdiv %p, %q",
    ],
};

fn apply(op: &Call, e: &Emitter<'_>) -> Lowered {
    let [x, divisor] = op.operands();
    let most = e.range(x).abs().hi / e.range(divisor).abs().lo.max(1);
    let step = e.negated_magnitude(divisor);
    let bound = e.add(step, 1);
    let mut rest = e.negated_magnitude(x);
    let mut quotient = None;
    for bit in (0..=i64::from(most.max(1).ilog2())).rev().map(|bit| bit.min(30)) {
        // Rounding a negated magnitude up is rounding the magnitude down.
        let shifted =
            if bit == 0 { rest } else { e.round_shift(e.add(rest, (1i64 << (bit - 1)) - 1), bit) };
        let fits = e.clip(e.sub(bound, shifted), Range::new(0, 1));
        let taken = e.mul(fits, 1i64 << bit);
        quotient = Some(quotient.map_or_else(|| e.sub(0, taken), |sum| e.sub(sum, taken)));
        rest = e.assume(e.sub(rest, e.mul(e.mul(fits, step), 1i64 << bit)), Range::new(e.range(rest).lo, 0));
    }
    let sign = e.sub(0, e.mul(e.sign(x), e.sign(divisor)));
    Ok(e.mul(quotient.unwrap_or(rest), sign))
}
