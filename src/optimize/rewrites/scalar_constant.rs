//! Replaces an operand whose elements are all the same by that one number, so that the NPU does not
//! read a whole tensor from flash.

use super::Rewrite;
use crate::ir::ValueId;
use crate::optimize::graph::Graph;
use crate::optimize::{cone, cost, trial};

pub(super) const REWRITE: Rewrite =
    Rewrite { name: "scalar-constant", summary: "uniform operand replaced by one number", apply };

fn apply(graph: &mut Graph<'_>, value: ValueId) -> bool {
    let op = graph.producer(value).filter(|op| cost::is_arithmetic(op.kind));
    let Some(&[a, b]) = op.and_then(cone::lanes) else { return false };
    let dims = graph.block[value].dims.clone();
    let sides = [(0, a, b), (1, b, a)].map(|(side, operand, other)| {
        let is_large = graph.block[operand].element_count() > Some(1);
        let has_shape = graph.block[other].dims == dims;
        (is_large && has_shape).then(|| graph.range(operand).single().map(|it| (side, it)))?
    });
    trial::best_of(graph, value, sides.into_iter().flatten(), |emit, (side, number)| {
        let mut operands = [a, b];
        operands[side] = emit.scalar(emit.dtype(a), value, number);
        emit.repeat(value, &operands, &dims, None)
    })
}
