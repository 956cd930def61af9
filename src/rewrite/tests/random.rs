//! Random valid graphs, in which repairs feed each other.

use super::{model, repaired};
use crate::fold::random_graph::RandomGraph;
use crate::ir::OpKind::{self, *};

/// Mostly operators that need a repair. Those that may wrap in int32 by right are left out,
/// because any wrapping counts against the repairs.
#[rustfmt::skip]
const KINDS: &[OpKind] = &[
    ArgMax, ArithmeticRightShift, BitwiseAnd, BitwiseNot, BitwiseOr, BitwiseXor, Cast, Cast, Clamp,
    Concat, Equal, Gather, Greater, GreaterEqual, IntDiv, LogicalAnd, LogicalNot, LogicalOr,
    LogicalRightShift, LogicalXor, Maximum, Minimum, ReduceAll, ReduceAny, ReduceMax, ReduceMin,
    Reverse, Select, Tile,
];

#[test]
fn random_graphs_are_repaired_exactly() {
    let count = std::env::var("TOSA_U55_GRAPHS").map_or(300, |it| it.parse().unwrap());
    let is_changed = |&seed: &u64| {
        let mut graph = RandomGraph::new(seed);
        for _ in 0..graph.rng.u8(2..8) {
            let kind = graph.pick(KINDS);
            graph.grow(kind);
        }
        !repaired(&model(&graph.text()), 12).changes.is_empty()
    };
    assert!((0..count).filter(is_changed).count() as u64 > count * 9 / 10);
}
