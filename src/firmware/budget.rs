//! Holds a build to its goal for SRAM, and to its other limits.

use std::sync::Arc;

use super::compiler::Compiler;
use super::link::Task;
use super::part::{Legal, Part};
use super::route::Candidate;
use super::{Activity, Compiled, Error, Options, account, fit};
use crate::diag::printable;
use crate::ir::Model;

/// How many tensors a refusal names.
const NAMED_TENSORS: usize = 6;

/// Shrinks each stream of `candidate` that takes it over `goal`, as far as that is possible.
pub(super) fn meet<'b>(
    compiler: Compiler<'_>,
    mut candidate: Candidate<'b>,
    goal: u64,
) -> Result<Candidate<'b>, Error> {
    let excess = account::sram(&candidate.linked).saturating_sub(goal);
    if excess == 0 {
        return Ok(candidate);
    }
    let around = account::sram_around_each_part(&candidate.linked);
    for task in candidate.tasks.values_mut().flatten() {
        let Task::Npu { part, .. } = task else { continue };
        let others = around
            .iter()
            .filter(|(each, _)| Arc::ptr_eq(each, part))
            .map(|&(_, bytes)| bytes)
            .max();
        let room = goal.saturating_sub(others.unwrap_or(0));
        if part.sram() > room
            && let Some(smaller) = shrink(compiler, part, room)
        {
            *part = Arc::new(smaller);
        }
    }
    candidate.relinked(compiler.board())
}

fn shrink(compiler: Compiler<'_>, part: &Part, room: u64) -> Option<Part> {
    let cost = |part: &Part| fit::Cost { sram: part.sram(), cycles: part.cycles() };
    let may_edit = compiler.may_optimize();
    let goal = fit::Goal {
        sram: room,
        may_tune: !compiler.vela.flags.is_tuned,
        may_edit,
        npu: compiler.npu,
    };
    let prepare = for_any_model(|model| {
        Some(Arc::unwrap_or_clone(compiler.legalize(model, may_edit).ok()?.model))
    });
    let build = |model: &Model<'_>, flags: &[String]| {
        compiler.options.progress.report(Activity::Fitting);
        let legal =
            Legal { model: compiler.legalize(model, false).ok()?.model, ..part.legal.clone() };
        let built = compiler.run(&part.source, legal, flags).ok()?;
        let cost = cost(&built);
        Some((built, cost))
    };
    let found = fit::search(&part.source, &part.legal.model, cost(part), &goal, &prepare, &build)?;
    let note = format!("to save SRAM: {}", found.how);
    Some(Part { notes: part.notes.iter().cloned().chain([note]).collect(), ..found.built })
}

/// Only says what the closure's lifetimes are.
fn for_any_model<F: for<'m> Fn(&'m Model<'m>) -> Option<Model<'m>>>(function: F) -> F {
    function
}

/// Fails if `compiled` is over a limit.
pub(super) fn enforce(compiled: &Compiled, options: &Options) -> Result<(), Error> {
    let needs = [
        ("bytes of SRAM", compiled.sram, options.max_sram),
        ("bytes of flash", compiled.flash(), options.max_flash),
        ("cycles", compiled.cycles, options.max_cycles),
    ];
    let excess = needs.map(|(unit, needed, limit)| {
        let limit = limit.filter(|&limit| needed > limit)?;
        Some(format!("{needed} {unit}, {} over the limit of {limit}", needed - limit))
    });
    let is_too_large = excess[0].is_some();
    let excess: Vec<_> = excess.into_iter().flatten().collect();
    if excess.is_empty() {
        return Ok(());
    }
    let mut message = format!("the model needs {}", excess.join(", and "));
    if is_too_large {
        let largest = compiled
            .parts
            .iter()
            .max_by_key(|part| part.sram())
            .filter(|part| part.sram() * 2 > compiled.sram);
        let alive = fit::alive_at_peak(largest.map_or(&compiled.source, |part| &part.source));
        let named = alive
            .iter()
            .take(NAMED_TENSORS)
            .map(|(name, bytes)| format!("%{} ({bytes} bytes)", printable(name, 80)));
        message += &format!(
            "; no build that was tried needs less. Alive at the peak: {}",
            named.collect::<Vec<_>>().join(", ")
        );
    }
    let may_optimize = options.auto || options.rewrite.optimize;
    Err(Error::OverBudget {
        message,
        optimizing_may_help: !may_optimize
            && (is_too_large || compiled.cycles > options.max_cycles.unwrap_or(u64::MAX)),
    })
}
