//! Value ranges in a graph under change, with one fact that intervals alone cannot show.

use super::draft::Draft;
use super::rescaling::Rescaling;
use crate::ir::{OpKind, OpView, ValueId};
use crate::ranges::{self, Range};

/// In bytes. A larger constant is weights, and is left unread.
const LARGEST_CONSTANT_READ: usize = 1 << 16;
/// How many conversions may stand between a tensor and its maximum.
const MAX_CONVERSIONS: usize = 8;

impl Draft<'_> {
    /// Bounds on the elements of `value`, for every input on which the graph is defined.
    pub(super) fn range(&self, value: ValueId) -> Range {
        *self.known_range(value).get_or_init(|| of(self, value))
    }
}

fn of(draft: &Draft<'_>, value: ValueId) -> Range {
    let Some(op) = draft.maker(value).filter(|op| !op.inputs.is_empty()) else {
        return match draft[value].data.len() > LARGEST_CONSTANT_READ {
            true => Range::of_type(draft[value].dtype),
            false => Range::of_value(&draft[value]),
        };
    };
    let range = ranges::of_result(op, |index| draft.range(op.inputs[index]));
    let capped = |cap| range.intersect(Range::new(i64::MIN, cap));
    distance_to_maximum(draft, op).and_then(capped).unwrap_or(range)
}

/// The most that `x - max(x)` can be. Softmax starts so, and this halves its 511 cases to 256.
fn distance_to_maximum(draft: &Draft<'_>, op: OpView<'_>) -> Option<i64> {
    if op.kind != OpKind::Sub {
        return None;
    }
    let (maximum, after) = source(draft, op.inputs[1]);
    let (reduced, before) = source(draft, draft.made_by(maximum, OpKind::ReduceMax)?.inputs[0]);
    let (minuend, offset) = source(draft, op.inputs[0]);
    (minuend == reduced).then_some(offset - before - after)
}

/// The value that `value` is a copy of, and the constant that was added on the way.
fn source(draft: &Draft<'_>, mut value: ValueId) -> (ValueId, i64) {
    let mut total = 0;
    for _ in 0..MAX_CONVERSIONS {
        let Some(op) = draft.maker(value) else { break };
        let Some(offset) = offset_of(draft, op) else { break };
        let moved = draft.range(op.inputs[0]) + Range::exactly(offset);
        if op.input(0).dims != op.output().dims || !moved.fits(op.output().dtype) {
            break;
        }
        (value, total) = (op.inputs[0], total + offset);
    }
    (value, total)
}

fn offset_of(draft: &Draft<'_>, op: OpView<'_>) -> Option<i64> {
    match op.kind {
        OpKind::Cast if op.input(0).dtype.is_integer() && op.output().dtype.is_integer() => Some(0),
        OpKind::Identity => Some(0),
        OpKind::Add => draft.range(op.inputs[1]).single(),
        OpKind::Sub => draft.range(op.inputs[1]).single().map(|number| -number),
        _ => {
            Rescaling::of(op).filter(Rescaling::is_unit).map(|unit| unit.output_zp - unit.input_zp)
        }
    }
}
