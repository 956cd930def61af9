//! INTDIV of any two tensors, by long division: one step for each bit the quotient can have.
//!
//! Magnitudes are held negated, because the least int32 has no positive counterpart. A step asks
//! whether the remainder shifted down holds the divisor, so the divisor is shifted up only once it
//! is known to fit. A quotient of 2^31 takes the step for 2^30 twice.

use crate::ir::{DType, OpKind};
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
    // Where the ranges cannot show that a step's product fits, a MUL that shifts says so. It takes
    // the quotient's bit doubled, so those bits are summed apart.
    let may_seem_to_wrap = !(e.range(step) * Range::new(0, most)).fits(DType::I32);
    let mut sums = [None; 2];
    for bit in (0..=i64::from(most.max(1).ilog2())).rev().map(|bit| bit.min(30)) {
        // Rounding a negated magnitude up is rounding the magnitude down.
        let shifted =
            if bit == 0 { rest } else { e.round_shift(e.add(rest, (1i64 << (bit - 1)) - 1), bit) };
        let fits = e.clip(e.sub(bound, shifted), Range::new(0, 1));
        let is_doubled = may_seem_to_wrap && bit < 30;
        let taken = e.mul(fits, 1i64 << (bit + i64::from(is_doubled)));
        let sum = &mut sums[usize::from(is_doubled)];
        *sum = Some(sum.map_or_else(|| e.sub(0, taken), |sum| e.sub(sum, taken)));
        let product = match bit {
            30 => e.mul(e.mul(fits, step), 1i64 << bit),
            _ if is_doubled => e.mul_shift(taken, step, 1),
            _ => e.mul(taken, step),
        };
        rest = e.assume(e.sub(rest, product), Range::new(e.range(rest).lo, 0));
    }
    let [plain, doubled] = sums;
    let parts = plain.into_iter().chain(doubled.map(|sum| e.round_shift(sum, 1)));
    let sign = e.sub(0, e.mul(e.sign(x), e.sign(divisor)));
    Ok(e.mul(parts.reduce(|sum, part| e.add(sum, part)).unwrap_or(rest), sign))
}
