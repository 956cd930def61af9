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
mod report;
mod svg;
mod table;
#[cfg(test)]
mod tests;
mod variants;

pub use report::{Advice, Entry, Moment, Operator, Overhead, Processor, Profile, Remedy, Subject};

use crate::firmware::{self, Error, Options};
use crate::ir::Model;

impl Profile {
    /// Builds `model` as [`firmware::build`] does, and then each variant that advice rests on.
    ///
    /// # Errors
    ///
    /// As for [`firmware::build`], except that the limits on cycles and flash do not apply.
    pub fn of(model: &Model<'_>, options: &Options) -> Result<Self, Error> {
        let mut model = model.clone();
        model.mark_origins();
        let options = Options { max_cycles: None, max_flash: None, ..options.clone() };
        let mut profile = ledger::account(&model, &firmware::build(&model, &options)?);

        let options = Options { skip_verification: true, keep: None, ..options };
        let cost = |variant: &Model<'_>| {
            firmware::build(variant, &options).ok().map(|built| (built.cycles, built.sram))
        };
        profile.advice = advice::find(&model, &profile, cost);
        Ok(profile)
    }
}
