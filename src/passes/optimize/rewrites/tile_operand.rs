//! Repeats one operand with a TILE where both are broadcast, which is what broadcasting means.
//!
//! The NPU broadcasts only one. Vela would add the other to zeros of the whole size, in flash.

use super::Rewrite;
use crate::edit::Build;
use crate::ir::{OpKind, ValueId};
use crate::optimize::draft::Draft;
use crate::optimize::{cone, trial};
use crate::target::cost;

pub(super) const REWRITE: Rewrite = Rewrite {
    name: "tile-operand",
    summary: "one of two broadcast operands tiled first",
    is_early: false,
    apply,
};

fn apply(draft: &mut Draft<'_>, value: ValueId) -> bool {
    let op = draft.maker(value).filter(|op| cost::is_arithmetic(op.kind));
    let Some(&[left, right]) = op.and_then(cone::lanes) else { return false };
    let dims = draft.dims(value);
    [left, right].iter().all(|&operand| draft[operand].dims[..] != dims)
        && trial::best_of(draft, value, [0, 1], |draft, side| {
            let mut operands = [left, right];
            // Behind a RESCALE that Vela fuses, it is the narrow tensor that gets read.
            let rescale = draft
                .made_by(operands[side], OpKind::Rescale)
                .filter(|op| op.input(0).dtype.bits() < 32);
            let source =
                rescale.filter(|_| !draft.is_per_channel(operands[side])).map(|op| op.inputs[0]);
            let tiled = tiled(draft, source.unwrap_or(operands[side]), &dims);
            operands[side] =
                if source.is_some() { draft.repeat(operands[side], &[tiled]) } else { tiled };
            Some(draft.repeat(value, &operands))
        })
}

/// Each repetition is a copy, so a large multiple is taken as two factors.
fn tiled(draft: &mut Draft<'_>, mut value: ValueId, dims: &[i32]) -> ValueId {
    let multiples: Vec<i32> =
        dims.iter().zip(&draft[value].dims).map(|(to, from)| to / from).collect();
    let factor = |&multiple: &i32| {
        (1..=multiple.isqrt()).rfind(|factor| multiple % factor == 0).unwrap_or(1)
    };
    let first: Vec<i32> = multiples.iter().map(factor).collect();
    if first.iter().any(|&multiple| multiple > 2) {
        value = draft.tile(value, &first);
    }
    let rest: Vec<i32> = dims.iter().zip(&draft[value].dims).map(|(to, from)| to / from).collect();
    draft.tile(value, &rest)
}
