//! The descriptor that each rule's file exports.

use std::fmt;

use super::{Context, Problem, Verdict};
use crate::diag::Severity;
use crate::ir::{Model, OpKind, OpView, ValueId};
use crate::target::backend::Heading;

/// One thing that can be wrong with a model, with the text that explains it.
#[non_exhaustive]
pub struct Rule {
    /// The stable code: `S` for structure, `T` for TOSA or `U` for the Ethos-U, and three digits.
    pub code: &'static str,
    /// The stable name, such as `illegal-cast`.
    pub name: &'static str,
    /// The severity that its findings usually have.
    pub severity: Severity,
    /// What it finds, in one line.
    pub summary: &'static str,
    /// Why that matters, and the evidence.
    pub explanation: &'static str,
    /// A model in the text form that breaks the rule. Empty if the text form cannot do that.
    pub example: &'static str,
    /// What to do. It is also the help line of a finding that has no better one.
    pub remedy: &'static str,
    pub(crate) check: Check,
}

/// What a rule looks at.
#[derive(Clone, Copy)]
pub(crate) enum Check {
    /// Each operator of these kinds that passed the earlier tiers.
    Op(&'static [OpKind], fn(OpView<'_>, &Context<'_>) -> Verdict),
    /// Each operator that passed the earlier tiers.
    EveryOp(fn(OpView<'_>, &Context<'_>) -> Verdict),
    /// Each tensor and shape, even a broken or unused one.
    EveryValue(fn(ValueId, &Context<'_>) -> Verdict),
    /// Each block, even a broken one: reach its operators through [`Context::ops`].
    Block(fn(&Context<'_>, &mut Vec<Problem>)),
    /// The model, even a broken one.
    Model(fn(&Model<'_>, &mut Vec<Problem>)),
    /// Several of these.
    All(&'static [Check]),
}

impl Rule {
    pub(super) fn heading(&self) -> Heading {
        Heading { code: self.code, name: self.name, remedy: self.remedy }
    }
}

impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        self.code == other.code
    }
}

impl Eq for Rule {}

impl fmt::Debug for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.code, self.name)
    }
}
