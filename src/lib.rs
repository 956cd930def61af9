//! Checks and repairs TOSA models so that Arm's Vela compiles them for the Ethos-U55.
//!
//! Open a [`Source`], take its [`Model`], then [check](fn@check), [rewrite](fn@rewrite),
//! [verify](verify::verify) and [write](Model::write) it. [`firmware`] goes on to run Vela.
//! The library never prints or exits.
//!
//! ```
//! use tosa_u55::diag::Fix;
//! use tosa_u55::{Source, check, rewrite, verify};
//!
//! // The file is mapped, and the model borrows its weights from the mapping.
//! let source = Source::open("examples/threshold.tosa")?;
//! let model = source.model()?;
//!
//! let report = check(&model, &check::Options::default());
//! assert!(!report.passed());
//! assert!(report.errors().all(|finding| finding.fix == Some(Fix::Emulate)));
//!
//! let mut options = rewrite::Options::default();
//! options.emulate = true;
//! let repaired = rewrite(&model, &options)?;
//! println!("{repaired}");
//!
//! let mut comparison = verify::Options::default();
//! comparison.trials = Some(4);
//! assert!(verify::verify(&model, &repaired.model, &comparison).is_equal());
//!
//! # let folder = tempfile::tempdir()?;
//! repaired.model.write(folder.path().join("u55.tosa"))?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod error;
mod ir;
mod parallel;

pub mod diag;
pub mod files;
mod format;
mod text;

mod storage;

mod fold;
mod ranges;
mod spec;

pub mod edit;
pub mod generate;
pub mod target;

mod faults;
mod tflite;

pub mod check;
mod cpu;
pub mod interp;
pub mod sim;

pub mod integer_io;
mod optimize;
mod program;
pub mod rewrite;
mod shrink;
pub mod verify;

pub mod firmware;
pub mod picture;
pub mod profile;
pub mod reduce;
pub mod summary;

pub use error::Error;
pub use format::file::Source;
pub use ir::{DType, Model};
pub use rewrite::{check, rewrite};
pub use spec::{Meaning, ShapeError, Shapes};
