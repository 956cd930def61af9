//! Orders placed operators so that the NPU is called as seldom as possible.
//!
//! The processors take turns: the CPU has the even ones and the NPU the odd. An operator first
//! takes the earliest turn that its operands allow, which gives the fewest turns. It then waits
//! for its first reader's turn if its operands are no larger than its results, so that less is
//! kept in between and a widening stays with the sum that it feeds. Within a turn of the
//! CPU, elementwise operators form chains that store nothing in between.

use itertools::Itertools;

use super::{can_cross, computing};
use crate::cpu;
use crate::firmware::CpuReason;
use crate::ir::{Block, HashMap, OpId, ValueId, Wiring};

/// All the operands of a chain are alive at once, and a long one runs out of registers.
pub(super) const LONGEST_CHAIN: usize = 32;

/// By operator: why it is on the CPU, or `None` on the NPU.
pub(in crate::firmware) type Sides = Vec<Option<CpuReason>>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::firmware) enum Stage {
    /// One command stream.
    Npu(Vec<OpId>),
    /// One kernel, or control flow. Several operators are a chain.
    Cpu(Vec<(OpId, CpuReason)>),
}

/// The live operators of `block` but its constants, in an order of execution.
pub(in crate::firmware) fn stages(block: &Block<'_>, sides: &Sides) -> Vec<Stage> {
    let wiring = Wiring::of(block);
    let order = computing(block, &wiring);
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
            Some(_) => stages.extend(chains(block, &wiring, ops).into_iter().map(|chain| {
                Stage::Cpu(
                    chain.into_iter().filter_map(|op| Some((op, sides[op.index()]?))).collect(),
                )
            })),
        }
    }
    stages
}

/// Groups the CPU's `ops` into kernels. An operator joins the chain that holds all its readers.
pub(super) fn chains(block: &Block<'_>, wiring: &Wiring, ops: &[OpId]) -> Vec<Vec<OpId>> {
    let (mut chains, mut chain_of) = (Vec::<Vec<OpId>>::new(), HashMap::default());
    for &op in ops.iter().rev() {
        let results = &block[op].outputs;
        let readers = results.iter().flat_map(|&id| wiring.consumers(id));
        let homes = readers.filter(|&&op| wiring.is_live(op)).map(|op| chain_of.get(op).copied());
        let joined = homes.dedup().exactly_one().ok().flatten().filter(|&chain: &usize| {
            chains[chain].len() < LONGEST_CHAIN
                && !results.iter().any(|&id| wiring.is_output(id))
                && cpu::can_precede(block.view(op), block.view(chains[chain][0]))
        });
        let chain = joined.unwrap_or(chains.len());
        chains.extend(joined.is_none().then(Vec::new));
        chains[chain].push(op);
        chain_of.insert(op, chain);
    }
    chains.into_iter().rev().map(|chain| chain.into_iter().rev().collect()).collect()
}

/// Whether `op` only finishes what its producer began, as an activation does. The NPU makes one
/// pass of the two.
fn is_fused(block: &Block<'_>, wiring: &Wiring, op: OpId) -> bool {
    use crate::ir::OpKind::{Clamp, Table};
    let finishes = matches!(block[op].kind, Clamp | Table);
    finishes && wiring.producer(block[op].inputs[0]).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::Model;

    #[test]
    fn a_chain_ends_at_what_has_to_be_stored() {
        let model = Model::from_text(indoc::indoc! {"
            %a: f32[4] = abs %x: f32[4]
            %b: f32[4] = floor %a
            %c: f32[4] = sub %a, %b
            %inexact: f32[4] = exp %c
            %port: f32[4] = ceil %inexact
            %shared: f32[4] = abs %port
            %sum: f32[1] = reduce_sum %shared {axis = 0}
            %small: f32[1] = floor %sum
            %y: f32[4] = add %shared, %small
            output %y, %port
        "});
        let block = model.as_ref().unwrap().main().unwrap();
        let names = stages(block, &vec![Some(CpuReason::Unsupported); block.ops.len()])
            .into_iter()
            .map(|stage| {
                let Stage::Cpu(chain) = stage else { unreachable!() };
                chain.iter().map(|&(op, _)| &block.view(op).output().name).join(" ")
            });
        assert_eq!(names.collect_vec(), ["a b c inexact", "port", "shared", "sum", "small", "y"]);
    }
}
