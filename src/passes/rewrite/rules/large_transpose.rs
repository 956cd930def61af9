//! A TRANSPOSE that is too large for Vela, in pieces.
//!
//! Slicing along any axis commutes with transposing. The longest axis is cut into as few pieces as
//! will do. If even single entries are too large, each comes back here and is cut along another.

use crate::ir::OpKind;
use crate::rewrite::emitter::{Apply, Call, Decline, Emitter, Lowered, Rule, When};
use crate::target::transposition::Transposition;

pub(super) const RULE: Rule = Rule {
    name: "large-transpose",
    summary: "the tensor is transposed in slices",
    when: When::Emulating,
    kinds: &[OpKind::Transpose],
    apply: Apply::Foreign(apply),
    examples: &["%y: i8[2,65537] = transpose %x: i8[65537,2] {perms = [1, 0]}"],
};

fn apply(op: &Call, e: &Emitter<'_>) -> Lowered {
    let piece = e.view(op, Transposition::within).filter(|it| it.oversized().is_some());
    let mut piece = piece.ok_or(Decline::Pass)?;
    let place = (0..op.dims.len()).max_by_key(|&it| op.dims[it]).ok_or(Decline::Pass)?;
    let (axis, total) = (piece.perms[place], op.dims[place]);
    while piece.dims[axis] > 1 && piece.oversized().is_some() {
        piece.dims[axis] = (piece.dims[axis] + 1) / 2;
    }
    let length = piece.dims[axis] as i32;
    e.reserve(2 * (total / length) as u64, 0)?;
    let parts = (0..total).step_by(length as usize).map(|start| {
        e.transpose(e.slice(op.inputs[0], axis, start, length.min(total - start)), op.attr.perms())
    });
    Ok(e.concat(&parts.collect::<Vec<_>>(), place))
}
