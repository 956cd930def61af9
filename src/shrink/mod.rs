//! Exact changes to a graph that lower its peak of working memory.
//!
//! [`shorten_lifetimes`] costs next to no cycles, and [`Bands`] computes some elements twice. Both
//! go by the estimate in [`memory`], and work on a main graph without variables.

mod bands;
mod lifetimes;
mod memory;
mod stretch;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;

use crate::edit::Editor;
use crate::ir::{Block, Model};
use crate::target::Npu;
use memory::Usage;

/// `model` in a better order and with narrower temporaries, if that lowers its peak.
pub(crate) fn shorten_lifetimes<'m>(model: &'m Model<'_>) -> Option<Model<'m>> {
    let mut graph = editor(model);
    lifetimes::shorten(&mut graph).then(|| graph.finish())
}

/// Computes the widest stretches of a model in bands of rows, or in groups of channels.
pub(crate) struct Bands<'m> {
    source: &'m Model<'m>,
    costs: bands::Costs,
}

/// A model with some stretches in bands.
pub(crate) struct Banded<'m> {
    pub model: Model<'m>,
    pub stretches: usize,
    /// The estimated peak in bytes, once it is repaired.
    pub peak: u64,
}

impl<'m> Bands<'m> {
    /// `repaired` is `source` as Vela gets it, with the same origins.
    pub(crate) fn new(source: &'m Model<'m>, repaired: &Model<'_>, npu: Npu) -> Self {
        Self { source, costs: bands::Costs::of(editor(source).block(), &editor(repaired), npu) }
    }

    /// The estimated peak in bytes without any bands.
    pub(crate) fn peak(&self) -> u64 {
        self.costs.usage(&editor(self.source)).peak().1
    }

    /// With as few more cycles as bring the estimate to `target` bytes, or as near to that as
    /// bands can. `None` if they change nothing.
    pub(crate) fn within(&self, target: u64) -> Option<Banded<'m>> {
        let mut graph = editor(self.source);
        let stretches = bands::cut(&mut graph, &self.costs, target);
        let (_, peak) = self.costs.usage(&graph).peak();
        (stretches > 0).then(|| Banded { model: graph.finish(), stretches, peak })
    }
}

/// The names and bytes of the tensors that are alive at the estimated peak, the largest first.
pub(crate) fn alive_at_peak(model: &Model<'_>) -> Vec<(String, u64)> {
    let graph = editor(model);
    let usage = Usage::of(&graph, &|_| 0);
    let tensors = usage.alive_at(usage.peak().0).map(|tensor| &graph.block()[tensor.value]);
    let mut alive: Vec<_> =
        tensors.map(|tensor| (tensor.name.to_string(), tensor.byte_len().unwrap_or(0))).collect();
    alive.sort_by_key(|&(_, bytes)| Reverse(bytes));
    alive
}

/// The main graph, borrowing its constants.
fn editor<'m>(model: &'m Model<'_>) -> Editor<'m> {
    let borrowed = |block: &'m Block<'_>| Block {
        name: block.name.clone(),
        ops: block.ops.clone(),
        values: block.values.iter().map(|value| value.borrowed()).collect(),
        inputs: block.inputs.clone(),
        outputs: block.outputs.clone(),
        omitted: block.omitted,
    };
    Editor::of_block(model.main().map(borrowed).unwrap_or_default())
}
