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
//!
//! The steps, in order: cut the float ports, narrow int64, replace single operators by the rules,
//! cure the faults of Vela's that are left, optimize, and verify. [`plan`] takes the same rules
//! through a model to say what would become of each operator.

mod emitter;
mod fixes;
mod int64;
mod lower;
mod options;
mod outcome;
mod plan;
mod rule;
mod rules;
mod spatial;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

pub use fixes::check;
pub(crate) use int64::narrow as narrow_int64;
pub use options::{Budget, Options};
pub use outcome::{Change, Optimization, Rejected, RetypedPort, Rewritten, Verification};
pub use plan::{Cost, Plan, Planned, Step, plan};

use crate::check::{self, Options as Criteria};
use crate::diag::Refusal;
use crate::ir::Model;
use crate::{integer_io, optimize, verify};

/// Rewrites `model`, and checks the result. A model that needs nothing is returned as it is.
///
/// Dynamic shapes have to be [pinned](Model::pin_shapes) first.
///
/// # Errors
///
/// If the result would fail the check, or its verification. The findings then point into `model`,
/// and say which other options would help.
pub fn rewrite<'a>(model: &'a Model<'a>, options: &Options) -> Result<Rewritten<'a>, Rejected> {
    rewrite_with_progress(model, options, |_| {})
}

/// Like [`rewrite`], reporting the share of the verification that is done, from 0 to 1.
///
/// # Errors
///
/// As for [`rewrite`].
pub fn rewrite_with_progress<'a>(
    model: &'a Model<'a>,
    options: &Options,
    progress: impl FnMut(f64),
) -> Result<Rewritten<'a>, Rejected> {
    let mut result = legalize(model, options)?;
    if options.optimize && options.check.target.npu().is_some() {
        let mut legal = result.model.into_owned();
        legal.mark_origins();
        let (optimized, changes) = optimize::optimize(legal);
        result.report = check::check(&optimized, &options.lenient_check());
        result.model = Cow::Owned(optimized);
        result.optimizations = changes.into_iter().map(Optimization::of).collect();
    }
    // Strictness comes last, so that it cannot change the model.
    if options.check.strict {
        result.report.forbid_warnings();
    }
    tracing::debug!(changes = result.changes.len(), passed = result.report.passed(), "rewrote");
    if !result.report.passed() {
        return Err(Rejected::new(result.report));
    }
    result.verification = options.verify.then(|| compare(&result, progress));
    match result.verification {
        Some(Verification { equal: false, .. }) => {
            Err(Rejected { report: result.report, verification: result.verification })
        }
        _ => Ok(result),
    }
}

/// The steps that make a model legal.
fn legalize<'a>(model: &'a Model<'a>, options: &Options) -> Result<Rewritten<'a>, Rejected> {
    let (mut prepared, mut quantized_ports, mut narrowed_ports) = (None, Vec::new(), Vec::new());
    if options.integer_io {
        let mut cut = model.clone();
        cut.mark_origins();
        quantized_ports = integer_io::cut(&mut cut);
        prepared = (!quantized_ports.is_empty()).then_some(cut);
    }
    if options.check.target.npu().is_some()
        && let Some(narrowed) = int64::narrow(prepared.as_ref().unwrap_or(model), options.emulate)
    {
        (prepared, narrowed_ports) = (Some(narrowed.0), narrowed.1);
    }
    let Some(prepared) = prepared else { return repair(model, options) };
    let repaired = repair(&prepared, options)?;
    narrowed_ports.extend(repaired.retyped_ports);
    narrowed_ports.sort_by_key(|port| port.direction == integer_io::Direction::Output);
    Ok(Rewritten {
        model: Cow::Owned(repaired.model.into_owned().detached()),
        changes: repaired.changes,
        retyped_ports: narrowed_ports,
        quantized_ports,
        ..Rewritten::unchanged(model, options, repaired.report)
    })
}

fn repair<'a>(model: &'a Model<'a>, options: &Options) -> Result<Rewritten<'a>, Rejected> {
    let report = check::check(model, &options.lenient_check());
    let result = match report.is_sound() {
        true => lower::repair(model, options, report),
        false => {
            // Allowing a rule hides its findings, but gives the model no meaning.
            let mut report = match report.passed() {
                true => check::check(model, &Criteria::new(options.check.target)),
                false => report,
            };
            for finding in report.errors_mut().filter(|finding| !finding.code.starts_with('U')) {
                finding.refusals.push(Refusal::Invalid);
            }
            Err(report)
        }
    };
    result.map_err(|mut report| {
        fixes::mark(model, options, &mut report);
        if options.check.strict {
            report.forbid_warnings();
        }
        Rejected::new(report)
    })
}

/// Reading the result back from its bytes puts the writer under test too.
fn compare(result: &Rewritten<'_>, progress: impl FnMut(f64)) -> Verification {
    let options = verify::Options { integer_io: result.options.integer_io, ..Default::default() };
    let outcome = result.model.to_bytes().and_then(|bytes| {
        let after = Model::from_bytes(&bytes)?;
        Ok(verify::verify_with_progress(result.original, &after, &options, progress))
    });
    match outcome {
        Ok(outcome) => Verification { equal: outcome.is_equal(), message: outcome.to_string() },
        Err(error) => Verification { equal: false, message: format!("not verified: {error}") },
    }
}
