//! Estimated NPU cycles, without running Vela.
//!
//! [`lowering`] works out which operations of the NPU an operator becomes, once [`merging`] has
//! said what Vela leaves of it. A *pass* visits each element once ([`pass`]), and a *sweep* moves
//! a kernel over a tensor ([`sweep`]). Each takes as long as the slowest of the arithmetic, SRAM
//! and flash. The figures follow Vela's own estimate under its default memory configuration for
//! the U55. Being wrong here can cost cycles, but never a result.
//!
//! Operators have to be valid TOSA with static shapes. For one that Vela does not compile, there
//! is only a guess at its repair.

mod kernels;
mod lowering;
mod machine;
mod merging;
mod pass;
mod sweep;
#[cfg(test)]
mod tests;

use super::{Fusion, Graph, Npu};
use crate::ir::{Block, ValueId, Wiring};
use crate::ranges::Range;
use machine::Machine;
use merging::Merging;
pub(crate) use merging::is_arithmetic;
pub(crate) use pass::{BRICK, LANES, of_transposition};

/// The cycles of one run of `block`, without the graphs that it calls.
pub(crate) fn of_block(npu: Npu, block: &Block<'_>) -> u64 {
    of_each_op(npu, block).into_iter().fold(0, u64::saturating_add)
}

/// The cycles of each operator of `block`, by index. One that is dead, or that Vela merges into a
/// neighbour, takes none.
pub(crate) fn of_each_op(npu: Npu, block: &Block<'_>) -> Vec<u64> {
    let wiring = Wiring::of(block);
    let range = |value: ValueId| Range::of_type(block[value].dtype);
    let fusion = Fusion::of(Graph { block, wiring: &wiring, is_valid: &|_| true, range: &range });
    let vela = Merging { fusion: &fusion, machine: Machine::of(npu.accelerator) };
    let cycles = |id| {
        let op = block.view(id);
        let works = wiring.is_live(id) && !op.inputs.is_empty() && !op.outputs.is_empty();
        if works { lowering::cycles(vela, op) as u64 } else { 0 }
    };
    block.op_ids().map(cycles).collect()
}

/// The cycles of a plain copy of a tensor of `block`.
pub(crate) fn of_copy(npu: Npu, block: &Block<'_>, value: ValueId) -> u64 {
    let end = (block[value].dtype, pass::Place::Sram);
    let copy = pass::Pass::copy(&block[value].dims, end, end);
    copy.cycles(Machine::of(npu.accelerator)) as u64
}
