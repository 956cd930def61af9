//! Gives each operator of a graph a processor.
//!
//! What the NPU cannot run goes to the CPU, and takes with it the neighbours that it shares a float
//! or an int48 with. Convolutions and matrix products stay. The rest moves where that saves cycles:
//! on its own if it pays for another call of the NPU, with the other links that a chain of
//! elementwise operators on the CPU lacks, at the edge of a stream for nothing, or with its whole
//! stream if that is too small to be worth a call.

use super::stages::{LONGEST_CHAIN, Sides, Stage, chains, stages};
use super::{can_cross, computing};
use crate::cpu::{self, Kernel};
use crate::edit::{self, Extract};
use crate::firmware::CpuReason;
use crate::ir::{Block, BlockId, HashSet, OpId, OpKind, OpView, Site, ValueId, Wiring};
use crate::isa::Accelerator;
use crate::npu::Own;
use crate::rewrite::{Plan, Step};
use crate::target::backend::Backend;

/// An operator with no neighbour on the CPU leaves the NPU only for this many cycles, and half.
const CLEAR_GAIN: u64 = 256;

/// A graph that the NPU could run alone stays whole, unless the CPU saves this share of its cycles.
/// The estimates are from before most of the optimizing, which helps only the NPU.
const CLEAR_SHARE: f64 = 0.4;

struct Placer<'g> {
    block: &'g Block<'g>,
    wiring: Wiring,
    /// The live operators that compute something, in an order of execution.
    order: Vec<OpId>,
    /// By operator: where it is in `order`.
    positions: Vec<usize>,
    /// By operator, in cycles. One that has to stay costs `u64::MAX` on the CPU.
    on_npu: Vec<u64>,
    on_cpu: Vec<u64>,
    sides: Sides,
}

pub(in crate::firmware) fn place(
    block: &Block<'_>,
    id: BlockId,
    plan: &Plan,
    accelerator: Accelerator,
) -> Sides {
    let wiring = Wiring::of(block);
    let order = computing(block, &wiring);
    let mut positions = vec![0; block.ops.len()];
    order.iter().enumerate().for_each(|(position, op)| positions[op.index()] = position);
    let mut placer = Placer {
        positions,
        on_npu: cycles_on_npu(block, &wiring, &order, accelerator),
        on_cpu: vec![u64::MAX; block.ops.len()],
        sides: vec![None; block.ops.len()],
        block,
        wiring,
        order: order.clone(),
    };
    let mut pairs = Vec::new();
    for &op in &order {
        let (view, site) = (block.view(op), Site { block: id, op });
        match plan.at(site) {
            Step::Repaired { cost, .. } => placer.on_npu[op.index()] = cost.cycles,
            Step::Refused(_) => placer.sides[op.index()] = Some(CpuReason::Unsupported),
            Step::Native => {}
        }
        if view.attr.graphs().is_some() {
            placer.sides[op.index()] = Some(CpuReason::Unsupported);
        } else if !has_to_stay(view) {
            placer.on_cpu[op.index()] = Kernel::of(view).map_or(u64::MAX, |it| it.cycles(false));
        }
        pairs.extend(plan.partner(site).map(|partner| [op, partner.op]));
    }
    pairs.iter().flatten().for_each(|op| placer.on_cpu[op.index()] = u64::MAX);

    placer.close_over_types();
    let (necessary, before) = (placer.sides.clone(), placer.estimate());
    placer.move_what_pays_for_a_call();
    placer.move_links_of_chains();
    placer.move_edges();
    placer.move_small_streams();
    let after = placer.estimate();
    let (mut sides, wiring) = (placer.sides, placer.wiring);
    let is_clear_gain = (after as f64) < (1.0 - CLEAR_SHARE) * before as f64;
    if !is_clear_gain && necessary.iter().all(Option::is_none) {
        // Nothing makes a gather or a scatter cheaper on the NPU.
        for (op, side) in block.ops.iter().zip(&mut sides) {
            side.take_if(|_| !matches!(op.kind, OpKind::Gather | OpKind::Scatter));
        }
    }
    // What a loop only hands on to its next turn needs no copy.
    let is_handed_on = |&op: &OpId| {
        block[op].kind == OpKind::Identity
            && wiring.producer(block[op].inputs[0]).is_none()
            && wiring.is_output(block[op].outputs[0])
    };
    if sides.iter().any(Option::is_some) {
        for op in order.into_iter().filter(is_handed_on) {
            sides[op.index()].get_or_insert(CpuReason::Cheaper);
        }
    }
    sides
}

/// By operator. The native ones are priced together and apart from the rest, as they merge.
fn cycles_on_npu(block: &Block<'_>, wiring: &Wiring, order: &[OpId], npu: Accelerator) -> Vec<u64> {
    let backend = Own(npu);
    let mut cycles = backend.cycles(block);
    let is_native = |op: &OpId| backend.is_native(block.view(*op));
    if !order.iter().all(is_native) {
        let leaves = |id| wiring.leaves(id, is_native);
        let Extract { block: native, originals } =
            edit::extract(block, order.iter().copied().filter(is_native), leaves);
        for (op, price) in native.ops.iter().zip(backend.cycles(&native)) {
            let original = op.outputs.first().and_then(|id| wiring.producer(originals[id.index()]));
            original.into_iter().for_each(|op| cycles[op.index()] = price);
        }
    }
    cycles
}

fn has_to_stay(op: OpView<'_>) -> bool {
    use OpKind::*;
    let mut tensors = op.input_values().chain(op.output_values());
    matches!(op.kind, Conv2d | Conv3d | DepthwiseConv2d | TransposeConv2d | MatMul)
        || tensors.any(|value| !value.is_constant() && !can_cross(value.dtype))
}

impl Placer<'_> {
    fn is_on_cpu(&self, op: OpId) -> bool {
        self.sides[op.index()].is_some()
    }

    /// For each operand that is no constant, its producer, or `None` for an input.
    fn sources(&self, op: OpId) -> impl Iterator<Item = (ValueId, Option<OpId>)> + '_ {
        let operands = self.block[op].inputs.iter().filter(|&&id| !self.block[id].is_constant());
        operands.map(|&id| (id, self.wiring.producer(id)))
    }

    /// For each use of a result, its reader, or `None` for an output.
    fn sinks(&self, op: OpId) -> impl Iterator<Item = (ValueId, Option<OpId>)> + '_ {
        self.block[op].outputs.iter().flat_map(move |&id| {
            let readers = self.wiring.consumers(id).iter().filter(|&&op| self.wiring.is_live(op));
            let port = self.wiring.is_output(id).then_some(None);
            readers.map(|&reader| Some(reader)).chain(port).map(move |end| (id, end))
        })
    }

    /// Moves every operator that would have to pass a tensor that no stream has as a port.
    fn close_over_types(&mut self) {
        let mut pending = self.order.clone();
        while let Some(op) = pending.pop() {
            let edges = self.sources(op).chain(self.sinks(op));
            let tied: Vec<_> = edges.filter(|&(id, _)| !can_cross(self.block[id].dtype)).collect();
            let is_stranded =
                tied.iter().any(|&(_, end)| end.is_none_or(|end| self.is_on_cpu(end)));
            if is_stranded && !self.is_on_cpu(op) {
                self.sides[op.index()] = Some(CpuReason::Unsupported);
                pending.extend(tied.into_iter().filter_map(|(_, end)| end));
            }
        }
    }

    /// What it costs to stop the NPU for `ops`: one more call, and the copying of their tensors.
    fn cost_of_a_cut(&self, ops: &[OpId]) -> u64 {
        let ends = [ops.first(), ops.last()];
        let edges = ends[0].into_iter().flat_map(|&op| self.sources(op).map(|(id, _)| id));
        let edges = edges.chain(ends[1].into_iter().flat_map(|&op| self.block[op].outputs.clone()));
        let bytes = edges.filter_map(|id| self.block[id].byte_len()).fold(0, u64::saturating_add);
        cpu::npu_call_cycles(bytes)
    }

    fn move_what_pays_for_a_call(&mut self) {
        for op in self.order.clone() {
            let with_call = self.on_cpu[op.index()].saturating_add(self.cost_of_a_cut(&[op]));
            if with_call < self.on_npu[op.index()] {
                self.sides[op.index()].get_or_insert(CpuReason::Cheaper);
            }
        }
    }

    /// Whether one kernel could compute both `from` and `to`, which reads it.
    fn can_chain(&self, from: OpId, to: OpId) -> bool {
        let can_move = |op: OpId| self.on_cpu[op.index()] < u64::MAX || self.is_on_cpu(op);
        can_move(from)
            && can_move(to)
            && cpu::can_precede(self.block.view(from), self.block.view(to))
    }

    /// A chain passes over the elements only once.
    fn cost_in_a_chain(&self, op: OpId) -> u64 {
        let elements = self.block.view(op).output().element_count().unwrap_or(0);
        self.on_cpu[op.index()].saturating_sub(elements.saturating_mul(cpu::PASS_CYCLES))
    }

    fn move_into_a_chain(&mut self, op: OpId) {
        self.on_cpu[op.index()] = self.cost_in_a_chain(op);
        self.sides[op.index()] = Some(CpuReason::Cheaper);
    }

    /// The operators that one kernel could compute just before `op`.
    fn links_before(&self, op: OpId) -> impl Iterator<Item = OpId> + '_ {
        self.sources(op).filter_map(|(_, end)| end).filter(move |&end| self.can_chain(end, op))
    }

    fn links_after(&self, op: OpId) -> impl Iterator<Item = OpId> + '_ {
        self.sinks(op).filter_map(|(_, end)| end).filter(move |&end| self.can_chain(op, end))
    }

    /// Such as the LOGICAL_AND between two comparisons of floats and a SELECT of floats.
    fn move_links_of_chains(&mut self) {
        let mut follows_cpu: Vec<bool> = self.sides.iter().map(Option::is_some).collect();
        let mut leads_to_cpu = follows_cpu.clone();
        for (&early, &late) in self.order.iter().zip(self.order.iter().rev()) {
            follows_cpu[early.index()] |=
                self.links_before(early).any(|end| follows_cpu[end.index()]);
            leads_to_cpu[late.index()] |=
                self.links_after(late).any(|end| leads_to_cpu[end.index()]);
        }
        let mut seen = HashSet::default();
        let mut is_new_link = |op: &OpId| {
            follows_cpu[op.index()]
                && leads_to_cpu[op.index()]
                && !self.is_on_cpu(*op)
                && seen.insert(*op)
        };
        let mut moved = Vec::new();
        for &first in &self.order {
            let (mut links, mut done) = (Vec::from_iter(Some(first).filter(&mut is_new_link)), 0);
            while let Some(&op) = links.get(done) {
                links.extend(
                    self.links_before(op).chain(self.links_after(op)).filter(&mut is_new_link),
                );
                done += 1;
            }
            if links.is_empty() {
                continue;
            }
            if self.is_cheaper_in_its_chain(&links) {
                moved.extend(links);
            }
        }
        moved.into_iter().for_each(|op| self.move_into_a_chain(op));
    }

    /// Prices the kernels around `links` with them and without.
    fn is_cheaper_in_its_chain(&self, links: &[OpId]) -> bool {
        let (mut around, mut done) = (links.to_vec(), 0);
        while let Some(&op) = around.get(done).filter(|_| done < 2 * LONGEST_CHAIN) {
            for next in self.links_before(op).chain(self.links_after(op)).take(LONGEST_CHAIN) {
                around.extend(
                    Some(next).filter(|next| self.is_on_cpu(*next) && !around.contains(next)),
                );
            }
            done += 1;
        }
        around.sort_by_key(|op| self.positions[op.index()]);
        let cycles = |ops: &[OpId]| {
            let kernels = chains(self.block, &self.wiring, ops).into_iter().map(|chain| {
                let ops: Vec<_> = chain.into_iter().map(|op| self.block.view(op)).collect();
                Kernel::of_chain(&ops).map_or(u64::MAX, |kernel| kernel.cycles(false))
            });
            kernels.fold(0, u64::saturating_add)
        };
        let together = cycles(&around);
        around.retain(|&op| self.is_on_cpu(op));
        let detour = total(&self.on_npu, links).saturating_add(self.cost_of_a_cut(links));
        together < cycles(&around).saturating_add(detour)
    }

    fn move_edges(&mut self) {
        let forwards = self.order.iter().map(|&op| (op, true));
        let sweeps: Vec<_> =
            forwards.chain(self.order.iter().rev().map(|&op| (op, false))).collect();
        for (op, is_forwards) in sweeps {
            let ends: Vec<Option<OpId>> = match is_forwards {
                true => self.sources(op).map(|(_, end)| end).collect(),
                false => self.sinks(op).map(|(_, end)| end).collect(),
            };
            if self.is_on_cpu(op) || !ends.iter().flatten().all(|&end| self.is_on_cpu(end)) {
                continue;
            }
            let is_link = ends.iter().flatten().any(|&end| match is_forwards {
                true => self.can_chain(end, op),
                false => self.can_chain(op, end),
            });
            let (cpu, npu) = (self.on_cpu[op.index()], self.on_npu[op.index()]);
            let is_gain = match ends.iter().any(Option::is_some) {
                true => cpu <= npu,
                false => cpu.saturating_mul(2).saturating_add(CLEAR_GAIN) < npu,
            };
            if is_link && self.cost_in_a_chain(op) <= npu {
                self.move_into_a_chain(op);
            } else if is_gain {
                self.sides[op.index()] = Some(CpuReason::Cheaper);
            }
        }
    }

    fn streams(&self) -> Vec<Vec<OpId>> {
        let all = stages(self.block, &self.sides).into_iter();
        all.filter_map(|stage| if let Stage::Npu(ops) = stage { Some(ops) } else { None }).collect()
    }

    fn move_small_streams(&mut self) {
        let streams = self.streams();
        let mut left = streams.len();
        if self.order.iter().all(|&op| !self.is_on_cpu(op)) {
            return;
        }
        for ops in streams {
            // A model's first call is not counted.
            let call = if left > 1 { self.cost_of_a_cut(&ops) } else { 0 };
            if total(&self.on_cpu, &ops) < total(&self.on_npu, &ops).saturating_add(call) {
                ops.iter().for_each(|op| self.sides[op.index()] = Some(CpuReason::Cheaper));
                left -= 1;
            }
        }
    }

    /// The cycles of the operators that could be on either side, and of the calls.
    fn estimate(&self) -> u64 {
        let cost = |op: &OpId| match self.sides[op.index()] {
            None => self.on_npu[op.index()],
            Some(CpuReason::Cheaper) => self.on_cpu[op.index()],
            Some(_) => 0,
        };
        let calls = self.streams().into_iter().skip(1).map(|ops| self.cost_of_a_cut(&ops));
        self.order.iter().map(cost).chain(calls).fold(0, u64::saturating_add)
    }
}

fn total(costs: &[u64], ops: &[OpId]) -> u64 {
    ops.iter().map(|op| costs[op.index()]).fold(0, u64::saturating_add)
}
