//! Decides on a proposal by comparing the operators round it with and without it.

use std::collections::BTreeMap;

use super::cost;
use super::emit::Emitter;
use super::graph::{Graph, Mark};
use crate::check::{self, Options};
use crate::ir::{Attr, Block, HashMap, HashSet, Model, Op, OpId, OpKind, ValueId, Wiring};
use crate::target;

/// How far a change can alter what Vela fuses: a RESCALE, the ADD that reads it, the RESCALE after
/// that and its activation.
const REACH: usize = 4;
/// The most RESHAPEs in a row that are looked through.
const MAX_ERASED: usize = 8;

/// The estimate's error for new work: this many cycles, and this share of it. A gain must exceed it.
const ERROR_CYCLES: f64 = 256.0;
const ERROR_SHARE: f64 = 0.125;

/// Values, each with a new value that is equal to it.
pub(super) type Replacements = Vec<(ValueId, ValueId)>;

/// Replaces `value` by the cheapest of `variants` proposals, if that is a gain.
pub(super) fn best_of<'a, T: Copy>(
    graph: &mut Graph<'a>,
    value: ValueId,
    variants: impl IntoIterator<Item = T>,
    build: impl Fn(&mut Emitter<'_, 'a>, T) -> Option<ValueId>,
) -> bool {
    best_of_many(graph, value, variants, |emit, variant| Some(vec![(value, build(emit, variant)?)]))
}

/// The same for proposals that replace several values at once. `at` lends its location.
pub(super) fn best_of_many<'a, T: Copy>(
    graph: &mut Graph<'a>,
    at: ValueId,
    variants: impl IntoIterator<Item = T>,
    build: impl Fn(&mut Emitter<'_, 'a>, T) -> Option<Replacements>,
) -> bool {
    let mark = graph.mark();
    let propose = |graph: &mut Graph<'a>, variant| {
        let replacements = build(&mut Emitter::new(graph, at), variant)?;
        Some(Proposal::new(graph, mark, &replacements))
    };
    let mut gains = Vec::new();
    for variant in variants {
        if let Some(mut proposal) = propose(graph, variant) {
            let [before, after] = proposal.measure(graph, cycles);
            gains.extend(gain(&before, &after).map(|gain| (gain, variant)));
        }
        graph.roll_back(mark);
    }
    gains.sort_by_key(|&(gain, _)| std::cmp::Reverse(gain));
    for (_, variant) in gains {
        if let Some(mut proposal) = propose(graph, variant) {
            let [before, after] = proposal.measure(graph, doubts);
            if after.iter().all(|(doubt, count)| before.get(doubt).is_some_and(|it| count <= it)) {
                proposal.toggle(graph);
                return true;
            }
        }
        graph.roll_back(mark);
    }
    false
}

/// The cycles of each operator of an excerpt, by its result's place in the whole graph.
type Cycles = BTreeMap<ValueId, f64>;

fn cycles(graph: &Graph<'_>, window: &[OpId]) -> Cycles {
    let (block, originals) = excerpt(graph, window);
    let cycles = cost::of(&block, &|value| graph.range(originals[value.index()]));
    block.ops.iter().map(|op| originals[op.outputs[0].index()]).zip(cycles).collect()
}

fn gain(before: &Cycles, after: &Cycles) -> Option<u64> {
    let rises = after.iter().map(|(value, new)| (new - before.get(value).unwrap_or(&0.0)).max(0.0));
    let gain = before.values().sum::<f64>() - after.values().sum::<f64>();
    let added: f64 = rises.sum();
    let error = if added > 0.0 { ERROR_CYCLES + ERROR_SHARE * added } else { 0.0 };
    (gain > error + 1.0).then_some(gain as u64)
}

/// The producers that are waiting to be switched in.
struct Proposal(Vec<OpId>);

impl Proposal {
    fn new(graph: &mut Graph<'_>, mark: Mark, replacements: &Replacements) -> Self {
        let mut producers = Vec::new();
        for &(old, new) in replacements.iter().filter(|(old, new)| old != new) {
            let fresh = graph.producer_id(new).filter(|_| mark.precedes(new));
            let fresh = fresh.map(|op| &graph.block[op]).filter(|op| !op.inputs.is_empty());
            let readers = graph.readers(old).filter(|_| !graph.is_output(old));
            match (fresh, readers) {
                // The new operator takes over the old value, which so keeps its name.
                (Some(op), _) => producers.push(Op { outputs: [old][..].into(), ..op.clone() }),
                (None, Some(mut readers)) if replacements.len() == 1 => {
                    readers.dedup();
                    producers.extend(readers.into_iter().map(|reader| {
                        let mut op = graph.block[reader].clone();
                        op.inputs.iter_mut().filter(|it| **it == old).for_each(|it| *it = new);
                        op
                    }));
                }
                (None, _) => {
                    let location =
                        graph.producer_id(old).map(|op| graph.block[op].location.clone());
                    let copy = Op::new(OpKind::Identity, Attr::Empty {}, &[new], &[old]);
                    producers.push(Op { location: location.unwrap_or_default(), ..copy });
                }
            }
        }
        Self(producers.into_iter().map(|op| graph.add_alternative(op)).collect())
    }

    /// Switches the proposal in, or out again, and returns the operators that this affects.
    fn toggle(&mut self, graph: &mut Graph<'_>) -> Vec<OpId> {
        let mut touched = Vec::new();
        for op in &mut self.0 {
            *op = graph.switch(*op, &mut touched).unwrap_or(*op);
        }
        self.0.reverse();
        touched
    }

    /// `measure` of the surroundings, before and after. The graph is left as it was.
    fn measure<T>(
        &mut self,
        graph: &mut Graph<'_>,
        measure: fn(&Graph<'_>, &[OpId]) -> T,
    ) -> [T; 2] {
        let touched = self.toggle(graph);
        let window = surroundings(graph, touched);
        let after = measure(graph, &window);
        self.toggle(graph);
        [measure(graph, &window), after]
    }
}

/// The operators within [`REACH`] of `touched`, and the constants that they read.
fn surroundings(graph: &Graph<'_>, touched: Vec<OpId>) -> Vec<OpId> {
    let mut seen = HashSet::default();
    let mut window: Vec<OpId> = touched.into_iter().filter(|&op| seen.insert(op)).collect();
    let is_constant = |value: ValueId| graph.block[value].is_constant();
    let mut ring = 0..window.len();
    for _ in 0..REACH {
        let mut pending: Vec<(OpId, usize)> =
            window[ring.clone()].iter().map(|&op| (op, 0)).collect();
        while let Some((op, erased)) = pending.pop() {
            let op = &graph.block[op];
            let edges = op.inputs.iter().chain(&op.outputs).filter(|&&value| !is_constant(value));
            let ends = edges.flat_map(|&it| graph.all_readers(it).chain(graph.producer_id(it)));
            for end in ends.filter(|&op| seen.insert(op)) {
                window.push(end);
                // Vela fuses across what it erases, so that is no distance.
                if erased < MAX_ERASED && target::is_erased(graph.block.view(end)) {
                    pending.push((end, erased + 1));
                }
            }
        }
        ring = ring.end..window.len();
    }
    // Weights may come through a RESHAPE, and have to stay recognisable as constants.
    let mut index = 0;
    while let Some(&op) = window.get(index) {
        let producers = graph.block[op].inputs.iter().filter_map(|&it| graph.producer_id(it));
        let constant =
            producers.filter(|&op| graph.block[op].inputs.iter().all(|&it| is_constant(it)));
        window.extend(constant.filter(|&op| seen.insert(op)));
        index += 1;
    }
    window
}

/// The live operators of `window` as a graph of their own, with ports where it was cut out, and
/// the original of each of its values.
fn excerpt<'g>(graph: &'g Graph<'_>, window: &[OpId]) -> (Block<'g>, Vec<ValueId>) {
    let mut block = Block { name: "main".into(), ..Block::default() };
    let mut copies = HashMap::default();
    // For each copied value: the original, how often it is read here, and whether it is made here.
    let mut tally: Vec<(ValueId, usize, bool)> = Vec::new();
    for op in window.iter().filter(|&&op| graph.is_live(op)).map(|&op| &graph.block[op]) {
        let mut copy = Op::new(op.kind, op.attr.clone(), &op.inputs, &op.outputs);
        for (place, id) in copy.inputs.iter_mut().chain(&mut copy.outputs).enumerate() {
            *id = *copies.entry(*id).or_insert_with(|| {
                tally.push((*id, 0, false));
                block.add_value(graph.block[*id].borrowed())
            });
            let (_, reads, is_made) = &mut tally[id.index()];
            if place < op.inputs.len() { *reads += 1 } else { *is_made = true }
        }
        block.add_op(copy);
    }
    for (copy, &(original, reads, is_made)) in block.value_ids().zip(&tally) {
        if !is_made {
            block.inputs.push(copy);
        } else if reads < graph.uses(original) && !block[copy].is_constant() {
            block.outputs.push(copy);
        }
    }
    (block, tally.into_iter().map(|(original, ..)| original).collect())
}

/// Counts what a change must not add: each finding of `check`, hazards, RESCALEs with several
/// readers, which an earlier Vela compiled to zeros, and unread inputs, which Vela drops.
fn doubts(graph: &Graph<'_>, window: &[OpId]) -> BTreeMap<&'static str, usize> {
    let (block, originals) = excerpt(graph, window);
    let wiring = Wiring::of(&block);
    // The excerpt alone has lost the ranges, so `check` may see a hazard both before and after.
    let range = |value: ValueId| graph.range(originals[value.index()]);
    let vela = target::Graph { block: &block, wiring: &wiring, is_valid: &|_| true, range: &range };
    let hazards = vela.hazards().len();
    let rescales = block.ops.iter().filter(|op| op.kind == OpKind::Rescale);
    let readers = rescales.map(|op| wiring.consumers(op.outputs[0]));
    let shared = readers.filter(|readers| readers.first() != readers.last()).count();
    let operands = window.iter().flat_map(|&op| &graph.block[op].inputs);
    let unread = operands.filter(|&&it| graph.producer_id(it).is_none() && graph.uses(it) == 0);
    let mut doubts =
        BTreeMap::from([("shared", shared), ("hazards", hazards), ("unread", unread.count())]);
    for finding in check::check(&Model::of_block(block), &Options::default()).findings {
        *doubts.entry(finding.code).or_default() += finding.occurrences.len().max(1);
    }
    doubts
}
