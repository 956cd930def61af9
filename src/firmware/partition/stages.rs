//! Orders placed operators so that the NPU is called as seldom as possible.
//!
//! The processors take turns: the CPU has the even ones and the NPU the odd. An operator first
//! takes the earliest turn that its operands allow, which gives the fewest turns. It then waits
//! for its first reader's turn if its operands are no larger than its results, so that less is
//! kept in between and a widening stays with the sum that it feeds.

use super::{can_cross, is_literal};
use crate::firmware::CpuReason;
use crate::ir::{Block, OpId, ValueId, Wiring};

/// By operator: why it is on the CPU, or `None` on the NPU.
pub(in crate::firmware) type Sides = Vec<Option<CpuReason>>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::firmware) enum Stage {
    /// One command stream.
    Npu(Vec<OpId>),
    /// One kernel, or control flow.
    Cpu(OpId, CpuReason),
}

/// The live operators of `block` but its constants, in an order of execution.
pub(in crate::firmware) fn stages(block: &Block<'_>, sides: &Sides) -> Vec<Stage> {
    let wiring = Wiring::of(block);
    let computes = |&op: &OpId| wiring.is_live(op) && !is_literal(block.view(op));
    let order: Vec<OpId> = wiring.order().iter().copied().filter(computes).collect();
    let parity = |op: OpId| usize::from(sides[op.index()].is_none());
    let is_computed = |id: &&ValueId| !block[**id].is_constant();

    let mut turns = vec![0; block.ops.len()];
    for &op in &order {
        let producers =
            block[op].inputs.iter().filter(is_computed).filter_map(|&id| wiring.producer(id));
        let earliest = producers.map(|producer| turns[producer.index()]).max().unwrap_or(0);
        turns[op.index()] = earliest + (earliest + parity(op)) % 2;
    }
    for &op in order.iter().rev() {
        let (operands, results) = (&block[op].inputs, &block[op].outputs);
        let bytes = |ids: &[ValueId]| {
            let sizes = ids.iter().filter(is_computed).filter_map(|&id| block[id].byte_len());
            sizes.fold(0, u64::saturating_add)
        };
        let readers = results.iter().flat_map(|&id| wiring.consumers(id));
        let needed = readers.filter(|&&op| wiring.is_live(op)).map(|op| turns[op.index()]).min();
        let Some(needed) = needed else { continue };
        // A stream cannot be cut at an int48, so its producer follows its reader.
        let is_tied = parity(op) == 1 && results.iter().any(|&id| !can_cross(block[id].dtype));
        if is_tied || bytes(operands) <= bytes(results) && !is_fused(block, &wiring, op) {
            turns[op.index()] = needed - (needed + parity(op)) % 2;
        }
    }

    let mut order = order;
    order.sort_by_key(|op| turns[op.index()]);
    let mut stages = Vec::new();
    for ops in order.chunk_by(|left, right| turns[left.index()] == turns[right.index()]) {
        match sides[ops[0].index()] {
            None => stages.push(Stage::Npu(ops.to_vec())),
            Some(_) => {
                stages.extend(ops.iter().filter_map(|&op| Some(Stage::Cpu(op, sides[op.index()]?))))
            }
        }
    }
    stages
}

/// Whether `op` only finishes what its producer began, as an activation does. Vela makes one pass
/// of the two.
fn is_fused(block: &Block<'_>, wiring: &Wiring, op: OpId) -> bool {
    use crate::ir::OpKind::{Clamp, Table};
    let finishes = matches!(block[op].kind, Clamp | Table);
    finishes && wiring.producer(block[op].inputs[0]).is_some()
}
