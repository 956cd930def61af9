//! Checks that another model, or a command stream, computes what a model does, by running both on
//! the same inputs.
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

mod culprit;
mod deviation;
mod firmware;
mod needs;
mod novelty;
mod outcome;
mod pair;
mod pointwise;
mod ports;
mod runner;
mod sample;
mod search;
pub(crate) mod slots;
mod stream;
mod sweep;
#[cfg(test)]
mod tests;
mod twins;
mod wording;

pub use deviation::Deviation;
pub use outcome::{Cause, Coverage, Culprit, Difference, Mismatch, Obstacle, Outcome, Subject};
pub use runner::{KernelFault, PlayFault};
pub(crate) use runner::{Runner, checked_streams};
pub use slots::SlotError;

use std::borrow::Cow;

use crate::interp::{self, Tensor};
use crate::ir::Model;
use crate::program::{Program, Step};
use crate::spec::Meaning;
use crate::{integer_io, sim};
use pair::Pair;
use search::{Effort, search};

/// How to look for a difference.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// How many sampled inputs to compare on, not counting those discarded. By default, as many as
    /// fit in a fixed amount of work. A domain that is covered completely needs none.
    pub trials: Option<u64>,
    /// The same seed gives the same inputs.
    pub seed: u64,
    /// Values for inputs, by name. The others are generated; if there are none, one run decides.
    /// A tensor with one more leading axis than its port is a sequence of frames.
    pub inputs: Vec<(String, Tensor)>,
    /// By how many [steps](Deviation) an output may differ. With this, or with several frames, the
    /// comparison goes on after a difference, and the outcome has a [`Deviation`].
    pub tolerance: Option<u64>,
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
            tolerance: None,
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
/// bool, as 0 or 1, or against an int4, and an int32 against an int64.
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
    let [before, after] = [before, after].map(|model| options.prepare(model));
    let pair = Pair::of_models(&before, &after, options);
    decide(pair, Effort::MODELS, options, &mut progress)
}

/// Whether Vela's raw output computes what `model` does, wherever that is defined.
///
/// The stream is checked against the hardware's rules, and played on our simulator of the NPU that its payload names, over memory that
/// starts as junk. `progress` is told the share of the work done, from 0 to 1.
pub fn stream(
    model: &Model<'_>,
    archive: &sim::Archive,
    options: &Options,
    mut progress: impl FnMut(f64),
) -> Outcome {
    let model = options.prepare(model);
    let outcome = match stream::program(&model, archive, &options.limits) {
        Ok(program) => {
            let pair = Pair::of_firmware(&model, &program, Subject::Stream, options);
            decide(pair, Effort::STREAM, options, &mut progress)
        }
        Err(obstacle) => obstacle.into(),
    };
    // A broken rule shows even where the model cannot be run.
    if matches!(outcome, Outcome::NotVerified(_))
        && let Ok(stream) = sim::Stream::decode(&archive.payload)
        && let Some(violation) = stream.check(archive.sizes()).into_iter().next()
    {
        return Obstacle::Unplayable(PlayFault::Rule(violation)).into();
    }
    outcome
}

/// Whether `program` computes what `original` does, wherever that is defined.
///
/// Its ports are in the original's order. A bool or int4 may be an int8, and an int64 an int32.
pub(crate) fn program(
    original: &Model<'_>,
    program: &Program,
    options: &Options,
    progress: &mut dyn FnMut(f64),
) -> Outcome {
    let (mut uses_npu, mut uses_cpu) = (false, !program.hosted.is_empty());
    Step::walk(&program.run, &mut |step| {
        uses_npu |= matches!(step, Step::Npu(_));
        uses_cpu |= matches!(step, Step::Cpu(_));
    });
    let subject = match (uses_npu, uses_cpu) {
        (true, false) => Subject::Stream,
        (true, true) => Subject::Mixed,
        (false, _) => Subject::Cpu,
    };
    let original = options.prepare(original);
    let pair = Pair::of_firmware(&original, program, subject, options);
    decide(pair, Effort::BUILD, options, progress)
}

/// Seeded inputs on which `model` is defined just after a reset, if any can be found.
pub(crate) fn sample_inputs(model: &Model<'_>, options: &Options) -> Option<Vec<Tensor>> {
    let model = options.prepare(model);
    search::first_defined(Pair::alone(&model, Subject::Stream, options).ok()?, options.seed)
}

impl Options {
    /// The inputs on which `model` is compared under these options, each with its meaning.
    ///
    /// # Errors
    ///
    /// If the model cannot be run.
    pub fn inputs_of(
        &self,
        model: &Model<'_>,
    ) -> Result<Vec<(interp::Port, Meaning)>, interp::Error> {
        let mut model = Cow::Borrowed(model);
        let cut = if self.integer_io { integer_io::cut(model.to_mut()) } else { Vec::new() };
        let described = |(port, mut meaning): (&interp::Port, Meaning)| {
            if let Some(known) =
                cut.iter().find(|it| it.name == port.name).map(|it| it.quantization)
            {
                (meaning.scale, meaning.zero_point) = (Some(known.scale), Some(known.zero_point));
            }
            (port.clone(), meaning)
        };
        let interpreter = interp::Interpreter::new(&model, &self.limits)?;
        Ok(interpreter.inputs().iter().zip(model.input_meanings()).map(described).collect())
    }

    fn prepare<'m, 'a>(&self, model: &'m Model<'a>) -> Cow<'m, Model<'a>> {
        let mut model = Cow::Borrowed(model);
        if self.integer_io {
            // The cut renumbers the operators.
            model.to_mut().mark_origins();
            integer_io::cut(model.to_mut());
        }
        model
    }
}

fn decide(
    pair: Result<Pair<'_>, Outcome>,
    effort: Effort,
    options: &Options,
    progress: &mut dyn FnMut(f64),
) -> Outcome {
    let coverage = pair.and_then(|pair| search(pair, effort, options, progress));
    coverage.map_or_else(|end| end, Outcome::Equal)
}
