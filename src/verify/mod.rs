//! Checks that two models compute the same values, by interpreting both on the same inputs.
//!
//! A small domain is covered completely. Otherwise the inputs are seeded, biased to the edges, and
//! steered towards values on which the first model is defined.
//!
//! ```
//! use tosa_u55::Model;
//! use tosa_u55::verify::{Options, Outcome, verify};
//!
//! let before = Model::from_text("%y: i8[4] = cast %x: i16[4]\noutput %y")?;
//! let after = Model::from_text(
//!     "%c: i16[4] = clamp %x: i16[4] {min_val = -128, max_val = 127}
//!      %y: i8[4] = cast %c
//!      output %y",
//! )?;
//! assert!(verify(&before, &before, &Options::default()).is_equal());
//! assert!(matches!(verify(&before, &after, &Options::default()), Outcome::Mismatch(_)));
//! # Ok::<(), tosa_u55::Error>(())
//! ```

mod needs;
mod outcome;
mod pair;
mod pointwise;
mod sample;
mod sweep;
#[cfg(test)]
mod tests;

pub use outcome::{Cause, Coverage, Difference, Mismatch, Obstacle, Outcome};

use std::borrow::Cow;

use crate::integer_io;
use crate::interp::{self, Tensor};
use crate::ir::Model;
use pair::Pair;
use sample::Sampler;
use sweep::Sweep;

/// The default number of trials is what fits in this much work, within `DEFAULT_TRIALS`.
const SAMPLING_WORK: u64 = 1 << 25;
const DEFAULT_TRIALS: (u64, u64) = (16, 1000);
/// Each input that reaches the loop bound takes as long as the bound allows.
const ENDLESS_LOOPS: u32 = 8;

/// How to look for a difference.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// How many sampled inputs to compare on, not counting those discarded. By default from 16 for
    /// a large model to 1000 for a small one. A domain that is covered completely needs none.
    pub trials: Option<u64>,
    /// The same seed gives the same inputs.
    pub seed: u64,
    /// Values for inputs, by name. The others are generated; if there are none, one run decides.
    pub inputs: Vec<(String, Tensor)>,
    /// Cut the quantize and dequantize steps off both models' float ports first, as
    /// [`integer_io`](crate::integer_io) does, and compare what is left.
    pub integer_io: bool,
    /// The limits on each run of either model.
    pub limits: interp::Options,
    /// Count it as a mismatch if the second model wraps, even where TOSA defines that: a left shift
    /// into or past the sign bit, or an int32 MUL whose product does not fit.
    pub(crate) forbid_wrapping: bool,
    /// The most that covering a domain completely may cost; the default is about a second.
    pub(crate) sweep_work: u64,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            trials: None,
            seed: 0,
            inputs: Vec::new(),
            integer_io: false,
            limits: interp::Options::default(),
            forbid_wrapping: false,
            sweep_work: 1 << 28,
        }
    }
}

/// Whether `after` computes what `before` does, wherever `before` is defined.
///
/// The ports must agree in name, order, shape and type, except that an int8 may stand against a
/// bool, as 0 or 1, or against an int4.
pub fn verify(before: &Model<'_>, after: &Model<'_>, options: &Options) -> Outcome {
    verify_with_progress(before, after, options, |_| {})
}

/// Like [`verify`], reporting the share of the work done, from 0 to 1.
pub fn verify_with_progress(
    before: &Model<'_>,
    after: &Model<'_>,
    options: &Options,
    mut progress: impl FnMut(f64),
) -> Outcome {
    let [before, after] = [before, after].map(|model| {
        let mut model = Cow::Borrowed(model);
        if options.integer_io {
            integer_io::cut(model.to_mut());
        }
        model
    });
    let search = |pair| search(pair, options, &mut progress);
    Pair::new(&before, &after, options).and_then(search).map_or_else(|end| end, Outcome::Equal)
}

/// An error here is any outcome but equality.
fn search(
    mut pair: Pair<'_>,
    options: &Options,
    progress: &mut dyn FnMut(f64),
) -> Result<Coverage, Outcome> {
    let given = pair.given(&options.inputs)?;
    let (mut exhaustive, mut swept) = (false, 0.0);
    if options.inputs.is_empty()
        && let Some(sweep) = Sweep::plan(&pair, options.sweep_work)
    {
        swept = if sweep.can_be_exhaustive() { 1.0 } else { 0.5 };
        exhaustive = sweep.run(&mut pair, &mut |done| progress(done * swept))?;
    }
    if !exhaustive {
        match given.iter().cloned().collect::<Option<Vec<_>>>() {
            Some(inputs) => _ = pair.compare(&inputs)?,
            None => sample(&mut pair, given, options, &mut |done| {
                progress(swept + done * (1.0 - swept));
            })?,
        }
    }
    pair.conclude(exhaustive)
}

fn sample(
    pair: &mut Pair<'_>,
    given: Vec<Option<Tensor>>,
    options: &Options,
    progress: &mut dyn FnMut(f64),
) -> Result<(), Outcome> {
    let (fewest, most) = options.trials.map_or(DEFAULT_TRIALS, |trials| (trials, trials));
    let mut sampler = Sampler::new(pair, given, options.seed);
    let (start, mut compared, mut discarded, mut endless) = (pair.work_done(), 0, 0, 0);
    loop {
        let affordable = (pair.work_done() - start) as f64 / SAMPLING_WORK as f64;
        let share = |goal: u64| if goal == 0 { 1.0 } else { compared as f64 / goal as f64 };
        let done = affordable.max(share(most)).min(share(fewest));
        progress(done.min(1.0));
        let hopeless = discarded >= 100 + 8 * compared && (affordable >= 1.0 || discarded >= 5000);
        if done >= 1.0 || hopeless || endless == ENDLESS_LOOPS {
            return Ok(());
        }
        let inputs = sampler.draw();
        match pair.compare(&inputs)? {
            None => {
                compared += 1;
                sampler.accepted(inputs);
            }
            Some(discard) => {
                discarded += 1;
                endless += u32::from(discard.endless);
                sampler.rejected(&pair.inputs_reaching(discard.op), discard.endless);
            }
        }
    }
}
