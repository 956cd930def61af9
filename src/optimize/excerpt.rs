//! The part of a graph round a change, as a graph of its own.

use super::graph::Graph;
use crate::ir::{Block, HashMap, HashSet, Op, OpId, ValueId};
use crate::target;

/// How far a change can alter what Vela fuses: a RESCALE, the ADD that reads it, the RESCALE after
/// that and its activation.
const REACH: usize = 4;
/// The most RESHAPEs in a row that are looked through.
const MAX_ERASED: usize = 8;

/// The operators within [`REACH`] of `touched`, and the constants that they read.
pub(super) fn surroundings(graph: &Graph<'_>, touched: Vec<OpId>) -> Vec<OpId> {
    let mut seen = HashSet::default();
    let mut window: Vec<OpId> = touched.into_iter().filter(|&op| seen.insert(op)).collect();
    let is_constant = |value: ValueId| graph.block[value].is_constant();
    let mut ring = 0..window.len();
    for _ in 0..REACH {
        let mut pending: Vec<(OpId, usize)> =
            window[ring.clone()].iter().map(|&op| (op, 0)).collect();
        while let Some((op, erased)) = pending.pop() {
            let op = &graph.block[op];
            let edges = op.inputs.iter().chain(&op.outputs).filter(|&&value| !is_constant(value));
            let ends = edges.flat_map(|&it| graph.all_readers(it).chain(graph.producer_id(it)));
            for end in ends.filter(|&op| seen.insert(op)) {
                window.push(end);
                // Vela fuses across what it erases, so that is no distance.
                if erased < MAX_ERASED && target::is_erased(graph.block.view(end)) {
                    pending.push((end, erased + 1));
                }
            }
        }
        ring = ring.end..window.len();
    }
    // Weights may come through a RESHAPE, and have to stay recognisable as constants.
    let mut index = 0;
    while let Some(&op) = window.get(index) {
        let producers = graph.block[op].inputs.iter().filter_map(|&it| graph.producer_id(it));
        let constant =
            producers.filter(|&op| graph.block[op].inputs.iter().all(|&it| is_constant(it)));
        window.extend(constant.filter(|&op| seen.insert(op)));
        index += 1;
    }
    window
}

/// The live operators of `window` as a graph of their own, with ports where it was cut out, and
/// the original of each of its values.
pub(super) fn excerpt<'g>(graph: &'g Graph<'_>, window: &[OpId]) -> (Block<'g>, Vec<ValueId>) {
    let mut block = Block { name: "main".into(), ..Block::default() };
    let mut copies = HashMap::default();
    // For each copied value: the original, how often it is read here, and whether it is made here.
    let mut tally: Vec<(ValueId, usize, bool)> = Vec::new();
    for op in window.iter().filter(|&&op| graph.is_live(op)).map(|&op| &graph.block[op]) {
        let mut copy = Op::new(op.kind, op.attr.clone(), &op.inputs, &op.outputs);
        for (place, id) in copy.inputs.iter_mut().chain(&mut copy.outputs).enumerate() {
            *id = *copies.entry(*id).or_insert_with(|| {
                tally.push((*id, 0, false));
                block.add_value(graph.block[*id].borrowed())
            });
            let (_, reads, is_made) = &mut tally[id.index()];
            if place < op.inputs.len() { *reads += 1 } else { *is_made = true }
        }
        block.add_op(copy);
    }
    for (copy, &(original, reads, is_made)) in block.value_ids().zip(&tally) {
        if !is_made {
            block.inputs.push(copy);
        } else if reads < graph.uses(original) && !block[copy].is_constant() {
            block.outputs.push(copy);
        }
    }
    (block, tally.into_iter().map(|(original, ..)| original).collect())
}
