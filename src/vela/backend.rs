//! Vela as the passes see it.

use std::sync::Arc;

use crate::faults;
use crate::fusion::Fusion;
use crate::ir::{Block, OpView};
use crate::target::backend::{AnyBackend, Backend, Cures, Detected, Faults};
use crate::target::{self, Accelerator, GraphView, Npu, cost};

/// An [`Npu`] is an accelerator with the Vela that compiles for it.
impl From<Npu> for AnyBackend {
    fn from(npu: Npu) -> Self {
        Self(Arc::new(npu))
    }
}

impl Backend for Npu {
    fn accelerator(&self) -> Accelerator {
        self.accelerator
    }

    fn is_native(&self, op: OpView<'_>) -> bool {
        target::is_native(op)
    }

    fn accepts(&self, op: OpView<'_>) -> bool {
        target::compiles(op)
    }

    fn absorbs_int48(&self, graph: GraphView<'_>, op: OpView<'_>) -> bool {
        graph.absorbs_int48(op)
    }

    fn cycles(&self, block: &Block<'_>) -> Vec<u64> {
        cost::with_graph(block, |graph| {
            cost::of_each_op(self.accelerator, graph, &Fusion::of(graph))
        })
    }

    fn faults(&self) -> Option<&dyn Faults> {
        Some(self)
    }
}

impl Faults for Npu {
    fn has_code(&self, code: &str) -> bool {
        faults::find(code).is_some()
    }

    fn detect(&self, graph: GraphView<'_>) -> Vec<Detected> {
        faults::detect_in(graph, self).into_iter().map(Detected::from).collect()
    }

    fn needs_repair(&self, op: OpView<'_>, allowed: &[&str]) -> bool {
        faults::lowering(op, self, allowed).is_some()
    }

    fn cure<'a>(&self, block: Block<'a>, allowed: &[&str]) -> Cures<'a> {
        faults::cure(block, self, allowed)
    }

    fn avoids_type(&self, graph: GraphView<'_>, op: OpView<'_>) -> bool {
        graph.narrows(op) || graph.folds(op)
    }
}
