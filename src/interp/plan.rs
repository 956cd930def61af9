//! What a run will do, worked out once: the live operators in order, their kernels, when each
//! tensor is freed, and how much memory and work it all takes.

use std::fmt;

use smallvec::SmallVec;

use super::Tensor;
use super::kernels::Kernel;
use crate::ir::{Block, BlockId, OpId, OpKind, OpView, Site, Value, ValueId, Wiring};

pub(crate) struct Plan<'m> {
    /// Each graph follows those it calls, so the main graph is last.
    pub graphs: Vec<Graph<'m>>,
    /// One declaration of each variable, with its initial value if it has one.
    pub(super) variables: Vec<&'m Value<'m>>,
}

pub(crate) struct Graph<'m> {
    pub id: BlockId,
    pub block: &'m Block<'m>,
    pub wiring: Wiring,
    /// Constants have no step: each is decoded when first read.
    pub steps: Vec<Step>,
    /// Which of the plan's variables each value is, if any.
    pub variables: Vec<Option<usize>>,
    /// Roughly, elements computed in a run that takes each loop once.
    pub work: u64,
    pub(super) peak_memory: u64,
    pub(super) nesting: usize,
}

pub(crate) struct Step {
    pub op: OpId,
    pub action: Action,
    /// The values that nothing reads afterwards.
    pub frees: SmallVec<[ValueId; 4]>,
    pub work_so_far: u64,
}

pub(crate) enum Action {
    Compute(Kernel),
    /// VARIABLE with an initial value, which counts only in the first run.
    Initialize,
    Branch {
        then: usize,
        otherwise: usize,
    },
    Loop {
        condition: usize,
        body: usize,
        counter: Option<Counter>,
    },
}

/// A loop-carried int32 scalar that the body only steps and the condition only orders.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Counter {
    pub(super) position: usize,
    pub(super) step: i64,
}

impl<'m> Plan<'m> {
    pub(crate) fn main(&self) -> &Graph<'m> {
        &self.graphs[self.graphs.len() - 1]
    }

    pub(crate) fn has_variables(&self) -> bool {
        !self.variables.is_empty()
    }

    /// Whether there are convolutions or matrix products, as in a network.
    pub(crate) fn has_layers(&self) -> bool {
        use OpKind::*;
        let mut ops = self.graphs.iter().flat_map(|graph| graph.ops());
        ops.any(|op| {
            matches!(op.kind, Conv2d | Conv3d | DepthwiseConv2d | TransposeConv2d | MatMul)
        })
    }

    pub(crate) fn has_floats(&self) -> bool {
        self.graphs
            .iter()
            .flat_map(|graph| graph.ops())
            .any(|op| op.output_values().any(|value| value.dtype.is_float()))
    }

    /// `None` for one that starts as zeros, or as the operand of its VARIABLE.
    pub(super) fn initial_variables(&self) -> Vec<Option<Tensor>> {
        let initial =
            |value: &Value<'_>| (!value.data.is_empty()).then(|| Tensor::stored_in(value));
        self.variables.iter().map(|it| initial(it)).collect()
    }
}

impl fmt::Debug for Plan<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Plan({} steps)", self.main().steps.len())
    }
}

impl<'m> Graph<'m> {
    /// The operators that execute, in order.
    pub(crate) fn ops(&self) -> impl DoubleEndedIterator<Item = OpView<'m>> + ExactSizeIterator {
        self.steps.iter().map(|step| self.block.view(step.op))
    }

    /// The user's operator that `op` stands for.
    pub(crate) fn origin(&self, op: OpId) -> Site {
        self.block[op].origin.unwrap_or(Site { block: self.id, op })
    }

    /// For each value, whether it is one of `roots` or goes into one, through values that `pass`.
    pub(crate) fn ancestors(&self, roots: &[ValueId], pass: impl Fn(ValueId) -> bool) -> Vec<bool> {
        let mut marked = vec![false; self.block.values.len()];
        roots.iter().for_each(|&id| marked[id.index()] = pass(id));
        for op in self.ops().rev() {
            if op.outputs.iter().any(|id| marked[id.index()]) {
                op.inputs
                    .iter()
                    .for_each(|&id| marked[id.index()] = marked[id.index()] || pass(id));
            }
        }
        marked
    }

    /// Whether a run can only ever see the data that the file holds for `value`.
    pub(crate) fn is_constant(&self, value: ValueId) -> bool {
        self.block[value].is_constant()
            && self.wiring.producer(value).map_or_else(
                || !self.block.inputs.contains(&value),
                |op| matches!(self.block[op].kind, OpKind::Const | OpKind::ConstShape),
            )
    }
}

impl Action {
    /// The graphs that this calls.
    pub(crate) fn callees(&self) -> impl Iterator<Item = usize> + use<> {
        let graphs = match *self {
            Self::Branch { then, otherwise } => Some([then, otherwise]),
            Self::Loop { condition, body, .. } => Some([condition, body]),
            Self::Compute(_) | Self::Initialize => None,
        };
        graphs.into_iter().flatten()
    }
}
