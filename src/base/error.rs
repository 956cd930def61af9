//! Why a model could not be read or written.

use std::io;
use std::path::PathBuf;

/// A model could not be read or written. What is wrong *inside* a model is a
/// [`Finding`](crate::diag::Finding) instead.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operating system refused to read a file.
    #[error("cannot read {path:?}: {source}")]
    #[non_exhaustive]
    Read {
        /// The file.
        path: PathBuf,
        /// The system's reason.
        source: io::Error,
    },
    /// The operating system refused to write a file. Any earlier file is untouched.
    #[error("cannot write {path:?}: {source}")]
    #[non_exhaustive]
    Write {
        /// The file.
        path: PathBuf,
        /// The system's reason.
        source: io::Error,
    },
    /// The bytes are not a TOSA 1.x model.
    #[error("{what}; {remedy}")]
    #[non_exhaustive]
    NotTosa {
        /// What they are instead.
        what: String,
        /// What to do about it.
        remedy: &'static str,
    },
    /// The shapes, signature or outputs that were chosen do not fit the model, or a choice is needed.
    #[error("{0}")]
    Choice(String),

    /// The text form has a mistake.
    #[error("line {line}, column {column}: {message}")]
    #[non_exhaustive]
    Syntax {
        /// The line, counted from 1.
        line: usize,
        /// The character in that line, counted from 1.
        column: usize,
        /// What was expected there.
        message: String,
    },
    /// The model is past a stated limit.
    #[error("{0}")]
    TooLarge(String),
    /// The model holds something from a newer schema, which writing would lose.
    #[error("refusing to write a model that would lose {0}; use a newer tosa-u55")]
    Lossy(String),
}
