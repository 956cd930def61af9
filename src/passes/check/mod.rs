//! Finds what is wrong with a model: in its structure, against TOSA 1.0, and for the Ethos-U.
//!
//! Each [`Rule`] is one file under `rules/`. The rules run in tiers, and an operator with an error
//! is hidden from the later tiers. So a rule can rely on the ones before it, one cause gives one
//! finding, and a fault in one operator never hides a fault in another.

mod backend;
mod checked;
mod context;
mod engine;
mod findings;
mod problem;
mod rule;
mod rules;
#[cfg(test)]
mod tests;

pub(crate) use checked::Checked;
pub(crate) use context::Context;
pub(crate) use problem::{Problem, Verdict};
pub(crate) use rule::Check;
pub use rule::Rule;

pub(crate) use crate::diag::Severity;
use crate::diag::{self, Report};
use crate::ir::Model;
use crate::spec::Shapes;
pub use crate::target::Target;
use crate::target::backend::AnyBackend;
use engine::Extent;

/// The code of the rule that a model breaks until its shapes are [pinned](Model::pin_shapes).
pub const DYNAMIC_SHAPE: &str = rules::DYNAMIC_SHAPE;

/// How to check. The default is the U55, with warnings left as warnings.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// What the model has to be legal for.
    pub target: Target,
    /// Whether warnings count as errors.
    pub strict: bool,
    /// The rules whose findings are left out. [`Rule::find`] looks one up.
    pub allow: Vec<&'static Rule>,
    /// What compiles for the target's NPU, if that is not Vela.
    pub(crate) backend: Option<AnyBackend>,
}

impl Options {
    /// The default options for `target`.
    pub fn new(target: Target) -> Self {
        Self { target, ..Self::default() }
    }

    /// `None` if the target is TOSA itself.
    pub(crate) fn backend(&self) -> Option<AnyBackend> {
        self.target.npu().map(|npu| self.backend.clone().unwrap_or_else(|| npu.into()))
    }
}

/// Runs every rule. It takes any model, however broken.
/// The public [`crate::check()`] adds which rewrite would fix each finding.
pub(crate) fn check(model: &Model<'_>, options: &Options) -> Report {
    let breaches = engine::run(model, options, Extent::Whole);
    // A dynamic batch would hide every operator, so the rest is checked as if it were 1.
    if breaches.iter().any(is_dynamic_shape)
        && let Some(pinned) = with_batch_of_one(model)
    {
        let rest = engine::run(&pinned, options, Extent::Whole);
        if !rest.iter().any(is_dynamic_shape) {
            let dynamic = breaches.into_iter().filter(is_dynamic_shape).collect();
            return findings::report([(model, dynamic), (&pinned, rest)], options);
        }
    }
    findings::report([(model, breaches)], options)
}

/// The same for a model that passes or is not sound. Of any other the report has only one error,
/// and the doubts about intent, which is all that a successful rewrite needs.
pub(crate) fn outline(model: &Model<'_>, options: &Options) -> Report {
    let mut breaches = engine::run(model, options, Extent::Outline);
    if breaches.iter().any(|breach| breach.unsound || is_dynamic_shape(breach)) {
        return check(model, options);
    }
    if let Some(first) = breaches.iter().position(|breach| breach.fails(options)) {
        let mut indices = 0..;
        breaches.retain(|it| indices.next() == Some(first) || diag::is_about_intent(it.rule.code));
    }
    findings::report([(model, breaches)], options)
}

fn is_dynamic_shape(breach: &engine::Breach) -> bool {
    breach.rule.code == DYNAMIC_SHAPE
}

/// Operators keep their places, so that findings about the copy apply to the original.
fn with_batch_of_one<'a>(model: &Model<'a>) -> Option<Model<'a>> {
    let mut pinned = model.clone();
    pinned.pin_shapes(&Shapes::default().batch(1)).ok().map(|()| pinned)
}
