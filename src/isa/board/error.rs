//! Why a board cannot be set up.

use std::io;
use std::path::PathBuf;

/// What is wrong with some [`BoardOptions`](super::BoardOptions), or with a file that they name.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BoardError {
    /// A configuration file cannot be read.
    #[error("cannot read {}: {error}", path.display())]
    Read {
        /// The file.
        path: PathBuf,
        /// What the operating system says.
        error: io::Error,
    },
    /// A line of a configuration file is wrong.
    #[error("{file}:{line}: {what}")]
    Mistake {
        /// The file.
        file: String,
        /// From 1.
        line: usize,
        /// What is wrong.
        what: String,
    },
    /// There is no board, system or mode of this name.
    #[error("the {kind} {name:?} is none of {}", known.join(", ").escape_debug())]
    Unknown {
        /// `board`, `system configuration` or `memory mode`.
        kind: &'static str,
        /// As it was given.
        name: String,
        /// Those that there are.
        known: Vec<String>,
    },
    /// The files have several systems or modes, and none was chosen.
    #[error("choose the {kind} with {flag}: the files have {}", known.join(", ").escape_debug())]
    Undecided {
        /// `system configuration` or `memory mode`.
        kind: &'static str,
        /// Vela's flag for it.
        flag: &'static str,
        /// Those in the files.
        known: Vec<String>,
    },
    /// The memory mode does not suit the system or the NPU.
    #[error("the memory mode {mode:?} cannot work with {system:?}: {why}")]
    Mismatch {
        /// The system's name.
        system: String,
        /// The mode's name.
        mode: String,
        /// The reason.
        why: String,
    },
    /// The system is one for the Ethos-U85.
    #[error("{}", crate::isa::accelerator::NO_U85)]
    U85,
}
