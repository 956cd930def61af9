//! Where the cycles and the memory go, by the user's own operators.
//!
//! ```no_run
//! use tosa_u55::profile::Profile;
//! use tosa_u55::{Source, firmware};
//!
//! let source = Source::open("kws.tosa")?;
//! let mut options = firmware::Options::default();
//! options.auto = true;
//! let profile = Profile::of(&source.model()?, &options)?;
//! println!("{}", profile.table(10));
//! std::fs::write("memory.svg", profile.to_svg())?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod advice;
mod ledger;
mod names;
mod report;
mod rows;
mod svg;
mod table;
#[cfg(test)]
mod tests;
mod variants;

pub use report::{
    Advice, Bottleneck, Entry, Moment, Operator, Overhead, Point, Processor, Profile, Remedy,
    Subject,
};
use rows::Rows;

use crate::firmware::{self, Error, Options};
use crate::ir::Model;

impl Profile {
    /// Builds `model` as [`firmware::build`] does, and then each variant that advice rests on.
    ///
    /// # Errors
    ///
    /// As for [`firmware::build`], except that a limit on cycles or flash that no build meets is dropped.
    pub fn of(model: &Model<'_>, options: &Options) -> Result<Self, Error> {
        let mut model = model.clone();
        model.mark_origins();
        // The parts of a `_vela.tflite` file are lowered afresh, and have no origins in `model`.
        let auto = options.auto || options.tflite;
        let options = &Options { auto, tflite: false, ..options.clone() };
        let rows = Rows::of(&model);
        let unlimited = Options { max_cycles: None, max_flash: None, ..options.clone() };
        let is_limited = options.max_cycles.or(options.max_flash).is_some();
        let mut profile = match firmware::build(&model, options) {
            Err(Error::OverBudget { message, .. }) if is_limited => {
                let mut profile = ledger::account(&rows, &firmware::build(&model, &unlimited)?);
                profile.notes.push(format!(
                    "{message}, so this build ignores the limits on cycles and flash"
                ));
                profile
            }
            built => ledger::account(&rows, &built?),
        };

        let options = Options { skip_verification: true, keep: None, ..unlimited };
        let build = |variant: &Model<'_>, options: &Options| {
            Some(ledger::account(&rows, &firmware::build(variant, options).ok()?))
        };
        profile.advice = advice::find(&model, &options, &profile, &build);
        Ok(profile)
    }
}
