//! Random valid graphs, in which repairs feed each other.

use super::{model, repaired};
use crate::generate::any_operator::RandomGraph;
use crate::ir::DType::{Bool, I8, I16, I32};
use crate::ir::OpKind::{self, *};
use crate::verify;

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
        let dims: Vec<i64> = (0..graph.rng.usize(1..=5)).map(|_| graph.rng.i64(1..=3)).collect();
        for dtype in [Bool, I8, I16, I32, I32] {
            graph.input(dtype, &dims);
        }
        for _ in 0..graph.rng.u8(2..8) {
            let kind = graph.pick(KINDS);
            graph.grow(kind);
        }
        let before = model(&graph.text());
        let few = verify::Options { trials: Some(12), sweep_work: 0, ..verify::Options::default() };
        let is_defined = verify::verify(&before, &before, &few).is_equal();
        is_defined && !repaired(&before, 12).changes.is_empty()
    };
    assert!((0..count).filter(is_changed).count() as u64 > count * 3 / 4);
}
