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

impl Rule {
    /// Every rule, in the order of their codes.
    pub fn all() -> impl Iterator<Item = &'static Self> {
        let staged = Stage::ALL.iter().flat_map(|stage| stage.tiers()).copied().flatten();
        let mut rules: Vec<_> = staged.chain(&*faults::RULES).collect();
        rules.sort_by_key(|rule| rule.code);
        rules.into_iter()
    }

    /// The rule with this code or name, in any letter case.
    pub fn find(code_or_name: &str) -> Option<&'static Self> {
        let matches = |text: &str| text.eq_ignore_ascii_case(code_or_name);
        Self::all().find(|rule| matches(rule.code) || matches(rule.name))
    }

    /// For a fault of Vela's, a paragraph on where in its source it arises, and who has it.
    pub fn cause(&self) -> Option<String> {
        let fault = crate::faults::find(self.code)?;
        Some(format!("Cause in Vela: {}. {}", fault.cause, fault.scope).trim_end().to_owned())
    }
}
