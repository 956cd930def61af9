//! Chooses the inputs to compare on, and when to stop.
//!
//! Effort is counted in the interpreter's unit of work and never in time, so a verdict repeats.

use super::pair::{Pair, Trial};
use super::sample::Sampler;
use super::sweep::Sweep;
use super::twins::Reach;
use super::{Coverage, Options, Outcome, ports};
use crate::interp::Tensor;

/// Enough for a variable to be written, read, and written from what was read.
const STATEFUL_INFERENCES: usize = 3;
/// Each input that reaches the loop bound takes as long as the bound allows.
const ENDLESS_LOOPS: u32 = 8;

/// As many trials as fit in `work`, but from `fewest` to `most`.
#[derive(Clone, Copy)]
pub(super) struct Effort {
    pub work: u64,
    pub fewest: u64,
    pub most: u64,
}

impl Effort {
    pub(super) const MODELS: Self = Self { work: 1 << 27, fewest: 16, most: 1000 };
    /// Every build pays for this, so it is meant to take no longer than Vela does.
    pub(super) const BUILD: Self = Self { work: 1 << 26, fewest: 3, most: 200 };
    pub(super) const STREAM: Self = Self { work: 1 << 30, fewest: 16, most: 1000 };
    /// For two models that are known to differ inside.
    const LEAD: Self = Self { work: 1 << 35, fewest: 16, most: 20_000 };

    /// From 0 to 1.
    fn share_done(self, work: u64, trials: u64) -> f64 {
        let share = |done: u64, goal: u64| if goal == 0 { 1.0 } else { done as f64 / goal as f64 };
        let spent = share(work, self.work).max(share(trials, self.most));
        spent.min(share(trials, self.fewest)).min(1.0)
    }
}

/// An error here is any outcome but equality.
pub(super) fn search(
    mut pair: Pair<'_>,
    effort: Effort,
    options: &Options,
    progress: &mut dyn FnMut(f64),
) -> Result<Coverage, Outcome> {
    let given = ports::given(&pair.ports, &options.inputs)?;
    let has_frames = given.iter().any(|frames| frames.len() > 1);
    if has_frames || options.tolerance.is_some() {
        pair.measure(options.tolerance.unwrap_or(0));
    }
    let (mut exhaustive, mut swept) = (false, 0.0);
    if options.inputs.is_empty()
        && let Some(sweep) = Sweep::plan(&pair, options.sweep_work.min(2 * effort.work))
    {
        swept = if sweep.can_be_exhaustive() { 1.0 } else { 0.5 };
        exhaustive = sweep.run(&mut pair, &mut |done| progress(done * swept))?;
    }
    if exhaustive {
        return pair.conclude(true);
    }
    if has_frames || given.iter().all(|frames| !frames.is_empty()) {
        replay(&mut pair, &given, options.seed, progress)?;
    } else {
        let progress = &mut |done| progress(swept + done * (1.0 - swept));
        sample(&mut pair, &given, effort, options, progress)?;
    }
    pair.conclude(false)
}

/// The first input drawn on which the model is defined.
pub(super) fn first_defined(mut pair: Pair<'_>, seed: u64) -> Option<Vec<Tensor>> {
    let mut sampler = Sampler::new(&pair, vec![None; pair.ports.len()], seed);
    let mut tally = Tally::default();
    while !tally.is_hopeless(pair.work_done() >= Effort::BUILD.work) {
        let inputs = sampler.draw();
        match pair.compare(&inputs).ok()? {
            Trial::Agreed { .. } => return Some(inputs),
            Trial::Discarded(discard) => {
                tally.discard(discard.endless);
                sampler.rejected(&pair.inputs_reaching(discard.op), discard.endless);
            }
        }
    }
    None
}

/// Compares on the given frames. An input that has fewer than the others starts again, and one
/// that has none is generated.
fn replay(
    pair: &mut Pair<'_>,
    given: &[Vec<Tensor>],
    seed: u64,
    progress: &mut dyn FnMut(f64),
) -> Result<(), Outcome> {
    let several = given.iter().map(Vec::len).max().filter(|&count| count > 1);
    let count = several.unwrap_or(if pair.is_stateful() { STATEFUL_INFERENCES } else { 1 });
    let mut sampler = sampler(pair, given, seed);
    pair.keep_state();
    for frame in 0..count {
        let mut inputs = sampler.draw();
        for (input, frames) in inputs.iter_mut().zip(given).filter(|(_, all)| !all.is_empty()) {
            *input = frames[frame % frames.len()].clone();
        }
        pair.frame = several.map(|_| frame);
        match pair.compare(&inputs)? {
            Trial::Agreed { novelty, .. } => sampler.accepted(inputs, novelty),
            Trial::Discarded(it) => sampler.rejected(&pair.inputs_reaching(it.op), it.endless),
        }
        progress((frame + 1) as f64 / count as f64);
    }
    Ok(())
}

/// One that holds each given input at its first frame.
fn sampler(pair: &Pair<'_>, given: &[Vec<Tensor>], seed: u64) -> Sampler {
    Sampler::new(pair, given.iter().map(|frames| frames.first().cloned()).collect(), seed)
}

fn sample(
    pair: &mut Pair<'_>,
    given: &[Vec<Tensor>],
    usual: Effort,
    options: &Options,
    progress: &mut dyn FnMut(f64),
) -> Result<(), Outcome> {
    let mut sampler = sampler(pair, given, options.seed);
    let (start, mut tally) = (pair.work_done(), Tally::default());
    let mut nearest: Option<(Reach, Vec<Tensor>)> = None;
    loop {
        let effort = match options.trials {
            Some(trials) => Effort { fewest: trials, most: trials, ..usual },
            None if pair.has_lead() => Effort::LEAD,
            None if pair.is_stateful() => Effort { fewest: usual.fewest + 2, ..usual },
            None => usual,
        };
        let work = pair.work_done() - start;
        let done = effort.share_done(work, tally.compared);
        progress(done);
        if done >= 1.0 || tally.is_hopeless(work >= effort.work) {
            return Ok(());
        }
        let inputs = match &nearest {
            Some((_, inputs)) if (tally.compared + tally.discarded) % 2 == 0 => {
                sampler.breed(inputs)
            }
            _ => sampler.draw(),
        };
        match pair.compare(&inputs)? {
            Trial::Agreed { novelty, lead } => {
                tally.compared += 1;
                if lead >= nearest.as_ref().map(|best| best.0) {
                    nearest = lead.map(|reach| (reach, inputs.clone()));
                }
                sampler.accepted(inputs, novelty);
            }
            Trial::Discarded(discard) => {
                tally.discard(discard.endless);
                sampler.rejected(&pair.inputs_reaching(discard.op), discard.endless);
            }
        }
    }
}

#[derive(Default)]
struct Tally {
    compared: u64,
    discarded: u64,
    endless: u32,
}

impl Tally {
    fn discard(&mut self, endless: bool) {
        self.discarded += 1;
        self.endless += u32::from(endless);
    }

    /// Whether too few inputs are defined to go on. The first comparison is worth more patience.
    fn is_hopeless(&self, is_out_of_work: bool) -> bool {
        let patience = if self.compared == 0 { 100 } else { 16 + 8 * self.compared };
        self.endless == ENDLESS_LOOPS
            || self.discarded >= patience && (is_out_of_work || self.discarded >= 5000)
    }
}
