//! Copies a broadcast constant, such as a per-channel gain, from flash to SRAM before it is used.
//!
//! The NPU reads a broadcast operand again for each element of the result, and flash is many times
//! slower. The copy is an operator that changes nothing and that Vela does not fold.

use super::Rewrite;
use crate::edit::Build;
use crate::ir::{DType, OpKind, ValueId};
use crate::optimize::draft::Draft;
use crate::optimize::{cone, trial};
use crate::target::cost;

pub(super) const REWRITE: Rewrite = Rewrite {
    name: "stage-constant",
    summary: "broadcast constant copied to SRAM first",
    is_early: false,
    apply,
};

fn apply(draft: &mut Draft<'_>, value: ValueId) -> bool {
    let Some(op) = draft.maker(value).filter(|op| cost::is_arithmetic(op.kind)) else {
        return false;
    };
    let operands = cone::lanes(op).unwrap_or_default().to_vec();
    let size = op.output().element_count();
    let is_broadcast = |&side: &usize| {
        let count = draft[operands[side]].element_count();
        count > Some(1) && count < size
    };
    let sides: Vec<usize> = (0..operands.len()).filter(is_broadcast).collect();
    trial::best_of(draft, value, sides, |draft, side| {
        let mut operands = operands.clone();
        // Behind a RESCALE that Vela fuses, it is the narrow constant that gets read.
        operands[side] = match draft.made_by(operands[side], OpKind::Rescale) {
            Some(rescale) => {
                let copy = staged(draft, rescale.inputs[0])?;
                draft.repeat(operands[side], &[copy])
            }
            None => staged(draft, operands[side])?,
        };
        Some(draft.repeat(value, &operands))
    })
}

fn staged(draft: &mut Draft<'_>, value: ValueId) -> Option<ValueId> {
    let source = draft.made_by(value, OpKind::Reshape).map_or(value, |op| op.inputs[0]);
    if !draft[source].is_constant() {
        return None;
    }
    Some(match draft.dtype(value) {
        DType::I32 => {
            let zero = draft.scalar_like(value, 0);
            draft.add(value, zero)
        }
        dtype => {
            let (lo, hi) = dtype.bounds()?;
            draft.clamp(value, lo, hi)
        }
    })
}
