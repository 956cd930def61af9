//! Shortens the lives of large tensors, without any change to the arithmetic.
//!
//! Each change is tried on the estimate of memory, and kept only if it lowers the peak or shortens it.

use super::memory::Usage;
use crate::edit::Editor;
use crate::ir::{OpId, OpKind, ValueId};

/// Each try estimates the whole graph again.
const MOST_TRIES: usize = 200;

#[derive(Clone, Copy)]
enum Change {
    /// Swaps the operands of a commutative operator, so that Vela computes the other one first.
    Swap(OpId),
    /// Gives each reader of a widened tensor a copy of its own, so that only the narrow one waits.
    Widen(OpId),
}

/// Says whether the peak is lower now.
pub(super) fn shorten(graph: &mut Editor<'_>) -> bool {
    let estimate = |graph: &Editor<'_>| Usage::of(graph, &|_| 0);
    let mut usage = estimate(graph);
    let (first, mut untried) = (usage.peak().1, changes(graph, &usage));
    for _ in 0..MOST_TRIES {
        let Some(change) = untried.pop() else { break };
        let mark = graph.mark();
        match change {
            Change::Swap(op) => swap(graph, op),
            Change::Widen(op) => widen_for_each_reader(graph, op),
        }
        let changed = estimate(graph);
        if changed.pressure() < usage.pressure() {
            untried = changes(graph, &changed);
            usage = changed;
        } else {
            graph.roll_back(mark);
        }
    }
    usage.peak().1 < first
}

/// Those that concern a tensor that is alive at the peak.
fn changes(graph: &Editor<'_>, usage: &Usage) -> Vec<Change> {
    let (block, mut changes) = (graph.block(), Vec::new());
    let (peak, _) = usage.peak();
    let last = usage.alive_at(peak).map(|tensor| *tensor.steps.end()).max().unwrap_or(peak);
    let ahead = usage.steps.iter().take(last + 1).skip(peak).rev();
    changes.extend(ahead.filter(|&&(op, _)| commutes(graph, op)).map(|&(op, _)| Change::Swap(op)));
    for tensor in usage.alive_at(peak).filter(|tensor| graph.uses(tensor.value) > 1) {
        let widens = |&op: &OpId| {
            matches!(graph.kind(op), OpKind::Rescale | OpKind::Cast)
                && block.view(op).input(0).dtype.bits() < block[tensor.value].dtype.bits()
        };
        changes.extend(graph.producer(tensor.value).filter(widens).map(Change::Widen));
    }
    changes
}

fn commutes(graph: &Editor<'_>, op: OpId) -> bool {
    use OpKind::*;
    let view = graph.block().view(op);
    matches!(view.kind, Add | Mul | Maximum | Minimum | BitwiseAnd | BitwiseOr | BitwiseXor)
        && view.input_values().take(2).all(|value| !value.is_constant() && !value.dtype.is_float())
}

fn swap(graph: &mut Editor<'_>, op: OpId) {
    let (left, right) = (graph.operands(op)[0], graph.operands(op)[1]);
    graph.set_operand(op, 0, right);
    graph.set_operand(op, 1, left);
}

fn widen_for_each_reader(graph: &mut Editor<'_>, op: OpId) {
    let wide: ValueId = graph.results(op)[0];
    for reader in graph.readers(wide).collect::<Vec<_>>() {
        if let Some(index) = graph.operands(reader).iter().position(|&operand| operand == wide) {
            graph.insert_on_edge(reader, index, |graph, _| graph.repeat(op, |_| {}));
        }
    }
}
