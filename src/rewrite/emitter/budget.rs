//! Bounds on how far a repair may expand.

use std::cell::Cell;

use super::Emitter;
use crate::rewrite::rule::Decline;

/// How far the repair of one operator may expand.
///
/// All the repairs of a model together may take 50 times the operators and 16 times the bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Budget {
    /// Operators emitted, counting those that later prove unnecessary.
    pub operators: u64,
    /// Bytes of new constants, and of any intermediate tensor that outgrows the operands.
    pub bytes: u64,
}

impl Default for Budget {
    fn default() -> Self {
        Self { operators: 20_000, bytes: 64 << 20 }
    }
}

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

    /// What a user has to do about needing this much, if it is more than `limit`.
    fn beyond(self, limit: Self, who: &str) -> Option<String> {
        let (needed, limit, unit, flag) = match self {
            Self { operators, .. } if operators > limit.operators => {
                (operators, limit.operators, "operators", "--max-ops")
            }
            Self { bytes, .. } if bytes > limit.bytes => {
                (bytes, limit.bytes, "bytes", "--max-bytes")
            }
            _ => return None,
        };
        Some(format!("{who} at least {needed} {unit}, and the budget is {limit}; {flag} raises it"))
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
        spent.operators <= self.limit.operators && spent.bytes <= self.limit.bytes
    }

    pub(super) fn excess(&self) -> Option<String> {
        self.spent.get().beyond(self.limit, "the repair needs")
    }

    /// Closes the account of one repair. An error means that the whole model is over budget.
    pub(super) fn settle(&self) -> Result<(), String> {
        self.settled.set(self.settled.get().plus(self.spent.take()));
        self.settled.get().beyond(self.model_limit, "the model's repairs need").map_or(Ok(()), Err)
    }
}

impl Emitter<'_> {
    /// Declines at once if the repair has no room for this much more. A rule calls it before any
    /// loop or allocation that grows with a shape.
    pub(in crate::rewrite) fn reserve(&self, operators: u64, bytes: u64) -> Result<(), Decline> {
        let needed = self.meter.spent.get().plus(Size { operators, bytes });
        needed
            .beyond(self.meter.limit, "the repair needs")
            .map_or(Ok(()), |it| Err(Decline::Because(it)))
    }

    /// Runs `trial` with no rule but `only`, for its answer alone. What it emits is dead.
    pub(in crate::rewrite) fn rehearse<T>(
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

    pub(in crate::rewrite) fn is_rehearsing(&self) -> bool {
        self.sole_rule.get().is_some()
    }

    /// Counts work that emits nothing, such as a turn of an empty loop.
    pub(in crate::rewrite) fn charge(&self, operators: u64, bytes: u64) -> Result<(), Decline> {
        self.meter.spend(Size { operators, bytes });
        self.reserve(0, 0)
    }
}
