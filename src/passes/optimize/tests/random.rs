//! Seeded random graphs, which have to stay equal whatever is applied.

use super::*;
use crate::generate::any_operator::RandomGraph;

/// The native operators, each as often as it should turn up.
const KINDS: &[OpKind] = {
    use OpKind::*;
    &[
        Abs,
        Add,
        Add,
        ArithmeticRightShift,
        Cast,
        Cast,
        Clamp,
        Clz,
        Concat,
        Identity,
        Maximum,
        Minimum,
        Mul,
        Negate,
        Pad,
        ReduceMax,
        Rescale,
        Rescale,
        Rescale,
        Reshape,
        Reshape,
        Reverse,
        Slice,
        Sub,
        Table,
        Tile,
        Transpose,
        Transpose,
        Transpose,
    ]
};

#[test]
fn random_graphs_stay_equal() {
    let mut applied = Vec::new();
    for seed in 0..60 {
        let mut graph = RandomGraph::new(seed);
        let dims = graph.pick(&[&[1, 5, 6, 12][..], &[20, 16], &[3, 2, 4, 2, 9]]);
        for dtype in [DType::I32, DType::I8, DType::I8] {
            graph.input(dtype, dims);
        }
        for _ in 0..10 {
            let kind = graph.pick(KINDS);
            graph.grow(kind);
        }
        // A graph that no input is defined on can show nothing.
        let text = graph.text();
        let model = Model::from_text(&text).unwrap();
        if verify::verify(&model, &model, &quick()).is_equal() {
            applied.extend(optimized(&text).1);
        }
    }
    applied.sort_unstable();
    applied.dedup();
    assert!(applied.len() >= 8, "only {applied:?} were tried");
}
