//! Exact rewrites that lower a back end's estimate of the cycles.
//!
//! A rewrite only proposes: it adds to a [`Draft`] a replacement that it has shown to be equal, by
//! trying every case or by moving elements alone. [`trial`] then keeps the proposal if the
//! operators round it cost less, with the cures of any faults counted in.
//!
//! Some operators are cheap to respell and dear once they are repaired, so the rewrites for those
//! also run [before](Stage::BeforeLegalizing) a model is made legal.

mod bounds;
mod cone;
mod draft;
mod function;
mod gain;
mod layer;
mod mover;
mod permutation;
mod products;
mod rescaling;
mod rewrites;
mod shorthand;
#[cfg(test)]
mod tests;
mod trial;

use crate::ir::{Block, BlockId, Model, OpKind};
use crate::target::backend::{AnyBackend, Backend};
use draft::Draft;
use rewrites::Rewrite;

/// One change can open the way for another, but real graphs settle in two or three rounds.
const MAX_ROUNDS: usize = 6;

/// The rewrites that take in operators which the CPU might get, and save work on either processor.
const BEFORE_SHARING: [&str; 5] =
    ["crop", "merge-slices", "channel-lines", "prelu", "keyed-argmax"];

/// How often a rewrite was applied.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Tally {
    pub name: &'static str,
    pub summary: &'static str,
    pub count: usize,
}

/// Where a model is on its way to the back end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// It is valid TOSA, apart from its CASTs, and is about to be repaired.
    BeforeLegalizing,
    /// The NPU has its operators. The cures of any faults are still to come.
    AfterLegalizing,
}

#[derive(Clone)]
struct Setting {
    backend: AnyBackend,
    stage: Stage,
}

/// Makes every graph of `model` cheaper for `backend`, with the same outputs for every defined input.
/// Adds what it did to `changes`. A graph that gains nothing is left exactly as it is.
pub(crate) fn improve(
    model: &mut Model<'_>,
    backend: &AnyBackend,
    stage: Stage,
    changes: &mut Vec<Tally>,
) {
    let is_due = |rewrite: &&Rewrite| {
        (rewrite.is_early || stage == Stage::AfterLegalizing) && backend.wants(rewrite.name)
    };
    apply(model, backend, stage, &Vec::from_iter(rewrites::ALL.iter().filter(is_due)), changes);
}

/// What is best done to a model before it is shared out between the NPU and the CPU.
pub(crate) fn improve_whole(model: &mut Model<'_>, backend: &AnyBackend) -> Vec<Tally> {
    let due = rewrites::ALL.iter().filter(|rewrite| BEFORE_SHARING.contains(&rewrite.name));
    let mut changes = Vec::new();
    apply(model, backend, Stage::BeforeLegalizing, &Vec::from_iter(due), &mut changes);
    changes
}

fn apply(
    model: &mut Model<'_>,
    backend: &AnyBackend,
    stage: Stage,
    due: &[&Rewrite],
    changes: &mut Vec<Tally>,
) {
    let ids: Vec<BlockId> = model.blocks().map(|(id, _)| id).collect();
    for id in ids {
        let (block, counts) =
            settle(model[id].clone(), Setting { backend: backend.clone(), stage }, due);
        for (rewrite, &count) in due.iter().zip(&counts).filter(|&(_, &count)| count > 0) {
            match changes.iter_mut().find(|change| change.name == rewrite.name) {
                Some(change) => change.count += count,
                None => changes.push(Tally { name: rewrite.name, summary: rewrite.summary, count }),
            }
        }
        if counts.iter().any(|&count| count > 0) {
            let cycles = |block| backend.total_cycles(block);
            tracing::debug!(?stage, from = cycles(&model[id]), to = cycles(&block), "optimized");
            tracing::trace!(before = ?itemized(&**backend, &model[id]), after = ?itemized(&**backend, &block));
            model[id] = block;
        }
    }
}

/// The operators that take time, for the log.
fn itemized(backend: &dyn Backend, block: &Block<'_>) -> Vec<(OpKind, u64)> {
    let each = block.ops.iter().map(|op| op.kind).zip(backend.cycles(block));
    each.filter(|&(_, cycles)| cycles > 0).collect()
}

/// Runs `rewrites` in turn until none applies. Returns how often each did.
fn settle<'a>(
    block: Block<'a>,
    setting: Setting,
    rewrites: &[&Rewrite],
) -> (Block<'a>, Vec<usize>) {
    let mut draft = Draft::new(block, setting);
    if draft.setting.stage == Stage::AfterLegalizing && products::pin(&mut draft) {
        draft = draft.renumbered();
    }
    let (mut counts, mut idle) = (vec![0; rewrites.len()], 0);
    for index in (0..rewrites.len()).cycle().take(MAX_ROUNDS * rewrites.len()) {
        let applied = draft.visit(index, rewrites[index].apply);
        counts[index] += applied;
        idle = if applied == 0 { idle + 1 } else { 0 };
        if idle == rewrites.len() {
            break;
        }
        if applied > 0 {
            tracing::trace!(rewrite = rewrites[index].name, applied);
            draft = draft.renumbered();
        }
    }
    (draft.finish(), counts)
}
