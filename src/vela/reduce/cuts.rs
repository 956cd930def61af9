//! Smaller graphs. Operators are counted without the constants, in an order of execution.

use std::ops::Range;

use crate::edit::{self, Editor};
use crate::ir::{Block, DType, Model, OpId, ValueId, Wiring};

fn operators(block: &Block<'_>) -> Vec<OpId> {
    block.op_ids().filter(|&op| !block[op].inputs.is_empty()).collect()
}

pub(super) fn operator_count(block: &Block<'_>) -> usize {
    operators(block).len()
}

/// `block` without `range` of its operators. What they made becomes an input, and what only they
/// read becomes an output.
pub(super) fn without(block: &Block<'_>, range: Range<usize>) -> Option<Block<'static>> {
    let mut kept = operators(block);
    let removed: Vec<OpId> = kept.get(range.clone())?.to_vec();
    kept.drain(range);
    let wiring = Wiring::of(block);
    let leaves = |value| {
        let is_removed = |op: &OpId| removed.binary_search(op).is_ok();
        wiring.is_output(value) || wiring.consumers(value).iter().all(is_removed)
    };
    finished(edit::extract(block, kept, leaves).block)
}

pub(super) fn without_output(block: &Block<'static>, index: usize) -> Option<Block<'static>> {
    let mut smaller = block.clone();
    smaller.outputs.remove(index);
    finished(smaller)
}

/// `block` with the readers of operator `index` reading one of its operands instead.
pub(super) fn bypassing(block: &Block<'static>, index: usize) -> Option<Block<'static>> {
    let op = block.view(*operators(block).get(index)?);
    let result = *op.outputs.first().filter(|result| !block.outputs.contains(result))?;
    let is_alike = |operand: &&ValueId| {
        let (operand, result) = (&block[**operand], &block[result]);
        !operand.is_constant() && (operand.dtype, &operand.dims) == (result.dtype, &result.dims)
    };
    let mut editor = Editor::of_block(block.clone());
    editor.replace_uses(result, *op.inputs.iter().find(is_alike)?);
    finished(editor.finish_block())
}

/// `block` without what is dead, unless nothing is left or a port has a type that Vela never takes.
fn finished(mut block: Block<'_>) -> Option<Block<'static>> {
    edit::tidy(&mut block);
    let wiring = Wiring::of(&block);
    block.inputs.retain(|&input| !wiring.consumers(input).is_empty() || wiring.is_output(input));
    edit::tidy(&mut block);
    let mut ports = block.inputs.iter().chain(&block.outputs);
    if operator_count(&block) == 0 || ports.any(|&port| block[port].dtype == DType::I48) {
        return None;
    }
    Model::of_block(block).detached().main().cloned()
}
