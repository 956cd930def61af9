//! Says which findings a rewrite would fix, by trying it.

use super::{Options, attempt};
use crate::check::{self, Target};
use crate::diag::{Fix, Report};
use crate::ir::{DType, Model, Value};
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
    let mut pinned;
    let mut model = model;
    let is_dynamic = model.blocks().any(|(_, block)| block.values.iter().any(Value::is_dynamic));
    if is_dynamic {
        pinned = model.clone();
        if pinned.pin_shapes(&Shapes::default().batch(1)).is_err() {
            return;
        }
        model = &pinned;
    }
    let original = check::check(model, &given.check);
    let remaining = |emulate: bool, integer_io: bool| {
        let options = Options { emulate, integer_io, ..given.clone() };
        attempt(model, &options, original.clone()).map(|it| it.report).map_err(|it| it.report)
    };
    let has = |report: &Report, code| report.findings.iter().any(|it| it.code == code);
    let mut credit = |fix, left: &Report| {
        let is_gone = |code| has(&original, code) && !has(left, code);
        for finding in report.findings.iter_mut().filter(|it| is_gone(it.code)) {
            finding.fix.get_or_insert(fix);
        }
    };
    if try_given && let Ok(left) = remaining(false, false) {
        credit(Fix::Rewrite, &left);
        if left.findings.is_empty() {
            return;
        }
    }
    let has_float_port = model.main().is_some_and(|block| {
        block.inputs.iter().chain(&block.outputs).any(|&port| block[port].dtype == DType::F32)
    });
    if given.check.target == Target::Tosa {
        return;
    }
    if has_float_port && !given.integer_io {
        match remaining(given.emulate, true) {
            Ok(left) => credit(Fix::IntegerIo, &left),
            Err(uncut) if !given.emulate => {
                if let Ok(left) = remaining(true, true) {
                    credit(Fix::IntegerIo, &uncut);
                    credit(Fix::Emulate, &left);
                }
            }
            Err(_) => {}
        }
    } else if !given.emulate
        && let Ok(left) = remaining(true, given.integer_io)
    {
        credit(Fix::Emulate, &left);
    }
}
