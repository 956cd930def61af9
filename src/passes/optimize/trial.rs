//! Decides on a proposal by pricing the operators round it with and without it.

use super::draft::Draft;
use crate::edit::{Extract, Mark};
use crate::ir::{HashMap, HashSet, OpId, ValueId, Wiring};
use crate::target::{self, cost};
use crate::wrapping;

/// How many operators beyond those that it touches a change can alter what Vela fuses.
const REACH: usize = 2;
/// The most RESHAPEs in a row that are looked through.
const MAX_ERASED: usize = 4;
/// The estimate of new work may be wrong by one part in so many.
const ERROR_SHARE: u64 = 10;

/// Values, each with a new value that is equal to it.
pub(super) type Replacements = Vec<(ValueId, ValueId)>;

/// Replaces `value` by what `build` makes, in the shape of `value`, if that is a gain.
pub(super) fn attempt<'a>(
    draft: &mut Draft<'a>,
    value: ValueId,
    build: impl Fn(&mut Draft<'a>) -> Option<ValueId>,
) -> bool {
    best_of(draft, value, [()], |draft, ()| build(draft))
}

/// The same for operators that are only turned or resized. The estimate errs alike before and
/// after, so a smaller gain counts.
pub(super) fn attempt_in_place<'a>(
    draft: &mut Draft<'a>,
    value: ValueId,
    build: impl Fn(&mut Draft<'a>) -> Option<ValueId>,
) -> bool {
    judge(draft, value, [()], ERROR_SHARE * 3, |draft, ()| Some(vec![(value, build(draft)?)]))
}

/// The same for the cheapest of several variants.
pub(super) fn best_of<'a, T: Copy>(
    draft: &mut Draft<'a>,
    value: ValueId,
    variants: impl IntoIterator<Item = T>,
    build: impl Fn(&mut Draft<'a>, T) -> Option<ValueId>,
) -> bool {
    best_of_many(draft, value, variants, |draft, variant| {
        let result = build(draft, variant)?;
        Some(vec![(value, draft.shaped_like(result, value))])
    })
}

/// The same for proposals that replace several values at once. `at` lends its origin.
pub(super) fn best_of_many<'a, T: Copy>(
    draft: &mut Draft<'a>,
    at: ValueId,
    variants: impl IntoIterator<Item = T>,
    build: impl Fn(&mut Draft<'a>, T) -> Option<Replacements>,
) -> bool {
    judge(draft, at, variants, ERROR_SHARE, build)
}

fn judge<'a, T: Copy>(
    draft: &mut Draft<'a>,
    at: ValueId,
    variants: impl IntoIterator<Item = T>,
    error_share: u64,
    build: impl Fn(&mut Draft<'a>, T) -> Option<Replacements>,
) -> bool {
    let mark = draft.mark();
    let propose = |draft: &mut Draft<'a>, variant| {
        let op = draft.producer(at)?;
        draft.at(op);
        for (old, new) in build(draft, variant)? {
            draft.replace_uses(old, new);
        }
        surroundings(draft, mark)
    };
    // Variants mostly replace the same operators, whose price is then known.
    let mut before: Option<(Vec<OpId>, bool, Price)> = None;
    let mut compare = |draft: &mut Draft<'a>, variant, with_faults| {
        let priced = propose(draft, variant).map(|ops| (Price::of(draft, &ops, with_faults), ops));
        draft.roll_back(mark);
        let (after, mut ops) = priced?;
        ops.retain(|op| op.index() < draft.block().ops.len());
        ops.sort_unstable();
        before.take_if(|(known, had_faults, _)| (&*known, *had_faults) != (&ops, with_faults));
        let (.., before) = before.get_or_insert_with(|| {
            let price = Price::of(draft, &ops, with_faults);
            (ops, with_faults, price)
        });
        after.gain_over(before, error_share)
    };
    // Looking for faults takes longer, so it is kept for what would be a gain without them.
    let variants = variants.into_iter();
    let mut gains: Vec<_> =
        variants.filter_map(|variant| Some((compare(draft, variant, false)?, variant))).collect();
    gains.sort_by_key(|&(gain, _)| std::cmp::Reverse(gain));
    let mut best = None;
    for (bound, variant) in gains {
        let enough = best.map_or(0, |(gain, _)| gain);
        let gain = (bound > enough).then(|| compare(draft, variant, true)).flatten();
        best = gain.filter(|&gain| gain > enough).map(|gain| (gain, variant)).or(best);
    }
    let changed = best.and_then(|(_, variant)| propose(draft, variant));
    changed.inspect(|ops| draft.reopen(ops)).is_some()
}

/// The operators within [`REACH`] of those touched since `mark`, without constants. `None` if an
/// input has lost its last reader: Vela would drop it.
fn surroundings(draft: &Draft<'_>, mark: Mark) -> Option<Vec<OpId>> {
    let mut seen = HashSet::default();
    let mut is_new = |op: &OpId| !draft.operands(*op).is_empty() && seen.insert(*op);
    let mut ops: Vec<OpId> =
        draft.touched_since(mark).iter().copied().filter(&mut is_new).collect();
    let is_unread = |&value: &ValueId| draft.producer(value).is_none() && draft.uses(value) == 0;
    if ops.iter().flat_map(|&op| draft.operands(op)).any(is_unread) {
        return None;
    }
    let mut ring = 0..ops.len();
    for _ in 0..REACH {
        let mut pending: Vec<(OpId, usize)> = ops[ring.clone()].iter().map(|&op| (op, 0)).collect();
        while let Some((op, erased)) = pending.pop() {
            let edges = draft.operands(op).iter().chain(draft.results(op));
            let ends = edges.filter(|&&edge| !draft[edge].is_constant()).flat_map(|&edge| {
                let live = draft.few_readers(edge).iter().copied().filter(|&op| draft.is_live(op));
                live.chain(draft.producer(edge))
            });
            // One that is still to be repaired fuses with nothing, and has no true price.
            let is_taken = |&end: &OpId| draft.setting.backend.accepts(draft.block().view(end));
            for end in ends.filter(is_taken).filter(&mut is_new) {
                ops.push(end);
                // Vela fuses across what it erases, so that is no distance.
                if erased < MAX_ERASED && target::is_erased(draft.block().view(end)) {
                    pending.push((end, erased + 1));
                }
            }
        }
        ring = ring.end..ops.len();
    }
    // Weights may come through a RESHAPE, and have to stay recognisable as constants.
    let producers = ops.iter().flat_map(|&op| draft.operands(op));
    let producers = producers.filter_map(|&operand| draft.producer(operand));
    let is_fixed = |op: &OpId| draft.operands(*op).iter().all(|&value| draft[value].is_constant());
    let fixed: Vec<OpId> = producers.filter(is_fixed).filter(&mut is_new).collect();
    ops.extend(fixed);
    Some(ops)
}

/// What some operators cost.
struct Price {
    /// By each operator's result.
    cycles: HashMap<ValueId, u64>,
    /// The operators that the NPU lacks, and the faults that take more than a copy to cure.
    troubles: usize,
}

impl Price {
    fn of(draft: &Draft<'_>, ops: &[OpId], with_faults: bool) -> Self {
        let Extract { block, originals } = &draft.extract_block(ops);
        let backend = &draft.setting.backend;
        let mut cycles = backend.cycles(block);
        let mut troubles = 0;
        if with_faults {
            let computed =
                block.op_ids().map(|op| block.view(op)).filter(|op| !op.inputs.is_empty());
            troubles = computed.filter(|&op| !backend.is_native(op)).count();
            let (wiring, range) =
                (Wiring::of(block), |id: ValueId| draft.range(originals[id.index()]));
            let graph =
                target::GraphView { block, wiring: &wiring, is_valid: &|_| true, range: &range };
            if backend.faults().is_none() {
                troubles += graph.ops().filter_map(|(_, op)| wrapping::product(op, graph)).count();
            }
            for hit in backend.faults().iter().flat_map(|faults| faults.detect(graph)) {
                match hit.barrier {
                    Some(edge) => {
                        // The copy also undoes a fusion, which costs about as much again.
                        let copied = block[edge.op].inputs[edge.operand];
                        cycles[edge.op.index()] +=
                            2 * cost::of_copy(backend.accelerator(), block, copied);
                    }
                    None => troubles += 1,
                }
            }
        }
        let results = block.ops.iter().zip(cycles).filter(|(op, _)| !op.inputs.is_empty());
        let cycles = results
            .filter_map(|(op, cycles)| Some((originals[op.outputs.first()?.index()], cycles)));
        Self { cycles: cycles.collect(), troubles }
    }

    /// The cycles saved, if they exceed the error of the estimate for the work that is new.
    fn gain_over(&self, before: &Self, error_share: u64) -> Option<u64> {
        let total = |price: &Self| price.cycles.values().copied().fold(0, u64::saturating_add);
        let rises = self.cycles.iter().map(|(value, cycles)| {
            cycles.saturating_sub(before.cycles.get(value).copied().unwrap_or(0))
        });
        let error = match rises.fold(0, u64::saturating_add) {
            0 => 0,
            added => 64 + added / error_share,
        };
        let gain = total(before).checked_sub(total(self))?;
        (gain > error && self.troubles <= before.troubles).then_some(gain)
    }
}
