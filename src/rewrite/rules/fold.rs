//! An operator whose operands are all constant is evaluated now.

use crate::ir::OpKind;
use crate::rewrite::emitter::Emitter;
use crate::rewrite::rule::{Apply, Call, Decline, Lowered, Rule, Tier};
use crate::{fold, target};

pub(super) const RULE: Rule = Rule {
    name: "fold",
    summary: "an operator on constants is evaluated",
    tier: Tier::Emulate,
    kinds: &[],
    apply: Apply::Any(apply),
    examples: &[
        "%q: i32[3] = intdiv i32[3](7, -7, 100), i32[1](2)\n%y: i32[3] = maximum %q, %x: i32[3]",
        "%y: bool[2] = greater i32[2](1, 5), i32[1](3)",
        "%w: i8[2,1,1,3] = transpose i8[3,1,1,2](1, -2, 3, 4, 5, -6) {perms = [3, 1, 2, 0]}
         %y: i32[1,2,2,2] = conv2d %x: i8[1,2,2,3], %w, i32(5), i8(0), i8(0)",
    ],
};

/// A result that the NPU could compute is not stored if it takes this many bytes more than its
/// operands: flash is scarcer than cycles.
const MAX_GROWTH: u64 = 1 << 16;

fn apply(op: &Call, e: &Emitter<'_>) -> Lowered {
    if !op.inputs.iter().all(|&operand| e.is_constant(operand)) || e.is_staged(op) {
        return Err(Decline::Pass);
    }
    if matches!(op.kind, OpKind::Reshape | OpKind::Identity) {
        return Ok(e.reshaped_constant(op.inputs[0], &op.dims));
    }
    let (growth, is_native) = e.view(op, |op| {
        let operands: u64 = op.input_values().filter_map(|it| it.byte_len()).sum();
        (op.output().byte_len().unwrap_or(u64::MAX).saturating_sub(operands), target::is_native(op))
    });
    if is_native && growth > MAX_GROWTH {
        return Err(Decline::Pass);
    }
    e.reserve(0, growth)?;
    let elements = e.view(op, fold::evaluate).ok_or(Decline::Pass)?;
    Ok(e.folded(op.dtype, &op.dims, elements, growth))
}
