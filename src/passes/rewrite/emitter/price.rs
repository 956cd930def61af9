//! What the operators of one repair cost.

use serde::Serialize;

use crate::ir::{Attr, Block, DType, HashMap, HashSet, Op, OpId, OpKind, ValueId};
use crate::target::{self, backend::Backend};

/// About what the commands of one NPU operation take in the stream.
const COMMAND_BYTES: u64 = 160;

/// What a repair takes on the NPU, by estimate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Cost {
    /// Cycles, after Vela's estimate.
    pub cycles: u64,
    /// The most bytes that its own intermediate tensors take at one time.
    pub sram: u64,
    /// The bytes of its new constants and commands.
    pub flash: u64,
    /// Its operators, not counting constants.
    pub operators: u64,
}

/// The operators from `first` on that `results` depend on, in order.
pub(super) fn live_ops(block: &Block<'_>, first: usize, results: &[ValueId]) -> Vec<OpId> {
    let mut wanted: HashSet<ValueId> = results.iter().copied().collect();
    let mut ops: Vec<OpId> = (first as u32..block.ops.len() as u32).rev().map(OpId).collect();
    ops.retain(|&op| {
        let is_live = block[op].outputs.iter().any(|result| wanted.contains(result));
        wanted.extend(block[op].inputs.iter().filter(|_| is_live));
        is_live
    });
    ops.reverse();
    ops
}

/// The cost of `ops`, which compute `results`.
pub(super) fn of(
    block: &Block<'_>,
    ops: &[OpId],
    results: &[ValueId],
    backend: &dyn Backend,
) -> Cost {
    let excerpt = excerpt(block, ops, results);
    let mut cost = Cost { sram: peak(&excerpt), ..Cost::default() };
    let mut compiles = true;
    for op in ops.iter().map(|&op| block.view(op)) {
        match op.kind {
            OpKind::Const => cost.flash += op.output().data.len() as u64,
            OpKind::ConstShape => {}
            _ if !backend.accepts(op) => compiles = false,
            _ => {
                cost.operators += 1;
                let commands = if target::is_erased(op) { 0 } else { target::npu_operations(op) };
                cost.flash = cost.flash.saturating_add(COMMAND_BYTES.saturating_mul(commands));
            }
        }
    }
    Cost { cycles: if compiles { backend.total_cycles(&excerpt) } else { 0 }, ..cost }
}

/// The most bytes that the tensors between the ports of `block` take at one time.
fn peak(block: &Block<'_>) -> u64 {
    // By value: the one whose memory it shares, and the last operator that uses that memory.
    let mut homes: Vec<ValueId> = block.value_ids().collect();
    let mut lives: HashMap<ValueId, (usize, usize)> = HashMap::default();
    for op in block.op_ids().filter(|&op| !block[op].inputs.is_empty()) {
        let view = block.view(op);
        for operand in &view.inputs {
            lives.entry(homes[operand.index()]).and_modify(|life| life.1 = op.index());
        }
        match target::is_erased(view) {
            true => homes[view.outputs[0].index()] = homes[view.inputs[0].index()],
            false => lives.extend(view.outputs.iter().map(|&new| (new, (op.index(), op.index())))),
        }
    }
    block.outputs.iter().for_each(|output| _ = lives.remove(&homes[output.index()]));
    let mut changes = vec![0i128; block.ops.len() + 1];
    for (value, (first, last)) in lives {
        let bytes = i128::from(block[value].byte_len().unwrap_or(0));
        changes[first] += bytes;
        changes[last + 1] -= bytes;
    }
    let totals = changes.into_iter().scan(0, |total, change| {
        *total += change;
        Some(*total)
    });
    totals.max().map_or(0, |most| most.try_into().unwrap_or(u64::MAX))
}

/// `ops` as a graph of their own.
fn excerpt<'b>(block: &'b Block<'_>, ops: &[OpId], results: &[ValueId]) -> Block<'b> {
    let mut excerpt = Block::default();
    let mut copies: HashMap<ValueId, ValueId> = HashMap::default();
    for op in ops.iter().map(|&op| &block[op]) {
        let mut copy = Op::new(op.kind, op.attr.clone(), &op.inputs, &op.outputs);
        for operand in &mut copy.inputs {
            *operand = *copies.entry(*operand).or_insert_with_key(|&old| {
                let value = block[old].borrowed();
                let kind =
                    if value.dtype == DType::Shape { OpKind::ConstShape } else { OpKind::Const };
                let new = excerpt.add_value(value);
                match block[old].is_constant() {
                    true => _ = excerpt.add_op(Op::new(kind, Attr::Empty {}, &[], &[new])),
                    false => excerpt.inputs.push(new),
                }
                new
            });
        }
        for result in &mut copy.outputs {
            let new = excerpt.add_value(block[*result].borrowed());
            copies.insert(std::mem::replace(result, new), new);
        }
        excerpt.add_op(copy);
    }
    excerpt.outputs = results.iter().filter_map(|result| copies.get(result).copied()).collect();
    excerpt
}
