//! What every other group uses, and what knows nothing of models: errors, threads and files.

pub(crate) mod error;
pub mod files;
pub(crate) mod parallel;
