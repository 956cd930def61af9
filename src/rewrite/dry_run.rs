//! Says which findings a rewrite would fix, by trying it.

use std::borrow::Cow;

use super::lower::REFUSAL;
use super::{Options, attempt};
use crate::check::{self, Target};
use crate::diag::{Fix, Report};
use crate::ir::{DType, HashMap, HashSet, Model, Value};
use crate::spec::Shapes;

/// Checks `model`, and marks each finding that a [rewrite](fn@super::rewrite) is known to fix.
///
/// A finding gets a [`Fix`] only if a real rewrite with those flags succeeded without it. For a
/// dynamic batch, that rewrite had a batch of 1.
pub fn check(model: &Model<'_>, options: &check::Options) -> Report {
    let mut report = check::check(model, options);
    if !report.findings.is_empty() {
        let options = Options { check: options.clone(), ..Options::default() };
        mark(model, &options, &mut report, true);
    }
    report
}

/// The same for the findings of a rewrite with `options` that failed.
pub(super) fn mark_fixes(model: &Model<'_>, options: &Options, report: &mut Report) {
    mark(model, &Options { optimize: false, ..options.clone() }, report, false);
}

fn mark(model: &Model<'_>, given: &Options, report: &mut Report, try_given: bool) {
    let Some(model) = pinned(model) else { return };
    // What `check` hands over is that very report, unless shapes were pinned.
    let is_same = try_given && matches!(model, Cow::Borrowed(_));
    let original = if is_same { report.clone() } else { check::check(&model, &given.check) };
    let remaining = |emulate: bool, integer_io: bool| {
        let options = Options { emulate, integer_io, ..given.clone() };
        attempt(&model, &options, original.clone()).map(|it| it.report).map_err(|it| it.report)
    };
    if try_given && let Ok(left) = remaining(false, false) {
        credit(report, Fix::Rewrite, &original, &left);
        if left.findings.is_empty() {
            return;
        }
    }
    if given.check.target == Target::Tosa {
        return;
    }
    let may_cut = !given.integer_io
        && model.main().is_some_and(|block| {
            block.inputs.iter().chain(&block.outputs).any(|&port| block[port].dtype == DType::F32)
        });
    let cut = may_cut.then(|| remaining(given.emulate, true));
    if let Some(Ok(left)) = &cut {
        return credit(report, Fix::IntegerIo, &original, left);
    }
    if given.emulate {
        return;
    }
    match remaining(true, given.integer_io || may_cut) {
        Ok(left) => {
            if let Some(Err(after_cut)) = &cut {
                credit(report, Fix::IntegerIo, &original, after_cut);
            }
            credit(report, Fix::Emulate, &original, &left);
        }
        Err(left) => pass_on_refusals(report, &left),
    }
}

fn pinned<'a>(model: &'a Model<'a>) -> Option<Cow<'a, Model<'a>>> {
    let mut model = Cow::Borrowed(model);
    if model.blocks().any(|(_, block)| block.values.iter().any(Value::is_dynamic)) {
        model.to_mut().pin_shapes(&Shapes::default().batch(1)).ok()?;
    }
    Some(model)
}

/// Marks the findings whose code is in `original` and not `left` after the fix.
fn credit(report: &mut Report, fix: Fix, original: &Report, left: &Report) {
    let codes = |report: &Report| report.findings.iter().map(|it| it.code).collect::<HashSet<_>>();
    let gone = &codes(original) - &codes(left);
    for finding in report.findings.iter_mut().filter(|it| gone.contains(it.code)) {
        finding.fix.get_or_insert(fix);
    }
}

/// What emulation `left` says why it was refused, and no longer recommends emulation.
fn pass_on_refusals(report: &mut Report, left: &Report) {
    let left: HashMap<_, _> =
        left.findings.iter().map(|it| ((it.code, it.message.clone()), it)).collect();
    for finding in &mut report.findings {
        if let Some(same) = left.get(&(finding.code, finding.message.clone())) {
            finding.notes.extend(same.notes.iter().filter(|it| it.starts_with(REFUSAL)).cloned());
            finding.help.clone_from(&same.help);
        }
    }
}
