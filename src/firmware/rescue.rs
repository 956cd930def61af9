//! Works round a fault of Vela's that no rule knows.
//!
//! The search tries exact [`Change`]s, and keeps only what verifies. Say that the stream of
//! `a → SLICE → RESHAPE → ADD` is wrong at the ADD:
//!
//! 1. *Suspects.* The verifier names the ADD. After a crash, or if its word leads nowhere, the
//!    suspect is the last operator of the shortest *prefix* of the graph that fails.
//! 2. *Trials.* Each change at the ADD, the RESHAPE and the SLICE is tried, the cheapest first.
//! 3. If one only moves the failure further on, it stays, and the search starts again there. When
//!    the same change helps twice, it is made wherever the graph has the same pattern.
//! 4. If no single change helps, a copy goes after every operator. If that verifies, the copies
//!    that are not needed are taken out again.

mod change;
mod draft;
#[cfg(test)]
mod tests;

use itertools::Itertools;

use crate::diag::{counted, printable};
use crate::ir::{Model, OpId, Site};
use crate::target::Npu;
use change::Change;
use draft::{Draft, Step};

/// The most runs of Vela in one search.
const MAX_RUNS: usize = 96;
/// The runs that the search for single changes leaves to the copies everywhere.
const RESERVED_RUNS: usize = 24;
/// Once a change verifies, this many more get a chance to be faster.
const RIVALS: usize = 2;
/// The verifier's word is of no use if the user's operator has become more than these.
const MAX_SUSPECTS: usize = 4;

/// How Vela failed on a graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Failure {
    Crash,
    /// `site` is the origin of the first operator that goes wrong.
    Wrong {
        site: Option<Site>,
    },
}

pub(super) struct Rescued<B> {
    pub built: B,
    pub line: String,
}

/// Runs Vela on exactly this model and verifies the stream. Gives the build and its cycles.
type Attempt<'a, B> = &'a mut dyn FnMut(&Model<'_>) -> Result<(B, u64), Failure>;

/// A build of a spelling of `legal`, or else the origin of the operator at fault.
pub(super) fn search<B>(
    legal: &Model<'_>,
    npu: &Npu,
    first: Failure,
    attempt: Attempt<'_, B>,
) -> Result<Rescued<B>, Option<Site>> {
    let draft = Draft::of(legal, *npu).ok_or(None)?;
    let mut search = Search { draft: &draft, attempt, runs: 0, steps: Vec::new(), culprit: None };
    let Some(built) = search.one_by_one(first).or_else(|| search.everywhere()) else {
        return Err(match first {
            Failure::Wrong { site: Some(site) } if search.steps.is_empty() => Some(site),
            _ => search.culprit.and_then(|op| draft.block[op].origin),
        });
    };
    Ok(Rescued { built, line: search.line(first) })
}

struct Search<'s, 'a, B> {
    draft: &'s Draft<'s>,
    attempt: Attempt<'a, B>,
    runs: usize,
    /// The changes that have helped so far.
    steps: Vec<Step>,
    culprit: Option<OpId>,
}

/// What came of the changes round one suspect.
enum Trials<B> {
    Cured(B),
    /// One more step is kept, and this is what still goes wrong.
    Advanced(Failure),
    Stuck,
}

impl<B> Search<'_, '_, B> {
    /// Builds the prefix that ends with `last`, or else the whole graph.
    fn run(&mut self, steps: &[Step], last: Option<OpId>) -> Result<(B, u64), Failure> {
        self.runs += 1;
        (self.attempt)(&self.draft.spell(steps, last))
    }

    fn may_go_on(&self) -> bool {
        self.runs < MAX_RUNS - RESERVED_RUNS
    }

    fn one_by_one(&mut self, mut failure: Failure) -> Option<B> {
        while self.may_go_on() {
            let named = match failure {
                Failure::Wrong { site: Some(site) } => self.draft.made_from(site),
                _ => Vec::new(),
            };
            let mut trials = Trials::Stuck;
            if (1..=MAX_SUSPECTS).contains(&named.len()) {
                self.culprit = named.last().copied();
                trials = self.try_round(&named, None);
            }
            if matches!(trials, Trials::Stuck) {
                let (suspect, prefix) = self.bisect()?;
                self.culprit = Some(suspect);
                trials = self.try_round(&[suspect], prefix);
            }
            match trials {
                Trials::Cured(built) => return Some(built),
                Trials::Advanced(next) => failure = next,
                Trials::Stuck => return None,
            }
        }
        None
    }

    /// The last operator of the shortest prefix that fails, and again if that is not the whole.
    fn bisect(&mut self) -> Option<(OpId, Option<OpId>)> {
        let (ends, steps) = (self.draft.prefix_ends(), self.steps.clone());
        let (&last, proper) = ends.split_last()?;
        let passes = |&end: &OpId| !self.may_go_on() || self.run(&steps, Some(end)).is_ok();
        let end = proper.get(proper.partition_point(passes)).copied();
        Some((end.unwrap_or(last), end))
    }

    /// Tries the changes at `suspects` and their neighbours, on `prefix` first if there is one.
    fn try_round(&mut self, suspects: &[OpId], prefix: Option<OpId>) -> Trials<B> {
        let mut candidates = self.draft.candidates(suspects, prefix);
        candidates.retain(|step| !self.steps.contains(step));
        let mut advance = None;
        for (index, &step) in candidates.iter().enumerate() {
            if !self.may_go_on() {
                break;
            }
            let steps = self.with(step);
            if prefix.is_some() && self.run(&steps, prefix).is_err() {
                continue;
            }
            match self.run(&steps, None) {
                Ok(found) => {
                    return Trials::Cured(self.fastest(step, found, &candidates[index + 1..]));
                }
                Err(failure) if prefix.is_some() || self.is_past(failure, suspects) => {
                    // A copy may only hide the operator from the verifier, so look on for a cure.
                    advance.get_or_insert((step, failure));
                    if prefix.is_some()
                        || self.steps.iter().any(|kept| self.draft.is_like(*kept, step))
                    {
                        break;
                    }
                }
                Err(_) => {}
            }
        }
        let Some((step, failure)) = advance else { return Trials::Stuck };
        if !self.steps.iter().any(|&kept| self.draft.is_like(kept, step)) {
            self.steps.push(step);
            return Trials::Advanced(failure);
        }
        self.steps = self.steps.iter().copied().chain(self.draft.all_like(step)).unique().collect();
        match self.run(&self.steps.clone(), None) {
            Ok((built, _)) => Trials::Cured(built),
            Err(failure) => Trials::Advanced(failure),
        }
    }

    fn with(&self, step: Step) -> Vec<Step> {
        [&self.steps[..], &[step]].concat()
    }

    fn is_past(&self, failure: Failure, suspects: &[OpId]) -> bool {
        let Failure::Wrong { site: Some(site) } = failure else { return false };
        self.draft.made_from(site).first() > suspects.iter().max()
    }

    /// Keeps `step`, or one of the first of `rivals` if that verifies and is faster.
    fn fastest(&mut self, mut step: Step, mut found: (B, u64), rivals: &[Step]) -> B {
        for &rival in rivals.iter().take(RIVALS) {
            if let Ok(other) = self.run(&self.with(rival), None)
                && other.1 < found.1
            {
                (step, found) = (rival, other);
            }
        }
        self.steps.push(step);
        found.0
    }

    /// Makes every cheap change at once, and then takes back as many as the runs allow.
    fn everywhere(&mut self) -> Option<B> {
        let mut steps: Vec<Step> =
            self.steps.iter().copied().chain(self.draft.sweep()).unique().collect();
        let mut built = self.run(&steps, None).ok()?.0;
        let mut length = steps.len().div_ceil(2);
        while length > 0 {
            let mut start = 0;
            // With no step at all the graph is known to fail.
            while start < steps.len() && length < steps.len() && self.runs < MAX_RUNS {
                let fewer = [&steps[..start], &steps[steps.len().min(start + length)..]].concat();
                match self.run(&fewer, None) {
                    Ok(found) => (steps, built) = (fewer, found.0),
                    Err(_) => start += length,
                }
            }
            length = if length == 1 { 0 } else { length.div_ceil(2) };
        }
        self.steps = steps;
        Some(built)
    }

    fn line(&self, first: Failure) -> String {
        let fault = if first == Failure::Crash { "failed" } else { "gave a wrong command stream" };
        let cure = self.steps.first().map_or("running it again".into(), |&Step { op, change }| {
            let op = self.draft.block.view(op);
            let name = printable(&op.output().name, 80);
            match change {
                Change::PlainNames => change.to_string(),
                _ => format!("{change} at {} %{name}", op.kind.spec_name()),
            }
        });
        let more = match self.steps.len() {
            0 | 1 => String::new(),
            count => format!(" and {}", counted(count - 1, "more change")),
        };
        format!("Vela {fault}; cured by {cure}{more}, found in {}", counted(self.runs, "run"))
    }
}
