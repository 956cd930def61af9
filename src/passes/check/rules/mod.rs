//! The rules, one to a file, in three stages. What a back end has to say follows the last.

use super::Rule;

/// Declares a folder's rule files and lists their rules. Each `;` ends a tier.
macro_rules! rules {
    ($($($rule:ident),+;)*) => {
        $($(mod $rule;)+)*

        pub(super) const TIERS: &[&[$crate::check::Rule]] = &[$(&[$($rule::RULE),+]),*];
    };
}

mod structure;
mod tosa;
mod u55;

pub(super) use structure::DYNAMIC_SHAPE;
pub(super) use u55::{DOUBTABLE, UNSUPPORTED_OPERATOR, holds_for_native};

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

impl Rule {
    /// The rules that are files here. [`Rule::all`] adds the faults of Vela's.
    pub(crate) fn staged() -> impl Iterator<Item = &'static Self> {
        Stage::ALL.iter().flat_map(|stage| stage.tiers()).copied().flatten()
    }
}
