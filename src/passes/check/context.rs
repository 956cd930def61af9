//! What a rule can see besides its own operator.

use std::sync::OnceLock;

use super::Target;
use crate::ir::{
    Block, BlockId, HashMap, HashSet, Model, OpId, OpView, ValueId, ValueKind, Wiring,
};
use crate::ranges::{Range, Ranges};
use crate::target::GraphView;
use crate::target::backend::{Backend, Faults};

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
#[derive(Clone)]
pub(crate) struct Context<'m> {
    pub model: &'m Model<'m>,
    pub block_id: BlockId,
    pub block: &'m Block<'m>,
    pub wiring: &'m Wiring,
    pub target: Target,
    /// `None` if the target is TOSA itself.
    pub backend: Option<&'m dyn Backend>,
    /// Whether this is the model's entry graph.
    pub is_main: bool,
    pub(super) has_control_flow: &'m OnceLock<bool>,
    pub(super) graphs: &'m HashMap<&'m str, BlockId>,
    pub(super) captured: &'m OnceLock<HashSet<String>>,
    pub(super) standings: Vec<Standing>,
    /// The analysis indexes operands freely, so it is dropped once a live operator is invalid.
    pub(super) ranges: Option<&'m Ranges<'m>>,
}

impl<'m> Context<'m> {
    /// Whether `op` is valid TOSA, as far as the tiers have come. Ask before indexing a neighbour.
    pub(crate) fn passed(&self, op: OpId) -> bool {
        self.standings[op.index()] != Standing::Invalid
    }

    /// Whether no rule has found an error in `op` so far.
    pub(crate) fn is_clean(&self, op: OpId) -> bool {
        self.standings[op.index()] == Standing::Clean
    }

    pub(crate) fn faults(&self) -> Option<&'m dyn Faults> {
        self.backend?.faults()
    }

    /// Answers a question about an operator's neighbours.
    pub(crate) fn with_graph<T>(&self, ask: impl FnOnce(GraphView<'_>) -> T) -> T {
        let (is_valid, range) = (|op| self.passed(op), |value| self.range(value));
        ask(GraphView {
            block: self.block,
            wiring: self.wiring,
            is_valid: &is_valid,
            range: &range,
        })
    }

    /// The operators that reach an output and have no error so far, in file order.
    pub(crate) fn ops(&self) -> impl Iterator<Item = (OpId, OpView<'m>)> {
        let live = self.block.op_ids().filter(|&op| self.is_clean(op) && self.wiring.is_live(op));
        live.map(|op| (op, self.block.view(op)))
    }

    /// The graph that control flow calls by this name.
    pub(crate) fn graph(&self, name: &str) -> Option<&'m Block<'m>> {
        self.graphs.get(name).map(|&id| &self.model[id])
    }

    /// Whether any graph of the model calls another.
    pub(super) fn has_control_flow(&self) -> bool {
        let mut ops = self.model.blocks().flat_map(|(_, block)| &block.ops);
        *self.has_control_flow.get_or_init(|| ops.any(|op| op.attr.graphs().is_some()))
    }

    /// Whether one block uses this name without declaring it, and another declares it.
    pub(crate) fn is_captured(&self, name: &str) -> bool {
        let names = |declared: bool| {
            let values = self.model.blocks().flat_map(|(_, block)| &block.values);
            values
                .filter(move |it| (it.kind != ValueKind::Undeclared) == declared)
                .map(|it| &*it.name)
        };
        let captured = self.captured.get_or_init(|| {
            let undeclared: HashSet<_> = names(false).collect();
            names(true).filter(|name| undeclared.contains(name)).map(String::from).collect()
        });
        captured.contains(name)
    }

    /// Whether a value is an output, or is read or written by an operator that reaches an output.
    pub(crate) fn is_used(&self, value: ValueId) -> bool {
        let live = |&op: &OpId| self.wiring.is_live(op);
        self.wiring.is_output(value)
            || self.wiring.producer(value).as_ref().is_some_and(live)
            || self.wiring.consumers(value).iter().any(live)
    }

    /// Bounds on a value's elements, for the Ethos-U rules. They are worked out on demand.
    pub(crate) fn range(&self, value: ValueId) -> Range {
        match self.ranges {
            Some(ranges) => ranges.get(value),
            None => Range::of_value(&self.block[value]),
        }
    }
}
