//! Moves a TRANSPOSE back through [operators that work in any layout](mover) until it meets another,
//! or as far as it goes.
//!
//! PyTorch pads, slices and concatenates in NCHW, between convolutions that TOSA runs in NHWC.

use super::Rewrite;
use crate::ir::{OpKind, ValueId};
use crate::optimize::draft::Draft;
use crate::optimize::{mover, trial};

pub(super) const REWRITE: Rewrite = Rewrite {
    name: "cancel-transposes",
    summary: "TRANSPOSE pair merged or cancelled",
    is_early: false,
    apply,
};

fn apply(draft: &mut Draft<'_>, value: ValueId) -> bool {
    let Some(op) = draft.made_by(value, OpKind::Transpose) else { return false };
    let (input, perms) = (op.inputs[0], op.attr.perms().to_vec());
    let all = mover::region(draft, input);
    let mut meeting = Vec::new();
    for &member in &all {
        let mut operands = mover::tensors(draft, member).unwrap_or_default().iter();
        if operands.any(|operand| meeting.contains(operand) || is_transposed(draft, *operand)) {
            meeting.push(member);
        }
    }
    let mut regions = vec![&meeting, &all];
    regions.dedup();
    regions.retain(|region| !region.is_empty());
    trial::best_of(draft, value, regions, |draft, region| {
        mover::transposed(draft, input, &perms, region)
    })
}

fn is_transposed(draft: &Draft<'_>, value: ValueId) -> bool {
    let source = draft.made_by(value, OpKind::Reshape).map_or(value, |op| op.inputs[0]);
    draft.made_by(source, OpKind::Transpose).is_some()
}
