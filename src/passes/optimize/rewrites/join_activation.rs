//! A CLAMP or TABLE commutes with a RESHAPE. Before it, Vela can merge it into a convolution.

use super::Rewrite;
use crate::ir::{OpKind, ValueId};
use crate::optimize::draft::Draft;
use crate::optimize::trial;

pub(super) const REWRITE: Rewrite = Rewrite {
    name: "join-activation",
    summary: "activation moved before a RESHAPE",
    is_early: false,
    apply,
};

fn apply(draft: &mut Draft<'_>, value: ValueId) -> bool {
    let Some((start, tail)) = draft.host_and_tail(value) else { return false };
    let Some(source) = draft.made_by(start, OpKind::Reshape).map(|op| op.inputs[0]) else {
        return false;
    };
    let is_movable = !tail.is_empty() && !tail.iter().any(|&step| draft.is_per_channel(step));
    is_movable
        && draft.uses(source) == 1
        && draft.ends_layer(source)
        && trial::attempt(draft, value, |draft| draft.repeat_tail(&tail, source, 1))
}
