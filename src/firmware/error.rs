//! The ways in which a build can fail.

use std::io;
use std::path::PathBuf;

use super::rescue::Failure;
use crate::diag::printable;
use crate::ir::{Model, Site};
use crate::rewrite::Rejected;
use crate::verify::Outcome;

/// Why a model did not become firmware sources.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An option, of ours or of Vela's, has a value that cannot be used.
    #[error("{0}")]
    Usage(String),
    /// The model is not legal for the NPU, and the options allow no repair.
    #[error(transparent)]
    Rejected(#[from] Rejected),
    /// Vela is missing, does not start, or is too old to read TOSA 1.0.
    #[error("{0}")]
    VelaUnusable(String),
    /// Vela failed, crashed, passed a limit or wrote something that does not fit the model, and no
    /// other spelling of the model helped.
    #[error("{message}")]
    #[non_exhaustive]
    VelaFailed {
        /// The cause, without Vela's traceback.
        message: String,
        /// All that Vela printed.
        log: String,
        /// The operator that makes it fail, if that was found.
        culprit: Option<Suspect>,
    },
    /// The firmware does not compute what the model does, and no other spelling helped.
    #[error("the firmware would be wrong: {0}")]
    Miscompiled(Box<Outcome>),
    /// The firmware could not be compared with the model.
    #[error("{0}")]
    Unverified(Box<Outcome>),
    /// The firmware needs more memory or cycles than the options allow.
    #[error("{message}")]
    #[non_exhaustive]
    OverBudget {
        /// By how much, and what takes the memory.
        message: String,
        /// Whether the graph was left as it is, because the options do not ask to optimize it.
        optimizing_may_help: bool,
    },
    /// The model has something that firmware cannot be given.
    #[error("{0}")]
    Unfit(String),
    /// The model cannot be serialized for Vela, or a file cannot be written.
    #[error(transparent)]
    File(#[from] crate::error::Error),
}

/// An operator of the user's model. The error's message names it.
#[derive(Clone, Copy, Debug)]
pub struct Suspect(Site);

impl Error {
    pub(super) fn writing(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |source| Self::File(crate::error::Error::Write { path: path.into(), source })
    }

    pub(super) fn vela_failed(message: String, log: String) -> Self {
        Self::VelaFailed { message, log, culprit: None }
    }

    /// `None` unless another spelling of the model may help.
    pub(super) fn as_failure(&self) -> Option<Failure> {
        match self {
            Self::VelaFailed { .. } => Some(Failure::Crash),
            Self::Miscompiled(_) => Some(Failure::Wrong { site: self.culprit() }),
            _ => None,
        }
    }

    /// The origin of the operator at fault.
    pub(super) fn culprit(&self) -> Option<Site> {
        match self {
            Self::VelaFailed { culprit, .. } => culprit.map(|Suspect(site)| site),
            Self::Miscompiled(outcome) => match &**outcome {
                Outcome::Mismatch(mismatch) => mismatch.site,
                _ => None,
            },
            _ => None,
        }
    }

    /// Adds `remark` to a failure of Vela's, or to a wrong stream, which then counts as one.
    pub(super) fn remarking(self, remark: &str) -> Self {
        let message = format!("{self}; {remark}");
        match self {
            Self::VelaFailed { log, culprit, .. } => Self::VelaFailed { message, log, culprit },
            Self::Miscompiled(_) => Self::vela_failed(message, String::new()),
            other => other,
        }
    }

    /// Lets a failure of Vela's name the operator of `model` whose origin is `site`.
    pub(super) fn blaming(mut self, model: &Model<'_>, site: Option<Site>) -> Self {
        let mut ops = model.blocks().flat_map(|(_, block)| block.op_ids().map(|op| block.view(op)));
        let op = ops.find(|op| site.is_some() && op.origin == site && !op.inputs.is_empty());
        if let (Self::VelaFailed { message, culprit, .. }, Some(op)) = (&mut self, op) {
            let name = op.output_values().next().map_or("", |result| &result.name);
            *message += &format!("; the cause is {} %{}", op.kind.spec_name(), printable(name, 80));
            *culprit = site.map(Suspect);
        }
        self
    }
}
