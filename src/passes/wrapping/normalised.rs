//! Tighter ranges for fixed-point arithmetic on a normalised value.
//!
//! A softmax from TFLite shifts its sum into `2^30..2^31` with `sum << (clz(sum) - 1)`, and takes
//! the reciprocal of that by Newton's method. Plain ranges grow with each step, since they forget
//! that all of its operands come from the one value. Taken piece by piece, they stay small.

use crate::ir::OpKind::{Add, Clz, LogicalLeftShift, Mul, Sub};
use crate::ir::{DType, HashMap, OpView, ValueId};
use crate::ranges::{self, Range};
use crate::target::{GraphView, HORIZON};

/// How many pieces `2^30..2^31` is taken in.
const PIECES: i64 = 64;

/// Whether the operands of `mul` are arithmetic on a normalised value, and their product fits int32.
pub(super) fn product_fits<'g>(mul: OpView<'g>, graph: GraphView<'g>) -> bool {
    let Some(pivot) = find_pivot(mul, graph) else { return false };
    let step = (1 << 30) / PIECES;
    let pieces = (PIECES..2 * PIECES).map(|piece| Range::new(piece * step, (piece + 1) * step - 1));
    pieces.chain([Range::exactly(0)]).all(|piece| {
        let mut piece = Piece { graph, known: HashMap::from_iter([(pivot, Some(piece))]) };
        let [a, b] = [0, 1].map(|operand| piece.range(mul.inputs[operand], HORIZON));
        a.zip(b).is_none_or(|(a, b)| (a * b).fits(DType::I32))
    })
}

/// The operator that makes `value`, if each element comes from the same place in its operands.
fn arithmetic<'g>(value: ValueId, graph: GraphView<'g>) -> Option<OpView<'g>> {
    graph.producer(value).filter(|op| matches!(op.kind, Add | Mul | Sub))
}

fn find_pivot<'g>(mul: OpView<'g>, graph: GraphView<'g>) -> Option<ValueId> {
    let mut values = mul.inputs[..2].to_vec();
    for next in 0..2 * HORIZON {
        let value = *values.get(next)?;
        if is_normalised(value, graph).is_some() {
            return Some(value);
        }
        for &operand in arithmetic(value, graph).iter().flat_map(|op| &op.op.inputs[..2]) {
            if !values.contains(&operand) {
                values.push(operand);
            }
        }
    }
    None
}

/// `x << (clz(x) - 1)`, which is undefined for a negative `x`.
fn is_normalised(value: ValueId, graph: GraphView<'_>) -> Option<()> {
    let shift = graph.producer(value).filter(|op| op.kind == LogicalLeftShift)?;
    let headroom = graph.producer(shift.inputs[1]).filter(|op| op.kind == Sub)?;
    let zeros = graph.producer(headroom.inputs[0]).filter(|op| op.kind == Clz)?;
    let is_less_one = (graph.range)(headroom.inputs[1]) == Range::exactly(1);
    (is_less_one && zeros.inputs[0] == shift.inputs[0]).then_some(())
}

/// The ranges while the normalised value is in one piece. `None` says that a sum then overflows,
/// which leaves the model undefined.
struct Piece<'g> {
    graph: GraphView<'g>,
    known: HashMap<ValueId, Option<Range>>,
}

impl Piece<'_> {
    fn range(&mut self, value: ValueId, depth: usize) -> Option<Range> {
        if let Some(&range) = self.known.get(&value) {
            return range;
        }
        let is_near = depth > 0 && self.known.len() < 4 * HORIZON;
        let Some(op) = arithmetic(value, self.graph).filter(|_| is_near) else {
            return Some((self.graph.range)(value));
        };
        let [a, b] = [0, 1].map(|operand| self.range(op.inputs[operand], depth - 1));
        let range = a.zip(b).and_then(|(a, b)| match op.kind {
            Add => (a + b).intersect(Range::of_type(DType::I32)),
            Sub => (a - b).intersect(Range::of_type(DType::I32)),
            _ => {
                Some(ranges::of_result(op, |operand| [a, b, Range::of_value(op.input(2))][operand]))
            }
        });
        self.known.insert(value, range);
        range
    }
}
