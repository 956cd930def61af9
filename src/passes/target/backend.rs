//! A back end as the passes see it: what it accepts, what that costs, and what it gets wrong.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use super::graph::{Edge, GraphView};
use super::{Accelerator, cost};
use crate::ir::{Block, OpId, OpKind, OpView, Site, ValueId};

/// Whatever turns a graph into commands for the NPU. Operators are valid TOSA with static shapes.
pub(crate) trait Backend: Send + Sync {
    fn accelerator(&self) -> Accelerator;

    /// Whether it takes `op` as it stands, and computes what TOSA means by it.
    ///
    /// For a back end without [`faults`](Self::faults) this is the last word: such an operator is
    /// not repaired, and any other is an error. The repairs aim at the default, so a back end has
    /// to take at least that.
    fn is_native(&self, op: OpView<'_>) -> bool {
        super::is_within_limits(op)
    }

    /// Whether it takes `op`, rightly or wrongly.
    fn accepts(&self, op: OpView<'_>) -> bool {
        self.is_native(op)
    }

    /// Whether the int48 result of `op` disappears into a RESCALE. The NPU cannot store it.
    fn absorbs_int48(&self, graph: GraphView<'_>, op: OpView<'_>) -> bool {
        use OpKind::*;
        matches!(op.kind, Conv2d | Conv3d | DepthwiseConv2d | TransposeConv2d)
            && graph.follower(op).is_some_and(|(next, _)| next.kind == Rescale)
    }

    /// The cycles of each operator of `block`, by index. One that is dead, or that merges into a
    /// neighbour, takes none. The optimizer asks this of a few operators at a time, thousands of
    /// times, and some may not be native.
    fn cycles(&self, block: &Block<'_>) -> Vec<u64> {
        cost::with_graph(block, |graph| {
            cost::of_each_op(self.accelerator(), graph, &cost::PlainFusion(graph))
        })
    }

    /// The cycles of one run of `block`, without the graphs that it calls.
    fn total_cycles(&self, block: &Block<'_>) -> u64 {
        self.cycles(block).into_iter().fold(0, u64::saturating_add)
    }

    /// Whether the optimizer is to try its rewrite of this name.
    fn wants(&self, _rewrite: &str) -> bool {
        true
    }

    /// Whether a RESHAPE or a TRANSPOSE of any rank is a view to it, which stripes pass through.
    fn has_views(&self) -> bool {
        false
    }

    /// What it gets wrong. Only a back end that has faults is given the rules that spare it.
    fn faults(&self) -> Option<&dyn Faults> {
        None
    }
}

/// The patterns that a back end accepts and gets wrong. `allowed` has the codes of those to stay.
pub(crate) trait Faults {
    fn has_code(&self, code: &str) -> bool;

    fn detect(&self, graph: GraphView<'_>) -> Vec<Detected>;

    /// Whether a rule of `rewrite` has to replace `op`.
    fn needs_repair(&self, op: OpView<'_>, allowed: &[&str]) -> bool;

    /// Removes the other faults of `block`. The result is the same for every input.
    fn cure<'a>(&self, block: Block<'a>, allowed: &[&str]) -> Cures<'a>;

    /// Whether the neighbours of `op` let it compile, although the NPU lacks it for its type.
    fn avoids_type(&self, graph: GraphView<'_>, op: OpView<'_>) -> bool;
}

/// How reports speak of a fault.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Heading {
    pub code: &'static str,
    pub name: &'static str,
    pub remedy: &'static str,
}

/// The part of an operator that is at fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Whole,
    Operand(usize),
    Result,
    Attribute(&'static str),
}

/// A fault in one place.
pub(crate) struct Detected {
    pub fault: Heading,
    /// The operator at fault, or else the tensor. Both are `None` if it is the graph.
    pub op: Option<OpId>,
    pub value: Option<ValueId>,
    pub message: Cow<'static, str>,
    pub place: Place,
    pub label: Cow<'static, str>,
    /// Where a copy has to go, if that is the cure.
    pub barrier: Option<Edge>,
}

/// A block after its cures.
pub(crate) struct Cures<'a> {
    pub block: Block<'a>,
    pub cured: Vec<Cured>,
    /// The faults that are still in the block, other than those for the rules of `rewrite`.
    pub uncured: Vec<Uncured>,
}

/// A fault that is gone.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cured {
    pub fault: Heading,
    /// The user's operator that was at fault, or that first names the tensor at fault.
    pub origin: Option<Site>,
}

/// A fault that has no exact cure.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Uncured {
    pub origin: Option<Site>,
    pub reason: &'static str,
}

/// A back end as a value that options can hold. An [`Npu`](super::Npu) converts into its Vela.
#[derive(Clone)]
pub(crate) struct AnyBackend(pub Arc<dyn Backend>);

impl Deref for AnyBackend {
    type Target = dyn Backend;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

impl PartialEq for AnyBackend {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for AnyBackend {}

impl fmt::Debug for AnyBackend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a back end for {}", self.accelerator())
    }
}
