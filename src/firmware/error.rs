use std::io;
use std::path::PathBuf;

/// Why a model did not become firmware sources.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An option, of ours or of Vela's, has a value that cannot be used.
    #[error("{0}")]
    Usage(String),
    /// Vela is missing, does not start, or is too old to read TOSA 1.0.
    #[error("{0}")]
    VelaUnusable(String),
    /// Vela ran, and failed, crashed or wrote something that does not fit the model.
    #[error("{message}")]
    #[non_exhaustive]
    VelaFailed {
        /// The cause, without Vela's traceback.
        message: String,
        /// All that Vela printed.
        log: String,
    },
    /// The model needs more memory than the options allow.
    #[error("{0}")]
    OverBudget(String),
    /// The model has a port that firmware cannot be given.
    #[error("{0}")]
    Unfit(String),
    /// The model cannot be serialized for Vela, or a file cannot be written.
    #[error(transparent)]
    File(#[from] crate::Error),
}

impl Error {
    pub(super) fn writing(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |source| Self::File(crate::Error::Write { path: path.into(), source })
    }
}
