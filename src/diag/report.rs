//! Everything that one check of one model found.

use std::fmt;

use super::{Finding, Severity};

/// The findings for a model. It displays as one line a finding, which suits a build log.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct Report {
    /// Errors first, then warnings; within each, in the order of their codes.
    pub findings: Vec<Finding>,
    pub(crate) unsound: bool,
}

impl Report {
    /// Whether the model is legal: there may be warnings, but no errors.
    pub fn passed(&self) -> bool {
        self.errors().next().is_none()
    }

    /// The findings that fail the check.
    pub fn errors(&self) -> impl Iterator<Item = &Finding> {
        self.with_severity(Severity::Error)
    }

    /// The findings that do not fail the check.
    pub fn warnings(&self) -> impl Iterator<Item = &Finding> {
        self.with_severity(Severity::Warning)
    }

    /// Whether the model is valid TOSA, apart from its CASTs' types and data stored by offset.
    ///
    /// If so, every operator has the operands and attributes of its kind, and every *live*
    /// operator has legal types and shapes. Neither `strict` nor `allow` changes the answer.
    pub(crate) fn is_sound(&self) -> bool {
        !self.unsound
    }

    fn with_severity(&self, severity: Severity) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(move |finding| finding.severity == severity)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, finding) in self.findings.iter().enumerate() {
            let separator = if index == 0 { "" } else { "\n" };
            write!(f, "{separator}{finding}")?;
        }
        Ok(())
    }
}
