//! Computes once what two operators compute alike, as the sequences of `--emulate` often do.

use super::Rewrite;
use crate::ir::{OpKind, OpView, ValueId};
use crate::optimize::draft::Draft;
use crate::optimize::trial;
use crate::target;

pub(super) const REWRITE: Rewrite =
    Rewrite { name: "reuse", summary: "repeated operator computed once", is_early: false, apply };

/// In bytes. Larger constants count as equal only if they are one tensor.
const LARGEST_COMPARED: usize = 2048;
/// How far back two chains are compared.
const MAX_DEPTH: usize = 8;

fn apply(draft: &mut Draft<'_>, value: ValueId) -> bool {
    // Twins start from one tensor, so they are found by following a chain back and forth again.
    let (mut start, mut twins) = (value, Vec::new());
    let mut chain = Vec::new();
    while let Some(op) = draft.maker(start).filter(|&op| is_pure(op) && chain.len() < MAX_DEPTH) {
        let Some(&operand) = op.inputs.iter().find(|&&operand| !draft[operand].is_constant())
        else {
            break;
        };
        chain.push(start);
        start = operand;
    }
    let mut pairs = Vec::new();
    for &link in chain.iter().rev() {
        let operands = twins.iter().copied().chain([start]);
        twins = operands
            .flat_map(|operand| draft.successors(operand))
            .filter(|&twin| twin != link && are_alike(draft, link, twin, &pairs))
            .take(2)
            .collect();
        pairs = twins.iter().map(|&twin| (link, twin)).collect();
        start = link;
    }
    // The earlier one stays, so that it cannot depend on the later.
    let earlier = twins.into_iter().filter(|&twin| twin < value);
    trial::best_of(draft, value, earlier, |_, twin| Some(twin))
}

fn is_pure(op: OpView<'_>) -> bool {
    target::input_types(op.kind).is_some() && op.kind != OpKind::Const && op.outputs.len() == 1
}

/// Whether one operator makes `a` and `b` from equal operands. Those in `pairs` are known to be.
fn are_alike(draft: &Draft<'_>, a: ValueId, b: ValueId, pairs: &[(ValueId, ValueId)]) -> bool {
    let (Some(a), Some(b)) = (draft.maker(a), draft.maker(b)) else { return false };
    let are_equal = |(&x, &y): (&ValueId, &ValueId)| {
        let (left, right) = (&draft[x], &draft[y]);
        x == y
            || pairs.contains(&(x, y))
            || left.is_constant()
                && right.is_constant()
                && left.data.len() <= LARGEST_COMPARED
                && (left.dtype, &left.dims) == (right.dtype, &right.dims)
                && left.ints().eq(right.ints())
    };
    (a.kind, &a.attr, a.inputs.len()) == (b.kind, &b.attr, b.inputs.len())
        && (a.output().dtype, &a.output().dims) == (b.output().dtype, &b.output().dims)
        && a.inputs.iter().zip(&b.inputs).all(are_equal)
}
