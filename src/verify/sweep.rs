//! Tries every input of a small domain.
//!
//! For a pointwise model the domain is that of one element from each input, and the positions of
//! a tensor serve as lanes: one run of 1,024 elements tries 1,024 combinations.

use std::ops::Range;

use super::needs::{self, Certainty, Need};
use super::pair::{Pair, Trial};
use super::{Outcome, pointwise};
use crate::interp::float::{self, Format};
use crate::interp::{Data, Port, Tensor};

pub(super) struct Sweep {
    domains: Vec<Domain>,
    packing: Packing,
    /// How many combinations the inputs that fill every lane have, and how many the others have.
    /// With [`Packing::None`] they all count as others.
    combinations: (u64, u64),
    lanes: usize,
    /// Whether finishing proves the models equal.
    proves: bool,
    budget: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Packing {
    /// Every element of every input is enumerated.
    None,
    /// All lanes compute the same function, so each combination visits one lane.
    Once,
    /// They do not, so each combination visits every lane.
    Rotating,
}

/// The values of one input: a range of integers, or of a float's bit patterns.
struct Domain {
    port: Port,
    first: i64,
    size: u64,
}

impl Sweep {
    /// The cheapest sweep that proves equality within `budget`, or else one that at least tries
    /// each combination that a pointwise first model tells apart.
    pub(super) fn plan(pair: &Pair<'_>, budget: u64) -> Option<Self> {
        if pair.is_stateful() {
            return None;
        }
        let needs = needs::of_inputs(pair.plan(), Certainty::Certain);
        let sweep = |packing, lanes, proves| {
            let domains: Vec<_> = pair.ports.iter().zip(&needs).map(Domain::new).collect();
            let mut combinations = (1u64, 1u64);
            for domain in &domains {
                let (total, elements) = match packing {
                    Packing::None => (&mut combinations.1, domain.count().try_into().ok()?),
                    _ if domain.count() == lanes => (&mut combinations.0, 1),
                    _ => (&mut combinations.1, 1),
                };
                *total = total.checked_mul(domain.size.checked_pow(elements)?)?;
            }
            let sweep = Self { domains, packing, combinations, lanes, proves, budget };
            (sweep.runs().checked_mul(pair.work_per_run())? <= budget).then_some(sweep)
        };
        let mut candidates = vec![sweep(Packing::None, 1, true)];
        let before = pointwise::analyse(pair.plan().main());
        let after = pair.plans().get(1).and_then(|plan| pointwise::analyse(plan.main()));
        if let (Some(before), Some(after)) = (before, after) {
            let lanes = before.lanes.max(after.lanes);
            let broadcasts = pair.ports.iter().any(|it| ![1, lanes].contains(&count(it)));
            let proves = !(broadcasts && (before.reshapes || after.reshapes));
            let uniform = before.uniform && after.uniform;
            candidates.push(sweep(
                if uniform { Packing::Once } else { Packing::Rotating },
                lanes,
                proves,
            ));
        }
        candidates.extend(before.map(|it| sweep(Packing::Once, it.lanes, false)));
        candidates.into_iter().flatten().min_by_key(|it| (!it.proves, it.runs()))
    }

    pub(super) fn can_be_exhaustive(&self) -> bool {
        self.proves
    }

    /// Whether the models were proved equal.
    pub(super) fn run(
        &self,
        pair: &mut Pair<'_>,
        progress: &mut dyn FnMut(f64),
    ) -> Result<bool, Outcome> {
        let (lanes, (packed, others)) = (self.lanes as u64, self.combinations);
        let (mut proves, mut pending) = (self.proves, Vec::new());
        for run in 0..self.runs() {
            progress(run as f64 / self.runs() as f64);
            let (batch, other) = (run / others, run % others);
            pending.push(match self.packing {
                Packing::Rotating => batch..batch + lanes.min(packed),
                _ => batch * lanes..packed.min((batch + 1) * lanes),
            });
            while let Some(range) = pending.pop() {
                // Loops and undefined lanes can take a sweep well past its estimate.
                if pair.work_done() / 2 > self.budget {
                    return Ok(false);
                }
                let Trial::Discarded(discard) = pair.compare(&self.inputs(&range, other))? else {
                    continue;
                };
                let middle = range.start.midpoint(range.end);
                match self.packing {
                    _ if discard.endless => return Ok(false),
                    // One undefined lane spoils a run, so try the others without it.
                    Packing::Once if middle > range.start => {
                        pending.extend([middle..range.end, range.start..middle]);
                    }
                    Packing::Rotating => proves = false,
                    Packing::Once | Packing::None => {}
                }
            }
        }
        Ok(proves)
    }

    fn runs(&self) -> u64 {
        let (packed, others) = self.combinations;
        let per_run = if self.packing == Packing::Rotating { 1 } else { self.lanes as u64 };
        packed.div_ceil(per_run).saturating_mul(others)
    }

    /// The combinations `packed`, repeated across the lanes, with combination `other` of the rest.
    /// A combination is a number with one digit for each input, or for each element.
    fn inputs(&self, packed: &Range<u64>, mut other: u64) -> Vec<Tensor> {
        let mut place = 1;
        let tensor = |domain: &Domain| {
            let mut next_digit = || {
                let digit = other % domain.size;
                other /= domain.size;
                digit
            };
            if self.packing == Packing::None {
                domain.tensor(std::iter::repeat_with(next_digit))
            } else if domain.count() == self.lanes {
                let own = place;
                place *= domain.size;
                domain.tensor(packed.clone().cycle().map(|it| it / own % domain.size))
            } else {
                domain.tensor(std::iter::repeat(next_digit()))
            }
        };
        self.domains.iter().map(tensor).collect()
    }
}

impl Domain {
    fn new((port, &need): (&Port, &Need)) -> Self {
        let (first, size) = if port.dtype.is_float() {
            (0, 1 << port.dtype.bits())
        } else {
            let Need { least, greatest, .. } = Need::of_type(port.dtype).and(need);
            (least, greatest.abs_diff(least).saturating_add(1))
        };
        Self { port: port.clone(), first, size }
    }

    fn count(&self) -> usize {
        count(&self.port)
    }

    fn tensor(&self, digits: impl Iterator<Item = u64>) -> Tensor {
        let Port { dtype, ref shape, .. } = self.port;
        let format = Format::of(dtype);
        let cells = digits.take(self.count()).map(|digit| self.first + digit as i64);
        let cells =
            cells.map(|it| format.map_or(it, |format| float::store(format.decode(it)).into()));
        Tensor::new(dtype, shape, Data::collect(dtype, cells))
    }
}

fn count(port: &Port) -> usize {
    port.shape.iter().product()
}
