//! Judges the stream that Vela makes of a model, exactly as Vela wrote it.

use std::fmt;

use super::{Error, Failure, Run, Vela};
use crate::edit;
use crate::ir::{DType, Model, OpId, Site, Value, Wiring};
use crate::rewrite::Rewritten;
use crate::verify::{self, Coverage, Culprit, Obstacle, Outcome, SlotError};

/// What became of a model in Vela. It displays as one line.
#[derive(Debug)]
#[must_use]
#[non_exhaustive]
pub enum Verdict {
    /// The stream passes the static checks, and computes what the model does on our simulator.
    Right(Coverage),
    /// Vela gave no stream, or a wrong one.
    #[non_exhaustive]
    Wrong {
        /// What went wrong.
        fault: Fault,
        /// The first operator of the user's model that it goes wrong at, if that was found.
        culprit: Option<Culprit>,
    },
    /// Nothing was shown either way, for this reason.
    Unchecked(String),
}

/// How Vela goes wrong.
#[derive(Debug)]
#[non_exhaustive]
pub enum Fault {
    /// It gave no stream.
    Failed(Box<Failure>),
    /// The stream breaks a rule of the NPU, does not fit the model, or computes something else.
    Stream(Box<Outcome>),
}

impl Verdict {
    fn of(outcome: Outcome) -> Self {
        let culprit = match outcome {
            Outcome::Equal(coverage) => return Self::Right(coverage),
            Outcome::Mismatch(ref mismatch) => mismatch.culprit.clone(),
            Outcome::NotVerified(Obstacle::Unplayable(_)) => None,
            Outcome::NotVerified(Obstacle::Slots(ref why)) if *why != SlotError::DroppedInput => {
                None
            }
            Outcome::NotVerified(obstacle) => return Self::Unchecked(obstacle.to_string()),
        };
        Self::Wrong { fault: Fault::Stream(Box::new(outcome)), culprit }
    }
}

impl Vela {
    /// Runs Vela once on exactly `model`, and checks the stream as it was written: statically, and
    /// then by playing it against the interpreter on `reference`, which `model` has to equal. Also
    /// gives the run, unless Vela failed.
    ///
    /// `progress` is told the share of the playing that is done, from 0 to 1.
    pub(crate) fn check(
        &self,
        model: &Model<'_>,
        reference: &Model<'_>,
        options: &verify::Options,
        progress: &mut dyn FnMut(f64),
    ) -> Result<(Verdict, Option<Run>), Error> {
        let run = match self.compile(model) {
            Ok(run) => run,
            Err(Error::Failed(failure)) => {
                return Ok((Verdict::Wrong { fault: Fault::Failed(failure), culprit: None }, None));
            }
            Err(error) => return Err(error),
        };
        let mut outcome = verify::stream(reference, &run.archive, options, &mut *progress);
        // Vela's ports have no names, and `model` may read fewer inputs than `reference`.
        if matches!(outcome, Outcome::NotVerified(Obstacle::Slots(_))) {
            outcome = verify::stream(model, &run.archive, options, progress);
        }
        Ok((Verdict::of(outcome), Some(run)))
    }

    /// Whether Vela makes a right stream of `rewritten`, on our simulator of the NPU. The stream is
    /// compared with the model from before the rewrite. A model that takes Vela past its limits of
    /// time or memory is [unchecked](Verdict::Unchecked).
    ///
    /// `progress` is told the share of the playing that is done, from 0 to 1.
    ///
    /// # Errors
    ///
    /// If Vela cannot be used, with these flags or at all.
    pub fn check_rewritten(
        &self,
        rewritten: &Rewritten<'_>,
        mut progress: impl FnMut(f64),
    ) -> Result<Verdict, Error> {
        let (model, original) = (&*rewritten.model, rewritten.original);
        // The cures give Vela other variables than the original has.
        let has_state = model.blocks().any(|(_, it)| it.values.iter().any(Value::is_variable));
        let reference = if has_state { model } else { original };
        let integer_io = rewritten.options.integer_io;
        let options = verify::Options { integer_io, ..verify::Options::default() };
        Ok(match self.check(model, reference, &options, &mut progress)?.0 {
            Verdict::Wrong { fault: Fault::Failed(failure), .. } if failure.is_over_limit => {
                Verdict::Unchecked(failure.message)
            }
            Verdict::Wrong { fault, culprit: None } if !has_state => {
                let site = self.first_to_go_wrong(model)?;
                Verdict::Wrong { fault, culprit: site.and_then(|site| Culprit::at(original, site)) }
            }
            verdict => verdict,
        })
    }

    /// The origin of the last operator of the shortest start of `model` that Vela gets wrong. It
    /// gets the whole wrong.
    fn first_to_go_wrong(&self, model: &Model<'_>) -> Result<Option<Site>, Error> {
        let Some(main) = model.main_id() else { return Ok(None) };
        let (block, wiring) = (&model[main], Wiring::of(&model[main]));
        let computes = |&op: &OpId| wiring.is_live(op) && !block[op].inputs.is_empty();
        let order: Vec<OpId> = wiring.order().iter().copied().filter(computes).collect();
        let is_wrong = |length: usize| {
            let mut start = order[..length].to_vec();
            start.sort_unstable();
            let leaves = |value| wiring.leaves(value, |op| start.binary_search(op).is_ok());
            let mut part = edit::extract(block, start.clone(), leaves).block;
            // An int48 cannot leave the NPU, so its operator waits for its RESCALE.
            part.outputs.retain(|output| part.values[output.index()].dtype != DType::I48);
            if part.outputs.is_empty() {
                return Ok(false);
            }
            let part = Model::of_block(part);
            let (verdict, _) =
                self.check(&part, &part, &verify::Options::default(), &mut |_| {})?;
            Ok::<_, Error>(matches!(verdict, Verdict::Wrong { .. }))
        };
        let (mut right, mut wrong) = (0, order.len());
        while wrong - right > 1 {
            let middle = right.midpoint(wrong);
            *(if is_wrong(middle)? { &mut wrong } else { &mut right }) = middle;
        }
        Ok(order[..wrong].last().map(|&op| block[op].origin.unwrap_or(Site { block: main, op })))
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (fault, culprit) = match self {
            Self::Right(coverage) => return write!(f, "checked with Vela: {coverage}"),
            Self::Unchecked(why) => return write!(f, "Vela's stream was not checked: {why}"),
            Self::Wrong { fault, culprit } => (fault, culprit),
        };
        match fault {
            Fault::Failed(failure) => f.write_str(&failure.message)?,
            Fault::Stream(outcome) => match &**outcome {
                Outcome::Mismatch(mismatch) => {
                    write!(f, "Vela's stream is wrong: {mismatch}")?;
                    if mismatch.culprit.is_some() {
                        return Ok(());
                    }
                }
                Outcome::NotVerified(obstacle) => write!(f, "Vela's stream is wrong: {obstacle}")?,
                equal => write!(f, "{equal}")?,
            },
        }
        culprit.iter().try_for_each(|it| write!(f, "; the first operator that goes wrong is {it}"))
    }
}
