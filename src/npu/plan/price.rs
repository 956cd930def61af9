//! What the operators of a graph take one by one, for the passes that choose between spellings.

use super::menu::Menu;
use super::network::Network;
use crate::ir::{Block, BlockId, OpId, Site};
use crate::isa::{Accelerator, Board, Space};
use crate::npu::lower::lower;
use crate::npu::{Input, Ports};

/// The cycles of each operator of `block`, by index, on the standard board. Every live operator has
/// to be native. One that merges into a neighbour takes none.
pub(in crate::npu) fn price(block: &Block<'_>, accelerator: Accelerator) -> Option<Vec<u64>> {
    let board = Board::standard(accelerator);
    let own = |op: OpId| Some(Site { block: BlockId { region: 0, block: 0 }, op });
    let graph = lower(block, board.chip(), &own, &[]).ok()?;
    let inputs = vec![Input::default(); graph.inputs.len()];
    let network = Network::new(graph, &board, Ports { inputs, ..Ports::default() });
    let (mut cycles, flash) = (vec![0; block.ops.len()], board.memory(Space::Weights));
    for (id, layer) in network.graph.layers.iter().enumerate() {
        let Some(Site { op, .. }) = layer.origin else { continue };
        let dish = Menu::of(&network, id).plain();
        let tables = layer.finish.table.as_ref().map_or(0, |table| table.len());
        let flash = dish.flash_busy + (dish.fetched as f64 + tables as f64) / flash.bytes_per_cycle;
        cycles[op.index()] += (dish.cycles.max(flash) + dish.cycles.min(flash) / 4.0) as u64;
    }
    Some(cycles)
}
