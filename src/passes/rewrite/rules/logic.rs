//! The logical operators, as arithmetic on flags of 0 and 1.

use crate::ir::OpKind::{LogicalAnd, LogicalNot, LogicalOr, LogicalXor};
use crate::rewrite::emitter::{Apply, Call, Emitter, Lowered, Rule, When};

pub(super) const RULE: Rule = Rule {
    name: "logic",
    summary: "logic becomes arithmetic on 0 and 1",
    when: When::Emulating,
    kinds: &[LogicalAnd, LogicalNot, LogicalOr, LogicalXor],
    apply: Apply::Foreign(apply),
    examples: &[
        "%y: bool[2,3] = logical_and %a: bool[2,3], %b: bool[2,3]",
        "%y: bool[2,3] = logical_or %a: bool[2,3], %b: bool[2,3]",
        "%y: bool[2,3] = logical_xor %a: bool[2,3], %b: bool[2,3]",
        "%y: bool[3] = logical_or %a: bool[3], bool[3] x\"00ff02\"",
    ],
};

fn apply(op: &Call, e: &Emitter<'_>) -> Lowered {
    if op.kind == LogicalNot {
        return Ok(e.not(op.inputs[0]));
    }
    let [a, b] = op.operands();
    Ok(match op.kind {
        LogicalAnd => e.mul(a, b),
        LogicalOr => e.max(a, b),
        _ => {
            let difference = e.compact(e.sub(a, b));
            e.mul(difference, difference)
        }
    })
}
