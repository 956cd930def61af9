//! Keeps apart the operators that Vela gets wrong only together.
//!
//! This needs each value's readers, which are known only once the rules have run.

use super::emitter::{Draft, Facts, Origin, Repair, packed};
use super::finish;
use crate::ir::{Attr, DType, NanMode, Op, OpId, OpKind, Value, ValueId, Wiring};
use crate::ranges::Ranges;
use crate::target::{Edge, Graph};

const NAME: &str = "keep-apart";
const SUMMARY: &str = "a copy stops Vela from merging it wrongly with its neighbour";
/// A copy can change what Vela fuses next to it, so the search is repeated.
const MAX_ROUNDS: usize = 4;

/// What to put in front of some operands.
enum Barrier {
    /// A TILE by all ones, the one copy that Vela neither erases nor fuses.
    Copy,
    /// A CLAMP to the whole type, which Vela fuses into the RESCALE before it.
    Clamp,
    /// A second constant with the same data.
    Twin,
}

pub(super) fn separate(draft: &mut Draft<'_>) {
    for _ in 0..MAX_ROUNDS {
        let barriers = find(draft);
        if barriers.is_empty() {
            return;
        }
        for (barrier, edges) in barriers {
            insert(draft, &barrier, &edges);
        }
        finish::sweep(draft);
    }
}

fn find(draft: &Draft<'_>) -> Vec<(Barrier, Vec<Edge>)> {
    let block = &draft.block;
    let wiring = Wiring::of(block);
    let ranges = Ranges::of(block, &wiring);
    // An operator that kept a float or a fault will fail the check, whatever is done here.
    let is_valid = |op: OpId| crate::target::compiles(block.view(op));
    let graph = Graph { block, wiring: &wiring, is_valid: &is_valid, range: &|it| ranges.get(it) };
    let shared = block.value_ids().filter_map(|it| shared_rescale(graph, &draft.facts, it));
    let shared: Vec<_> = shared.collect();
    if !shared.is_empty() {
        return shared;
    }
    let shares_weights = |&op: &OpId| {
        block[op].kind == OpKind::DepthwiseConv2d
            && is_valid(op)
            && graph.shares_depthwise_weights(block.view(op)).is_some()
    };
    let twins =
        block.op_ids().filter(shares_weights).map(|op| (Barrier::Twin, Edge { op, operand: 1 }));
    let copies = graph.hazards().into_iter().map(|edge| (Barrier::Copy, edge));
    copies.chain(twins).map(|(barrier, edge)| (barrier, vec![edge])).collect()
}

/// A RESCALE with two readers has been reported to give zeros, so no rewrite creates one.
fn shared_rescale(
    graph: Graph<'_>,
    facts: &[Facts],
    value: ValueId,
) -> Option<(Barrier, Vec<Edge>)> {
    let readers = graph.wiring.consumers(value);
    if facts[value.index()].was_shared || readers.iter().all(|reader| *reader == readers[0]) {
        return None;
    }
    let Attr::Rescale { output_unsigned, .. } = graph.source(value)?.attr else { return None };
    let edges = readers.chunk_by(PartialEq::eq).flat_map(|run| {
        let operands = graph.block[run[0]].inputs.iter().enumerate();
        operands.filter(|it| *it.1 == value).map(|(operand, _)| Edge { op: run[0], operand })
    });
    let has_clamp = graph.block[value].dtype != DType::I32 && !output_unsigned;
    Some((if has_clamp { Barrier::Clamp } else { Barrier::Copy }, edges.collect()))
}

/// All of `edges` carry one value.
fn insert(draft: &mut Draft<'_>, barrier: &Barrier, edges: &[Edge]) {
    let reader = edges[0].op;
    let old = draft.block[reader].inputs[edges[0].operand];
    let origin = draft.origins[reader.index()];
    if origin.rule.is_none() {
        draft.repairs.push(Repair { op: origin.op, name: NAME, summary: SUMMARY });
    }
    let location = draft.block[reader].location.clone();
    let Value { dtype, dims, data, .. } = draft.block[old].clone();
    let mut add = |kind, attr, inputs: &[ValueId], value| {
        let result = draft.block.add_value(value);
        draft.facts.push(Facts::default());
        draft
            .block
            .add_op(Op { location: location.clone(), ..Op::new(kind, attr, inputs, &[result]) });
        draft.origins.push(Origin { rule: origin.rule.or(Some(NAME)), ..origin });
        result
    };
    let tensor = |dims: &[i32]| Value::tensor("", dtype, dims);
    let shape =
        |dims: &[i32]| Value::shape("", &dims.iter().map(|&it| it.into()).collect::<Vec<_>>());
    let none = || Attr::Empty {};
    let new = match barrier {
        Barrier::Twin => add(OpKind::Const, none(), &[], Value { data, ..tensor(&dims) }),
        Barrier::Clamp => {
            let (least, greatest) = dtype.bounds().unwrap_or_default();
            let (min_val, max_val) = (packed(dtype, least), packed(dtype, greatest));
            let attr = Attr::Clamp { min_val, max_val, nan_mode: NanMode::Propagate };
            add(OpKind::Clamp, attr, &[old], tensor(&dims))
        }
        // TILE takes no tensor of rank 0.
        Barrier::Copy => {
            let mut shaped = |kind, value, operand: &[i32], dims: &[i32]| {
                let operand = add(OpKind::ConstShape, none(), &[], shape(operand));
                add(kind, none(), &[value, operand], tensor(dims))
            };
            if dims.is_empty() {
                let vector = shaped(OpKind::Reshape, old, &[1], &[1]);
                let copy = shaped(OpKind::Tile, vector, &[1], &[1]);
                shaped(OpKind::Reshape, copy, &[], &[])
            } else {
                shaped(OpKind::Tile, old, &vec![1; dims.len()], &dims)
            }
        }
    };
    for edge in edges {
        draft.block[edge.op].inputs[edge.operand] = new;
    }
}
