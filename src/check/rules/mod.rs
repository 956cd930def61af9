//! The rules, one to a file, in three stages. The registry of Vela's faults follows the last.

use super::Rule;

/// Declares a folder's rule files and lists their rules. Each `;` ends a tier.
macro_rules! rules {
    ($($($rule:ident),+;)*) => {
        $($(mod $rule;)+)*

        pub(super) const TIERS: &[&[$crate::check::Rule]] = &[$(&[$($rule::RULE),+]),*];
    };
}

pub(super) mod faults;
mod structure;
mod tosa;
mod u55;

pub(super) use structure::DYNAMIC_SHAPE;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Structure,
    Tosa,
    U55,
}

impl Stage {
    pub(super) const ALL: [Self; 3] = [Self::Structure, Self::Tosa, Self::U55];

    pub(super) fn tiers(self) -> &'static [&'static [Rule]] {
        match self {
            Self::Structure => structure::TIERS,
            Self::Tosa => tosa::TIERS,
            Self::U55 => u55::TIERS,
        }
    }
}
