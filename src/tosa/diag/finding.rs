//! One cause of trouble, with every place where it shows.

use std::fmt;
use std::ops::Range;

use serde::Serialize;

use super::{Origin, Place, Refusal, printable};
use crate::ir::Site;

/// Whether a finding fails the check.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Severity {
    /// Doubtful, and an error only in strict mode.
    Warning,
    /// The model is illegal for the target.
    Error,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Warning => "warning",
            Self::Error => "error",
        })
    }
}

/// The least rewrite that removes a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Fix {
    /// A plain rewrite.
    Rewrite,
    /// A rewrite with emulation.
    Emulate,
    /// A rewrite that cuts the float steps off the model's ports.
    IntegerIo,
}

impl fmt::Display for Fix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Rewrite => "fixable by a rewrite",
            Self::Emulate => "fixable by emulation",
            Self::IntegerIo => "fixable by making the ports integers",
        })
    }
}

/// One place where a finding shows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Occurrence {
    /// The block it is in, unless that is the model's entry block.
    pub block: Option<String>,
    /// The operator's kind, such as `CONV2D`, if an operator is at fault or produces the tensor.
    pub operator: Option<String>,
    /// The operator's position in its block, counted from 0.
    pub index: Option<usize>,
    /// The operator's first result, or the tensor at fault if no operator is.
    pub tensor: Option<String>,
    /// The value found here, against the limit. May be empty.
    pub label: String,
    #[serde(skip)]
    pub(crate) site: Option<Site>,
}

/// `CAST %mask in then_branch`, or as much of it as applies.
impl fmt::Display for Occurrence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            self.operator.clone(),
            self.tensor.as_ref().map(|name| format!("%{}", printable(name, 80))),
            self.block.as_ref().map(|name| format!("in {}", printable(name, 80))),
        ];
        f.write_str(&parts.into_iter().flatten().collect::<Vec<_>>().join(" "))
    }
}

/// One rule broken in one way, in one place or many.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The rule's stable code, such as `T001`.
    pub code: &'static str,
    /// The rule's name.
    pub rule: &'static str,
    /// The severity, after strict mode has been applied.
    pub severity: Severity,
    /// What is wrong, in one line.
    pub message: String,
    /// Every place where it shows. Never empty.
    pub occurrences: Vec<Occurrence>,
    /// The first occurrence in the text form. Empty if the finding is about the whole model.
    pub line: String,
    /// The bytes of `line` that are at fault.
    pub span: Range<usize>,
    /// Where the first occurrence came from.
    pub origin: Option<Origin>,
    /// Background and evidence.
    pub notes: Vec<String>,
    /// What to change in the model.
    pub help: String,
    /// Set if a rewrite removes the finding.
    pub fix: Option<Fix>,
    /// Why none does, if one was tried. Up to three reasons stand for all the occurrences.
    pub refusals: Vec<Refusal>,
}

/// Whether findings with this code doubt that the model says what its author meant. No exact
/// rewrite changes that.
pub(crate) fn is_about_intent(code: &str) -> bool {
    code.starts_with("U2")
}

impl Finding {
    /// The operators at fault.
    pub(crate) fn sites(&self) -> impl Iterator<Item = Site> {
        self.occurrences.iter().filter_map(|occurrence| occurrence.site)
    }

    pub(crate) fn is_about_intent(&self) -> bool {
        is_about_intent(self.code)
    }

    pub(crate) fn places(&self) -> impl Iterator<Item = Place> {
        self.occurrences.iter().map(|occurrence| (self.code, occurrence.site))
    }

    /// One line: severity, code, message and first place.
    pub fn headline(&self) -> String {
        let mut line = format!("{}[{}]: {}", self.severity, self.code, self.message);
        let Some((first, others)) = self.occurrences.split_first() else { return line };
        let origin = self.origin.as_ref().map(ToString::to_string).unwrap_or_default();
        for (lead, text) in
            [(": ", &first.label), ("; at ", &first.to_string()), (" from ", &origin)]
        {
            if !text.is_empty() {
                line.extend([lead, text]);
            }
        }
        if !others.is_empty() {
            line += &format!(" and {} more", others.len());
        }
        line
    }
}

/// The [headline](Finding::headline), and the way out.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.fix {
            Some(fix) => write!(f, "{}; {fix}", self.headline()),
            None => write!(f, "{}; help: {}", self.headline(), self.help),
        }
    }
}
