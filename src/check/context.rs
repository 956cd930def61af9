//! What a rule can see besides its own operator.

use std::cell::OnceCell;

use super::Target;
use crate::ir::{Block, BlockId, HashMap, Model, OpId, OpView, Wiring};

/// How far an operator has come through the tiers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Standing {
    Clean,
    /// Valid TOSA, but an earlier tier found that the NPU cannot run it.
    Unsupported,
    /// Not valid TOSA, so its operands cannot be trusted.
    Invalid,
}

/// One block under check.
pub(crate) struct Context<'m> {
    pub model: &'m Model<'m>,
    pub block_id: BlockId,
    pub block: &'m Block<'m>,
    pub wiring: Wiring,
    pub target: Target,
    /// Whether this is the model's entry graph.
    pub is_main: bool,
    pub(super) graphs: &'m HashMap<&'m str, BlockId>,
    pub(super) standings: Vec<Standing>,
    pub(super) ranges: OnceCell<()>,
}

impl<'m> Context<'m> {
    /// Whether `op` is valid TOSA, as far as the tiers have come. Ask before indexing a neighbour.
    pub(crate) fn passed(&self, op: OpId) -> bool {
        self.standings[op.index()] != Standing::Invalid
    }

    /// The operators that reach an output and have no error so far, in file order.
    pub(crate) fn ops(&self) -> impl Iterator<Item = (OpId, OpView<'m>)> {
        let clean = |&op: &OpId| self.standings[op.index()] == Standing::Clean;
        let live = self.block.op_ids().filter(clean).filter(|&op| self.wiring.is_live(op));
        live.map(|op| (op, self.block.view(op)))
    }

    /// The graph that control flow calls by this name.
    pub(crate) fn graph(&self, name: &str) -> Option<&'m Block<'m>> {
        self.graphs.get(name).map(|&id| &self.model[id])
    }
}
