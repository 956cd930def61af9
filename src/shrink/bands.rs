//! Chooses which stretches to compute in bands, and in how many.
//!
//! Bands are cut in the user's own operators, since a RESIZE has a height and the forty operators
//! that stand for it may not. What each costs once it is repaired, in cycles and in temporaries,
//! is read from the repaired graph and scaled by the size of the result.

use itertools::Itertools;

use super::memory::{self, Stored, Usage};
use super::stretch::{Bounds, Stretch};
use crate::edit::Editor;
use crate::ir::{Block, HashMap, OpId, OpKind, OpView, Site, ValueId};
use crate::target::Npu;

/// The numbers of bands to choose from. Vela takes at most 64 operands in a CONCAT.
const COUNTS: [i64; 10] = [2, 3, 4, 6, 8, 12, 16, 24, 32, 64];
/// The numbers at which stretches are compared with each other.
const TRIAL_COUNTS: [i64; 2] = [4, 16];
/// How many steps past the peak a root may be, and how many of the smallest there are tried.
const REACH: usize = 60;
const ROOTS: usize = 8;
const MOST_STRETCHES: usize = 12;
/// What doubling the cycles weighs, where all of the excess weighs 1.
const THRIFTS: [f64; 2] = [0.25, 2.0];
/// What starting one more operator on the NPU takes.
const START_CYCLES: f64 = 300.0;

/// By the origin and kind of an operator, for each element of its result.
pub(super) struct Costs(HashMap<(Site, OpKind), PerElement>);

#[derive(Clone, Copy, Default)]
struct PerElement {
    temporary_bytes: f64,
    cycles: f64,
}

/// How good a graph is.
#[derive(Clone, Copy)]
struct Standing {
    /// The bytes over the target, added up over the user's operators.
    excess: u64,
    cycles: f64,
}

impl Costs {
    /// `repaired` is `source` as Vela gets it. Origins tie the two together.
    pub(super) fn of(source: &Block<'_>, repaired: &Editor<'_>, npu: Npu) -> Self {
        let (block, usage) = (repaired.block(), Usage::of(repaired, &|_| 0));
        let cycles = block.ops.iter().zip(crate::target::backend::Backend::cycles(&npu, block));
        let cycles =
            cycles.filter_map(|(op, cycles)| Some((op.origin?, cycles))).into_grouping_map().sum();
        let origin_at = |step: &usize| block[usage.steps.get(*step)?.0].origin;
        let internal = usage.tensors.iter().filter_map(|tensor| {
            let origin = block[repaired.producer(tensor.value)?].origin?;
            let is_internal =
                origin_at(tensor.steps.end()) == Some(origin) && !repaired.is_output(tensor.value);
            is_internal.then_some((origin, tensor))
        });
        let internal = internal.into_group_map();
        let most_at_once = |tensors: &Vec<&Stored>| {
            let first = tensors.iter().map(|tensor| *tensor.steps.start()).min()?;
            let last = tensors.iter().map(|tensor| *tensor.steps.end()).max()?;
            memory::totals(tensors.iter().copied(), first..=last).max()
        };
        let costs = source.op_ids().map(|op| source.view(op)).filter_map(|op| {
            let (origin, elements) = (op.origin?, elements(op).max(1.0));
            let bytes = internal.get(&origin).and_then(most_at_once).unwrap_or(0) as f64;
            let cycles = cycles.get(&origin).copied().unwrap_or(0) as f64;
            let cost = PerElement { temporary_bytes: bytes / elements, cycles: cycles / elements };
            Some(((origin, op.kind), cost))
        });
        Self(costs.collect())
    }

    pub(super) fn usage(&self, graph: &Editor<'_>) -> Usage {
        Usage::of(graph, &|op| (self.per_element(op).temporary_bytes * elements(op)) as u64)
    }

    fn per_element(&self, op: OpView<'_>) -> PerElement {
        op.origin.and_then(|origin| self.0.get(&(origin, op.kind))).copied().unwrap_or_default()
    }

    fn standing(&self, graph: &Editor<'_>, target: u64) -> Standing {
        let (block, usage) = (graph.block(), self.usage(graph));
        let over = usage.steps.iter().filter(|&&(_, bytes)| bytes > target);
        let worst =
            over.map(|&(op, bytes)| (block[op].origin, bytes - target)).into_grouping_map().max();
        let cycles = usage.steps.iter().map(|&(op, _)| {
            let op = block.view(op);
            START_CYCLES + self.per_element(op).cycles * elements(op)
        });
        Standing { excess: worst.values().sum(), cycles: cycles.sum() }
    }
}

fn elements(op: OpView<'_>) -> f64 {
    op.output_values().next().and_then(|result| result.element_count()).unwrap_or(0) as f64
}

/// Cuts stretches until the estimate is within `target`, or no cut helps. Says how many it cut.
///
/// One long stretch removes the most at once, but short ones overlap less. Neither is always
/// better, so the cutting is done once with little regard for cycles and once with much.
pub(super) fn cut(graph: &mut Editor<'_>, costs: &Costs, target: u64) -> usize {
    let cut_all = |graph: &mut Editor<'_>, thrift: f64| {
        (0..MOST_STRETCHES).take_while(|_| cut_one(graph, costs, target, thrift).is_some()).count()
    };
    let outcome = |thrift: &f64| {
        let mark = graph.mark();
        cut_all(graph, *thrift);
        let excess = costs.usage(graph).peak().1.saturating_sub(target);
        let cycles = costs.standing(graph, target).cycles as u64;
        graph.roll_back(mark);
        (excess, cycles)
    };
    THRIFTS.into_iter().min_by_key(outcome).map_or(0, |thrift| cut_all(graph, thrift))
}

fn cut_one(graph: &mut Editor<'_>, costs: &Costs, target: u64, thrift: f64) -> Option<()> {
    let now = costs.standing(graph, target);
    let stretches = stretches(graph, &costs.usage(graph), target);
    let mut score = |stretch: &Stretch, count: i64| {
        let mark = graph.mark();
        let after = stretch.cut(graph, count).map(|()| costs.standing(graph, target));
        graph.roll_back(mark);
        let after = after.filter(|after| after.excess < now.excess)?;
        // The square root makes the last of the excess count, since a graph that nearly fits does not fit.
        Some((after.excess as f64 / now.excess as f64).sqrt() + thrift * after.cycles / now.cycles)
    };
    let mut best_of = |choices: &mut dyn Iterator<Item = (usize, i64)>| {
        let scored =
            choices.filter_map(|(at, count)| Some((score(&stretches[at], count)?, at, count)));
        scored.min_by(|a, b| a.0.total_cmp(&b.0))
    };
    let (_, best, _) = best_of(&mut (0..stretches.len()).cartesian_product(TRIAL_COUNTS))?;
    let (_, _, count) = best_of(&mut COUNTS.into_iter().map(|count| (best, count)))?;
    stretches[best].cut(graph, count)
}

/// Those that contain the operator at the peak, if that is over `target`.
fn stretches(graph: &Editor<'_>, usage: &Usage, target: u64) -> Vec<Stretch> {
    let (peak, bytes) = usage.peak();
    if bytes <= target {
        return Vec::new();
    }
    // A CONCAT has several steps, and is complete at its last.
    let mut order: Vec<OpId> = usage.steps.iter().rev().map(|&(op, _)| op).unique().collect();
    order.reverse();
    let widest = usage.steps[peak].0;
    let start = order.iter().position(|&op| op == widest).unwrap_or(0);
    let mut downstream: Vec<ValueId> = Vec::new();
    let mut roots = Vec::new();
    for (at, &op) in order.iter().enumerate().skip(start).take(REACH) {
        if op == widest || graph.operands(op).iter().any(|operand| downstream.contains(operand)) {
            downstream.extend(graph.results(op));
            roots.extend(graph.results(op).first().map(|&result| (at, result)));
        }
    }
    roots.retain(|&(_, root)| !memory::is_folded(graph, root));
    roots.sort_by_key(|&(_, root)| memory::bytes(graph, root));
    // Only a root that the stretch can reach counts towards the limit.
    let from_root = |&(at, root): &(usize, ValueId)| {
        let axes = 0..graph.block()[root].rank();
        let smalls = [target / 2, target / 4, target / 8, target / 32];
        let choices = itertools::iproduct!(axes, smalls, [false, true]);
        let found = choices.filter_map(|(axis, small, recomputes)| {
            Stretch::find(graph, &order[..=at], (root, axis), Bounds { small, recomputes })
        });
        let found: Vec<_> = found.filter(|stretch| stretch.contains(widest)).unique().collect();
        (!found.is_empty()).then_some(found)
    };
    roots.iter().filter_map(from_root).take(ROOTS).flatten().collect()
}
