//! Bounds on how far a repair may expand.

use std::cell::Cell;

use super::Emitter;
use super::rule::Decline;
use crate::diag::{Refusal, Resource};
use crate::rewrite::Budget;

/// An amount of expansion.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Size {
    pub operators: u64,
    pub bytes: u64,
}

impl Size {
    fn plus(self, other: Self) -> Self {
        Self {
            operators: self.operators.saturating_add(other.operators),
            bytes: self.bytes.saturating_add(other.bytes),
        }
    }

    pub(super) fn within(self, limit: Self) -> bool {
        self.operators <= limit.operators && self.bytes <= limit.bytes
    }

    fn beyond(self, limit: Self, whole_model: bool) -> Option<Refusal> {
        let amounts = [
            (Resource::Operators, self.operators, limit.operators),
            (Resource::Bytes, self.bytes, limit.bytes),
        ];
        let (resource, needed, limit) =
            amounts.into_iter().find(|(_, needed, limit)| needed > limit)?;
        Some(Refusal::OverBudget { resource, needed, limit, whole_model })
    }
}

pub(super) struct Meter {
    limit: Size,
    model_limit: Size,
    /// By the repair under way.
    spent: Cell<Size>,
    /// By the repairs before it.
    settled: Cell<Size>,
}

impl Meter {
    pub(super) fn new(Budget { operators, bytes }: Budget) -> Self {
        Self {
            limit: Size { operators, bytes },
            model_limit: Size {
                operators: operators.saturating_mul(50),
                bytes: bytes.saturating_mul(16),
            },
            spent: Cell::default(),
            settled: Cell::default(),
        }
    }

    /// Whether the repair is still within the budget.
    pub(super) fn spend(&self, size: Size) -> bool {
        let spent = self.spent.get().plus(size);
        self.spent.set(spent);
        spent.within(self.limit)
    }

    pub(super) fn spent(&self) -> Size {
        self.spent.get()
    }

    pub(super) fn excess(&self) -> Option<Refusal> {
        self.spent.get().beyond(self.limit, false)
    }

    /// Closes the account of one repair. Gives a refusal if the whole model is over budget.
    pub(super) fn settle(&self) -> Option<Refusal> {
        self.settled.set(self.settled.get().plus(self.spent.take()));
        self.settled.get().beyond(self.model_limit, true)
    }
}

impl Emitter<'_> {
    /// Declines at once if the repair has no room for this much more. A rule calls it before any
    /// loop or allocation that grows with a shape.
    pub(in crate::passes::rewrite) fn reserve(
        &self,
        operators: u64,
        bytes: u64,
    ) -> Result<(), Decline> {
        let needed = self.meter.spent.get().plus(Size { operators, bytes });
        needed.beyond(self.meter.limit, false).map(Decline::Because).map_or(Ok(()), Err)
    }

    /// Runs `trial` with no rule but `only`, for its answer alone. What it emits is dead.
    pub(in crate::passes::rewrite) fn rehearse<T>(
        &self,
        only: &'static str,
        trial: impl FnOnce() -> T,
    ) -> T {
        let (before, refusal) = (self.meter.spent.get(), self.refusal.take());
        let outer = self.sole_rule.replace(Some(only));
        let answer = trial();
        self.sole_rule.set(outer);
        // The operators stay on the bill, or nested trials could take exponential time for free.
        self.meter.spent.set(Size { bytes: before.bytes, ..self.meter.spent.get() });
        self.refusal.replace(refusal);
        answer
    }

    pub(in crate::passes::rewrite) fn is_rehearsing(&self) -> bool {
        self.sole_rule.get().is_some()
    }

    /// Counts work that emits nothing, such as a turn of an empty loop.
    pub(in crate::passes::rewrite) fn charge(
        &self,
        operators: u64,
        bytes: u64,
    ) -> Result<(), Decline> {
        self.meter.spend(Size { operators, bytes });
        self.reserve(0, 0)
    }
}
