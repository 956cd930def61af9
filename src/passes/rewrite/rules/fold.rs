//! An operator whose operands are all constant is evaluated now.

use crate::fold;
use crate::ir::{OpKind, OpView, Value};
use crate::rewrite::emitter::{Apply, Call, Decline, Emitter, Lowered, Rule, When};

pub(super) const RULE: Rule = Rule {
    name: "fold",
    summary: "an operator on constants is evaluated",
    when: When::Emulating,
    kinds: &[],
    apply: Apply::Any(apply),
    examples: &[
        "%q: i32[3] = intdiv i32[3](7, -7, 100), i32[1](2)\n%y: i32[3] = maximum %q, %x: i32[3]",
        "%y: bool[2] = greater i32[2](1, 5), i32[1](3)",
        "%w: i8[2,1,1,3] = transpose i8[3,1,1,2](1, -2, 3, 4, 5, -6) {perms = [3, 1, 2, 0]}
         %y: i32[1,2,2,2] = conv2d %x: i8[1,2,2,3], %w, i32(5), i8(0), i8(0)",
    ],
};

/// A result is left to the NPU if it takes this many bytes more than its operands: flash is
/// scarcer than cycles.
const MAX_GROWTH: u64 = 1 << 16;

fn apply(op: &Call, e: &Emitter<'_>) -> Lowered {
    if !op.inputs.iter().all(|&operand| e.is_constant(operand)) || e.is_staged() {
        return Err(Decline::Pass);
    }
    e.once(op, || evaluate(op, e))
}

fn evaluate(op: &Call, e: &Emitter<'_>) -> Lowered {
    if matches!(op.kind, OpKind::Reshape | OpKind::Identity) {
        return Ok(e.reshaped_constant(op.inputs[0], &op.dims));
    }
    let (growth, work) = e.view(op, |op| {
        let operands: u64 = op.input_values().filter_map(|it| it.byte_len()).sum();
        (op.output().byte_len().unwrap_or(u64::MAX).saturating_sub(operands), work(op))
    });
    if growth > MAX_GROWTH && !e.is_rehearsing() || e.reserve(0, work).is_err() {
        return Err(Decline::Pass);
    }
    let elements = e.view(op, fold::evaluate);
    e.charge(0, work)?;
    Ok(e.folded(op.dtype, &op.dims, elements.ok_or(Decline::Pass)?))
}

/// What evaluating `op` is charged to the budget, in bytes, which bounds its time and memory.
fn work(op: OpView<'_>) -> u64 {
    let count = |value: &Value<'_>| value.element_count().unwrap_or(u64::MAX);
    let largest = op.input_values().chain([op.output()]).map(count).max().unwrap_or(0);
    let sums_windows = op.kind == OpKind::MatMul || !op.attr.stride().is_empty();
    let steps = if sums_windows { largest.saturating_mul(count(op.output())) } else { 0 };
    largest.saturating_mul(4).max(steps.min(fold::MAX_WORK) / 2)
}
