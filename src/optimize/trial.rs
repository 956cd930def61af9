//! Decides on a proposal by comparing the operators round it with and without it.

use std::collections::BTreeMap;

use super::emit::Emitter;
use super::excerpt::{excerpt, surroundings};
use super::graph::{Graph, Mark};
use super::{cost, doubts};
use crate::ir::{Attr, Op, OpId, OpKind, ValueId};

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
            let [before, after] = proposal.measure(graph, doubts::within);
            if after.is_subset(&before) {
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
    let only_removes = added == 0.0 && after.keys().all(|value| before.contains_key(value));
    let error = if only_removes { 0.0 } else { ERROR_CYCLES + ERROR_SHARE * added };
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
