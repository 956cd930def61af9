//! Turns quantised TOSA and TFLite models into checked firmware for the Ethos-U55 and U65.
//!
//! Open a [`Source`] and take its [`Model`]. [`firmware::build`] does all the rest.
//! The steps are public too: [check](fn@check), [rewrite](fn@rewrite),
//! [verify](verify::verify) and [write](Model::write) a model, or build and change one with
//! [`edit`]. The library never prints or exits.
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

// docs/architecture.md has the groups, and tests/layers.rs what each module may import.
mod base;
pub mod binary;
mod cpu;
pub mod firmware;
mod front;
pub mod interp;
pub mod isa;
mod npu;
mod passes;
mod program;
pub mod sim;
mod tosa;
pub mod vela;
pub mod verify;
mod views;

// A module has one path, without its group, inside the crate as well as outside.
pub use base::files;
use base::{error, parallel};
use front::{format, text, tflite};
pub use passes::{check, integer_io, rewrite, target};
use passes::{optimize, variables, wrapping};
pub use tosa::{diag, edit, generate};
use tosa::{fold, ir, ranges, spec};
pub use vela::reduce;
use vela::{faults, fusion, scaling};
pub use views::{picture, profile, summary};

pub use error::Error;
pub use format::file::Source;
pub use front::storage::Loader;
pub use ir::{DType, Model};
pub use passes::rewrite::{check, rewrite};
pub use spec::{Meaning, ShapeError, Shapes};
