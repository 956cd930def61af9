//! Stands in for `crate::faults` until that has its entries.

use crate::edit::{Build, Editor};
use crate::ir::{Block, OpKind, OpView, Site, Wiring};
use crate::target::{self, Graph, Npu};

pub(super) struct Fault {
    pub name: &'static str,
    pub summary: &'static str,
}
pub(super) struct Cured {
    pub fault: Fault,
    pub origin: Option<Site>,
}
pub(super) struct Cures<'a> {
    pub block: Block<'a>,
    pub cured: Vec<Cured>,
}

pub(super) fn lowering(op: OpView<'_>, _: &Npu, _: &[&str]) -> Option<&'static str> {
    let is_rejected =
        op.kind == OpKind::Rescale || op.kind == OpKind::Cast && op.input(0).dtype.bits() == 32;
    (target::compiles(op) && !target::is_native(op) && !is_rejected).then_some("")
}

pub(super) fn cure<'a>(block: Block<'a>, _: &Npu, _: &[&str]) -> Cures<'a> {
    let wiring = Wiring::of(&block);
    let ranges = crate::ranges::Ranges::of(&block, &wiring);
    let is_valid = |op| target::compiles(block.view(op));
    let graph =
        Graph { block: &block, wiring: &wiring, is_valid: &is_valid, range: &|it| ranges.get(it) };
    let edges = graph.hazards();
    let fault =
        || Fault { name: "keep-apart", summary: "a copy stops Vela from merging it wrongly" };
    let cured =
        edges.iter().map(|edge| Cured { fault: fault(), origin: block[edge.op].origin }).collect();
    drop(ranges);
    let mut editor = Editor::of_block(block);
    for edge in edges {
        editor.insert_on_edge(edge.op, edge.operand, |graph, x| match graph.dims(x).len() {
            0 => x,
            rank => graph.tile(x, &vec![1; rank]),
        });
    }
    Cures { block: editor.finish_block(), cured }
}
