//! Value ranges in a graph under change, with one fact that intervals alone cannot show.

use super::graph::Graph;
use super::rescaling::Rescaling;
use crate::ir::{OpKind, OpView, Value, ValueId};
use crate::ranges::{self, Range};

/// In bytes. A larger constant is weights, and is left unread.
const LARGEST_CONSTANT_READ: usize = 1 << 16;
/// How many conversions may stand between a tensor and its maximum.
const MAX_CONVERSIONS: usize = 8;

pub(super) fn of_leaf(value: &Value<'_>) -> Range {
    if value.data.len() > LARGEST_CONSTANT_READ {
        Range::of_type(value.dtype)
    } else {
        Range::of_value(value)
    }
}

/// `None` for a constant.
pub(super) fn of_result(graph: &Graph<'_>, op: OpView<'_>) -> Option<Range> {
    if op.inputs.is_empty() {
        return None;
    }
    let range = ranges::of_result(op, |index| graph.range(op.inputs[index]));
    let capped = |cap| range.intersect(Range::new(i64::MIN, cap));
    Some(distance_to_maximum(graph, op).and_then(capped).unwrap_or(range))
}

/// The most that `x - max(x)` can be. Softmax starts so, and this halves its 511 cases to 256.
fn distance_to_maximum(graph: &Graph<'_>, op: OpView<'_>) -> Option<i64> {
    if op.kind != OpKind::Sub {
        return None;
    }
    let (maximum, after) = source(graph, op.inputs[1]);
    let (reduced, before) = source(graph, graph.made_by(maximum, OpKind::ReduceMax)?.inputs[0]);
    let (minuend, offset) = source(graph, op.inputs[0]);
    (minuend == reduced).then_some(offset - before - after)
}

/// The value that `value` is a copy of, and the constant that was added on the way.
fn source(graph: &Graph<'_>, mut value: ValueId) -> (ValueId, i64) {
    let mut total = 0;
    for _ in 0..MAX_CONVERSIONS {
        let Some(op) = graph.producer(value) else { break };
        let Some(offset) = offset_of(graph, op) else { break };
        let moved = graph.range(op.inputs[0]) + Range::exactly(offset);
        if op.input(0).dims != op.output().dims || !moved.fits(op.output().dtype) {
            break;
        }
        (value, total) = (op.inputs[0], total + offset);
    }
    (value, total)
}

fn offset_of(graph: &Graph<'_>, op: OpView<'_>) -> Option<i64> {
    match op.kind {
        OpKind::Cast | OpKind::Identity => Some(0),
        OpKind::Add => graph.range(op.inputs[1]).single(),
        OpKind::Sub => graph.range(op.inputs[1]).single().map(|it| -it),
        _ => Rescaling::of(op).filter(Rescaling::is_unit).map(|it| it.output_zp - it.input_zp),
    }
}
