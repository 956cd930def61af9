//! Estimated NPU cycles of a graph, without compiling it.
//!
//! [`lowering`] works out which operations of the NPU an operator becomes, once [`merging`] has
//! said what the back end's [`Fusing`] leaves of it.
//! A *pass* visits each element once ([`pass`]), and a *sweep* moves
//! a kernel over a tensor ([`sweep`]). Each takes as long as the slowest of the arithmetic, SRAM
//! and flash. The figures follow Vela's own estimate under its default memory configuration for
//! the U55. Being wrong here can cost cycles, but never a result.
//!
//! Operators have to be valid TOSA with static shapes. For one that is past the limits, there
//! is only a guess at its repair.

mod fusing;
mod kernels;
mod lowering;
mod machine;
mod merging;
mod pass;
mod sweep;
#[cfg(test)]
mod tests;

use super::{Accelerator, GraphView};
use crate::ir::{Block, ValueId, Wiring};
use crate::ranges::Range;
pub(crate) use fusing::{Fusing, PlainFusion, is_arithmetic};
use machine::Machine;
use merging::Merging;
pub(crate) use pass::{BRICK, LANES, of_transposition};

/// Answers a question about `block` as a graph of which only the types are known.
pub(crate) fn with_graph<T>(block: &Block<'_>, ask: impl FnOnce(GraphView<'_>) -> T) -> T {
    let wiring = Wiring::of(block);
    let range = |value: ValueId| Range::of_type(block[value].dtype);
    ask(GraphView { block, wiring: &wiring, is_valid: &|_| true, range: &range })
}

/// The cycles of each operator, by index. One that is dead, or that merges into a neighbour, takes
/// none.
pub(crate) fn of_each_op<'g>(
    accelerator: Accelerator,
    graph: GraphView<'g>,
    fusion: &'g dyn Fusing,
) -> Vec<u64> {
    let npu = Merging { graph, fusion, machine: Machine::of(accelerator) };
    let cycles = |id| {
        let op = graph.block.view(id);
        let works = graph.wiring.is_live(id) && !op.inputs.is_empty() && !op.outputs.is_empty();
        if works { lowering::cycles(npu, op) as u64 } else { 0 }
    };
    graph.block.op_ids().map(cycles).collect()
}

/// The cycles of a plain copy of a tensor of `block`.
pub(crate) fn of_copy(accelerator: Accelerator, block: &Block<'_>, value: ValueId) -> u64 {
    let end = (block[value].dtype, pass::Place::Sram);
    let copy = pass::Pass::copy(&block[value].dims, end, end);
    copy.cycles(Machine::of(accelerator)) as u64
}
