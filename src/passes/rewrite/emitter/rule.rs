//! What a rewrite rule is.

use std::ops::Deref;

use super::Emitter;
use crate::diag::Refusal;
use crate::ir::{DType, Dims, Op, OpKind, ValueId};

/// One way to replace an operator. Each lives in a file of its own under `rules/`.
pub(in crate::passes::rewrite) struct Rule {
    /// Stable: reports name it.
    pub name: &'static str,
    /// What the rule does, in one line for reports and the manual.
    pub summary: &'static str,
    pub when: When,
    /// The operators it is offered; all of them if empty.
    pub kinds: &'static [OpKind],
    pub apply: Apply,
    /// Graphs in the text form. Tests hold the rule to its promises on each.
    #[cfg_attr(not(test), expect(dead_code))]
    pub examples: &'static [&'static str],
}

/// When a rule is in use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::passes::rewrite) enum When {
    Always,
    /// Unless the target is TOSA itself.
    ForNpu,
    /// If emulation was asked for, and else only on an operator that the back end would get wrong.
    Emulating,
    /// The same, but only for a back end with faults: the rule spares it something that the NPU has.
    Sparing,
}

impl When {
    pub(in crate::passes::rewrite) fn needs_emulation(self) -> bool {
        matches!(self, Self::Emulating | Self::Sparing)
    }
}

/// The body of a rule, and what it is offered.
#[derive(Clone, Copy)]
pub(in crate::passes::rewrite) enum Apply {
    /// Integer operators that are not native.
    Foreign(fn(&Call, &Emitter<'_>) -> Lowered),
    /// Every operator with one result.
    Any(fn(&Call, &Emitter<'_>) -> Lowered),
    /// Operators that call other graphs. The rule gives one value for each result.
    Control(fn(&Call, &Emitter<'_>) -> Result<Vec<ValueId>, Decline>),
}

/// The value that replaces an operator's result. It has the result's shape and holds the same
/// integers, in whichever of int8, int16 and int32 came out cheapest.
pub(in crate::passes::rewrite) type Lowered = Result<ValueId, Decline>;

/// Why a rule gave no replacement. Whatever it emitted first is swept away later.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::passes::rewrite) enum Decline {
    /// Not this rule's case: the next one is tried.
    Pass,
    /// No exact replacement exists.
    Because(Refusal),
}

impl Decline {
    /// `why` completes "not repaired: ".
    pub(in crate::passes::rewrite) fn because(why: impl Into<String>) -> Self {
        Self::Because(Refusal::inexact(why))
    }
}

/// An operator whose operands are values of the graph being built. It dereferences to the operator.
#[derive(Clone, Debug)]
pub(in crate::passes::rewrite) struct Call {
    pub op: Op<'static>,
    /// The type of the first operand. This and `dtype` say bool even where it is stored as int8.
    pub from: DType,
    /// The type and shape of the first result.
    pub dtype: DType,
    pub dims: Dims,
}

impl Call {
    /// The first `N` operands.
    pub(in crate::passes::rewrite) fn operands<const N: usize>(&self) -> [ValueId; N] {
        std::array::from_fn(|index| self.inputs[index])
    }

    pub(in crate::passes::rewrite) fn axis(&self) -> usize {
        self.attr.axis().unwrap_or(0) as usize
    }
}

impl Deref for Call {
    type Target = Op<'static>;

    fn deref(&self) -> &Op<'static> {
        &self.op
    }
}
