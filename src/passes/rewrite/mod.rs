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
//! The steps, in order: cut the float ports, narrow int64, optimize, replace single operators by the
//! rules, cure the faults of Vela's that are left, optimize again, and verify. [`plan`] takes the same rules
//! through a model to say what would become of each operator.

mod emitter;
mod fixes;
mod int64;
mod lower;
mod options;
mod outcome;
mod plan;
mod rules;
mod spatial;
#[cfg(test)]
mod tests;

pub use fixes::check;
pub(crate) use int64::narrow as narrow_int64;
pub use options::{Budget, Options};
pub use outcome::{Change, Optimization, Rejected, RetypedPort, Rewritten, Verification};
pub use plan::{Cost, Plan, Planned, Step, plan};

use crate::check::{self, Options as Criteria, Target};
use crate::diag::{Refusal, Report};
use crate::ir::{Attr, DType, Model, OpView};
use crate::optimize::{self, Stage};
use crate::{integer_io, verify};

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

/// The steps that change the model.
fn legalize<'a>(model: &'a Model<'a>, options: &Options) -> Result<Rewritten<'a>, Rejected> {
    let (mut prepared, mut quantized_ports, mut narrowed_ports) = (None, Vec::new(), Vec::new());
    // Cutting would take some faults away, and make others of them.
    let is_sound =
        || options.is_sound || check::outline(model, &options.lenient_check()).is_sound();
    if options.integer_io && is_sound() {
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
    let Some(prepared) = prepared else { return improve(model, options) };
    let mut result = improve(&prepared, options)?.detached(model);
    result.retyped_ports.extend(narrowed_ports);
    result.retyped_ports.sort_by_key(|port| port.direction == integer_io::Direction::Output);
    Ok(Rewritten { quantized_ports, ..result })
}

/// Repairs `model`, and optimizes before and after if asked to. Optimizing never changes whether
/// a model is accepted, nor what a rejection says.
fn improve<'a>(model: &'a Model<'a>, options: &Options) -> Result<Rewritten<'a>, Rejected> {
    let plain = || repair(model, options).map_err(|report| reject(model, options, report));
    let Some(backend) = options.check.backend().filter(|_| options.optimize) else {
        return plain();
    };
    let mut changes = Vec::new();
    // The optimized model is repaired in its turn, and given up if that fails.
    let mut optimized = |source: &Model<'a>, stage, options: &Options| {
        let (mut edited, mut all) = (source.clone(), changes.clone());
        edited.mark_origins();
        optimize::improve(&mut edited, &backend, stage, &mut all);
        let result = (all != changes).then(|| repair(&edited, options).ok()).flatten()?;
        changes = all;
        Some(result.detached(model))
    };
    let unoptimized = (!options.emulate).then(plain).transpose()?;
    let early = is_valid_but_for_casts(model, options)
        .then(|| optimized(model, Stage::BeforeLegalizing, options))
        .flatten();
    let mut result = early.or(unoptimized).map_or_else(plain, Ok)?;
    let only_cures = Options { emulate: false, ..options.clone() };
    if let Some(late) = optimized(&result.model, Stage::AfterLegalizing, &only_cures) {
        result.changes.extend(late.changes);
        (result.model, result.report) = (late.model, late.report.succeeding(result.report));
    }
    result.optimizations = changes.into_iter().map(Optimization::of).collect();
    Ok(result)
}

/// Optimizes across the operators that the CPU may get, which no part for the NPU will hold.
pub(crate) fn improve_whole(model: &mut Model<'_>, options: &Options) -> Vec<Optimization> {
    let backend = options.check.backend().filter(|_| is_valid_but_for_casts(model, options));
    let changes = backend.map(|backend| optimize::improve_whole(model, &backend));
    changes.into_iter().flatten().map(Optimization::of).collect()
}

fn is_valid_but_for_casts(model: &Model<'_>, options: &Options) -> bool {
    if !options.is_sound {
        let report = check::check(model, &Criteria::new(Target::Tosa));
        return report.errors().all(|it| matches!(it.rule, "same-type-cast" | "illegal-cast"));
    }
    // What else a sound model may have that changes the meaning of an operator.
    let is_unsigned_sum = |op: OpView<'_>| {
        matches!(op.attr, Attr::Rescale { output_unsigned: true, .. })
            && op.input(0).dtype.bits() > 16
    };
    model.blocks().all(|(_, block)| {
        block.values.iter().all(|value| value.dtype != DType::I64)
            && !block.op_ids().any(|op| is_unsigned_sum(block.view(op)))
    })
}

/// The error is what is wrong with `model` and stays so.
fn repair<'a>(model: &'a Model<'a>, options: &Options) -> Result<Rewritten<'a>, Report> {
    if options.is_sound {
        return lower::repair_sound(model, options);
    }
    let mut report = check::outline(model, &options.lenient_check());
    if report.is_sound() {
        return lower::repair(model, options, report);
    }
    // Allowing a rule hides its findings, but gives the model no meaning.
    if report.passed() {
        report = check::check(model, &Criteria { allow: Vec::new(), ..options.lenient_check() });
    }
    for finding in report.errors_mut().filter(|finding| !finding.code.starts_with('U')) {
        finding.refusals.push(Refusal::Invalid);
    }
    Err(report)
}

fn reject(model: &Model<'_>, options: &Options, mut report: Report) -> Rejected {
    if !options.is_sound {
        fixes::mark(model, options, &mut report);
    }
    if options.check.strict {
        report.forbid_warnings();
    }
    Rejected::new(report)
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
