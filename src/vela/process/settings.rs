//! How to run Vela, and the ways in which a run can fail.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use crate::target::Accelerator;

/// Which Vela to run, and how.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Settings {
    /// `ethos-u55-128` by default.
    pub accelerator: Accelerator,
    /// By default it is the one that the environment variable `TOSA_U55_VELA` names, or else the
    /// one beside this program, or else the one on `PATH`.
    pub program: Option<PathBuf>,
    /// More flags for Vela, one word each.
    pub flags: Vec<OsString>,
    /// When to stop a run.
    pub limits: VelaLimits,
    /// Whether a run hands back all its files, even one that fails.
    pub(crate) keeps_files: bool,
}

/// What one run of Vela may take before it is stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct VelaLimits {
    /// Ten minutes by default.
    pub time: Duration,
    /// In bytes; 4 GiB by default. Only Linux enforces it.
    pub memory: u64,
}

impl Default for VelaLimits {
    fn default() -> Self {
        Self { time: Duration::from_secs(600), memory: 4 << 30 }
    }
}

/// Why Vela gave no stream.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A flag for Vela, or its configuration file, cannot be used.
    #[error("{0}")]
    Usage(String),
    /// Vela is missing, does not start, or is older than 5.1.
    #[error("{0}")]
    Unusable(String),
    /// Vela failed on the model.
    #[error("{}", .0.message)]
    Failed(Box<Failure>),
    /// A temporary file cannot be written, or the model cannot be serialized.
    #[error(transparent)]
    File(#[from] crate::error::Error),
}

/// A run in which Vela crashed, passed a limit, or wrote nothing that can be used.
#[derive(Debug)]
#[non_exhaustive]
pub struct Failure {
    /// The cause, without Vela's traceback.
    pub message: String,
    /// All that Vela printed.
    pub log: String,
    /// Whether it ran out of time or memory.
    pub is_over_limit: bool,
    /// Every file of the run by name, if the settings ask to keep them.
    pub(crate) files: Vec<(PathBuf, Vec<u8>)>,
}

impl Error {
    pub(super) fn writing(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |source| Self::File(crate::error::Error::Write { path: path.into(), source })
    }
}
