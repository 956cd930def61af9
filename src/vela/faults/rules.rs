//! The registry of Vela's faults, as rules of `check`.

use std::sync::LazyLock;

use super::{ALL, Fault, find};
use crate::check::{Check, Rule, Severity};

/// They have no check of their own: the detectors run all at once.
static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    let rule = |fault: &&Fault| Rule {
        code: fault.code,
        name: fault.name,
        severity: Severity::Error,
        summary: fault.summary,
        explanation: fault.explanation,
        example: fault.example,
        remedy: fault.remedy,
        check: Check::All(&[]),
    };
    ALL.iter().map(rule).collect()
});

impl Rule {
    /// Every rule, in the order of their codes.
    pub fn all() -> impl Iterator<Item = &'static Self> {
        let mut rules: Vec<_> = Self::staged().chain(&*RULES).collect();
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
        let fault = find(self.code)?;
        Some(format!("Cause in Vela: {}. {}", fault.cause, fault.scope).trim_end().to_owned())
    }
}
