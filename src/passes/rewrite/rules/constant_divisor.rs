//! INTDIV by a constant, by multiplying with its reciprocal.
//!
//! With `m = floor(2^31 / |d|)`, rounding `|x| * m / 2^31` misses the quotient by at most 1 either
//! way. One less than that is never too much, so the remainder can be formed without overflow, and
//! two comparisons add what is missing. A power of two needs only a shift.
//!
//! Magnitudes are held negated, because the least int32 has no positive counterpart.

use crate::ir::DType::I32;
use crate::ir::OpKind;
use crate::ranges::Range;
use crate::rewrite::emitter::{Apply, Call, Decline, Emitter, Lowered, Rule, When};

pub(super) const RULE: Rule = Rule {
    name: "constant-divisor",
    summary: "division by a constant becomes a multiplication",
    when: When::Emulating,
    kinds: &[OpKind::IntDiv],
    apply: Apply::Foreign(apply),
    examples: &[
        "%y: i32[4] = intdiv %x: i32[4], i32(7)",
        "%y: i32[4] = intdiv %x: i32[4], i32(1)",
        "%y: i32[4] = intdiv %x: i32[4], i32(16)",
        "%y: i32[4] = intdiv %x: i32[4], i32(1073741824)",
        "%y: i32[2,8] = intdiv %x: i32[2,8], i32[1,8](1, 2, 3, -10, 715827883, 1073741825, 2147483647, -2147483648)",
        "%y: i32[4] = intdiv %x: i32[4], i32(-1)",
        "%p: i32[4] = abs %x: i32[4]\n%y: i32[4] = intdiv %p, i32(1000)",
    ],
};

fn apply(op: &Call, e: &Emitter<'_>) -> Lowered {
    let [x, divisor] = op.operands();
    let divisors = e.ints(divisor).ok_or(Decline::Pass)?;
    if let Some(power) = e.scalar(divisor).filter(|&it| it > 0 && it.count_ones() == 1) {
        // TOSA rounds towards zero, so a negative value is first raised by just under one step.
        let raised = match e.range(x).lo >= 0 || power == 1 {
            true => x,
            false => e.add(x, e.mul(e.greater(0, x), power - 1)),
        };
        return Ok(e.broadcast(e.floor_shift(raised, i64::from(power.ilog2())), &op.dims));
    }
    // Division by 0 is undefined, so any divisor will do in its place.
    let each = |f: &dyn Fn(i64) -> i64| match e.scalar(divisor).filter(|_| e.dims(x) == op.dims) {
        Some(one) => e.splat(I32, op.dims.len(), f(if one == 0 { 1 } else { one })),
        None => e.constant(
            I32,
            &e.dims(divisor),
            divisors.iter().map(|&d| f(if d == 0 { 1 } else { d })),
        ),
    };
    let (least, greatest) = (i64::from(i32::MIN), i64::from(i32::MAX));
    let size = e.negated_magnitude(x);
    let reciprocal = each(&|d| (-least / d.abs()).min(greatest));
    let estimate = e.min(e.add(e.mul_shift(size, reciprocal, 31), 1), 0);
    let rest = e.add(size, e.mul(estimate, each(&|d| -d.abs())));
    // Less than three divisors are left. A bound below the least int32 is never passed.
    let rest = e.assume(rest, Range::new(1 - 3 * e.range(divisor).abs().hi, 0));
    let holds = |times: i64| e.greater(each(&|d| (1 - times * d.abs()).max(least)), rest);
    let quotient = e.sub(estimate, e.add(holds(1), holds(2)));
    let sign = each(&|d| -d.signum());
    Ok(e.mul(quotient, if e.range(x).lo >= 0 { sign } else { e.mul(e.sign(x), sign) }))
}
