//! Everything that one check of one model found.

use std::fmt;

use super::{Finding, Place, Severity};
use crate::ir::HashSet;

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

    pub(crate) fn errors_mut(&mut self) -> impl Iterator<Item = &mut Finding> {
        self.findings.iter_mut().filter(|finding| finding.severity == Severity::Error)
    }

    pub(crate) fn places(&self) -> HashSet<Place> {
        self.findings.iter().flat_map(Finding::places).collect()
    }

    /// This report of a rewritten model, with the doubts about intent that its `source` had.
    pub(crate) fn succeeding(mut self, source: Self) -> Self {
        self.findings.retain(|finding| !finding.is_about_intent());
        self.findings.extend(source.findings.into_iter().filter(Finding::is_about_intent));
        self
    }

    /// What strict mode does.
    pub(crate) fn forbid_warnings(&mut self) {
        for finding in self.findings.iter_mut().filter(|it| it.severity == Severity::Warning) {
            finding.severity = Severity::Error;
            finding.notes.push("this is a warning, which strict mode turns into an error".into());
        }
        self.findings.sort_by_key(|finding| finding.code);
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
