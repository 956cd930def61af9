//! Turns a model into one that is legal for the target, or says why there is none.
//!
//! ```
//! use tosa_u55::rewrite::Options;
//! use tosa_u55::{Model, rewrite};
//!
//! let model = Model::from_text("%y: i8[1,8] = cast %x: i32[1,8]\noutput %y")?;
//! let mut options = Options::default();
//! let rejected = rewrite(&model, &options).unwrap_err();
//! assert_eq!(rejected.report.findings[0].code, "U101");
//!
//! options.emulate = true;
//! let rewritten = rewrite(&model, &options)?;
//! assert_eq!(rewritten.changes[0].rule, "narrowing-cast");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod dry_run;
mod emitter;
mod finish;
mod lower;
mod outcome;
mod rule;
mod rules;
mod separate;
mod spatial;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

pub use dry_run::check;
pub use emitter::Budget;
pub use outcome::{Change, Optimization, Rejected, RetypedPort, Rewritten};

use crate::check::{self, Target};
use crate::diag::{Report, Severity};
use crate::ir::Model;
use crate::{integer_io, optimize};
use rule::Tier;

/// What to rewrite for, and how far to go. By default only casts are touched.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// The check that the result has to pass.
    pub check: check::Options,
    /// Replace what the U55 lacks by operators it has, bit for bit. Bool ports become int8.
    pub emulate: bool,
    /// Cut the float quantize and dequantize steps off the ports.
    pub integer_io: bool,
    /// Make exact changes that lower Vela's cycle estimate.
    pub optimize: bool,
    /// How far `emulate` may expand an operator.
    pub budget: Budget,
}

impl Options {
    fn tier(&self) -> Tier {
        match (self.check.target, self.emulate, self.check.strict) {
            (Target::Tosa, ..) => Tier::Tosa,
            (_, false, _) => Tier::U55,
            (_, true, false) => Tier::Emulate,
            (_, true, true) => Tier::Strict,
        }
    }
}

/// Rewrites `model`, and checks the result. A model that needs nothing is returned as it is.
///
/// Dynamic shapes have to be [pinned](Model::pin_shapes) first.
///
/// # Errors
///
/// If the result would fail the check. The findings then point into `model`, and say which
/// other flags would help.
pub fn rewrite<'a>(model: &'a Model<'a>, options: &Options) -> Result<Rewritten<'a>, Rejected> {
    attempt(model, options, check::check(model, &options.check)).map_err(|mut rejected| {
        dry_run::mark_fixes(model, options, &mut rejected.report);
        rejected
    })
}

/// `report` is the check of `model`.
fn attempt<'a>(
    model: &'a Model<'a>,
    options: &Options,
    report: Report,
) -> Result<Rewritten<'a>, Rejected> {
    if !options.integer_io {
        return repair(model, options, report);
    }
    let mut cut = model.clone();
    let quantized_ports = integer_io::cut(&mut cut);
    if quantized_ports.is_empty() {
        return repair(model, options, report);
    }
    let result = repair(&cut, options, check::check(&cut, &options.check))?;
    let Rewritten { model, changes, retyped_ports, optimizations, report, .. } = result;
    let model = Cow::Owned(model.into_owned().detached());
    Ok(Rewritten { model, changes, retyped_ports, quantized_ports, optimizations, report })
}

fn repair<'a>(
    model: &'a Model<'a>,
    options: &Options,
    report: Report,
) -> Result<Rewritten<'a>, Rejected> {
    if !report.is_sound() {
        return Err(Rejected { report });
    }
    let mut result = lower::lower(model, options, report).map_err(|mut rejected| {
        if options.tier() >= Tier::Emulate {
            withdraw_advice(&mut rejected.report);
        }
        rejected
    })?;
    if options.optimize && options.tier() > Tier::Tosa {
        let (optimized, changes) = optimize::optimize(result.model.into_owned());
        result.model = Cow::Owned(optimized);
        result.optimizations = changes.into_iter().map(Optimization::of).collect();
        result.report = check::check(&result.model, &options.check);
    }
    tracing::debug!(changes = result.changes.len(), passed = result.report.passed(), "rewrote");
    if result.report.passed() { Ok(result) } else { Err(Rejected { report: result.report }) }
}

/// Most findings recommend emulation, which is no help once it has failed on them.
fn withdraw_advice(report: &mut Report) {
    let failed = report.findings.iter_mut().filter(|it| it.severity == Severity::Error);
    for finding in failed.filter(|finding| finding.help.contains("--emulate")) {
        let is_too_large = finding.notes.iter().any(|note| note.contains("--max-"));
        let first = if is_too_large {
            "raise the budget"
        } else {
            "emulation does not repair this; change the model"
        };
        finding.help = format!("{first}, or compute this part on the CPU");
    }
}
