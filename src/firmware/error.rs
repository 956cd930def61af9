//! The ways in which a build can fail.

use std::io;
use std::path::PathBuf;

use crate::npu;
use crate::rewrite::Rejected;
use crate::vela::process;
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
    /// Vela is missing, does not start, or is too old.
    #[error("{0}")]
    VelaUnusable(String),
    /// Vela failed, crashed, passed a limit or wrote something that does not fit the model.
    #[error("{message}")]
    #[non_exhaustive]
    VelaFailed {
        /// The cause, without Vela's traceback.
        message: String,
        /// All that Vela printed.
        log: String,
    },
    /// The firmware does not compute what the model does.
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
    /// One of our own checks found a fault of ours.
    #[error("the firmware would be wrong, by a fault of ours: {0}")]
    Internal(String),
    /// The model cannot be serialized, or a file cannot be written.
    #[error(transparent)]
    File(#[from] crate::error::Error),
}

impl Error {
    pub(super) fn writing(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |source| Self::File(crate::error::Error::Write { path: path.into(), source })
    }

    pub(super) fn no_graph() -> Self {
        Self::Unfit("the model has no graph".into())
    }
}

impl From<npu::Error> for Error {
    fn from(error: npu::Error) -> Self {
        match error {
            npu::Error::Unfit(message) => Self::Unfit(message),
            npu::Error::Internal(message) => Self::Internal(message),
        }
    }
}

impl From<process::Error> for Error {
    fn from(error: process::Error) -> Self {
        match error {
            process::Error::Usage(message) => Self::Usage(message),
            process::Error::Unusable(message) => Self::VelaUnusable(message),
            process::Error::Failed(failure) => {
                Self::VelaFailed { message: failure.message, log: failure.log }
            }
            process::Error::File(error) => Self::File(error),
        }
    }
}
