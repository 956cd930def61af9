//! Turns a model into C or Rust for a firmware build, checked on our simulator of the NPU.
//!
//! ```no_run
//! use tosa_u55::{Source, firmware};
//!
//! let source = Source::open("kws.tflite")?;
//! let mut options = firmware::Options::default();
//! options.auto = true;
//! options.max_sram = Some(256 * 1024);
//! let compiled = firmware::build(&source.model()?, &options)?;
//! compiled.write(&firmware::Output::new("build"))?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A caller that wants to look at the rewritten model first can take the two steps apart:
//!
//! ```no_run
//! use tosa_u55::{Source, firmware, rewrite};
//!
//! let source = Source::open("kws.tosa")?;
//! let model = source.model()?;
//! let rewritten = rewrite(&model, &rewrite::Options::default())?;
//! let compiled = firmware::compile(&rewritten, &firmware::Options::default())?;
//! compiled.write(&firmware::Output::new("build"))?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod account;
mod budget;
mod compiled;
mod container;
mod describe;
mod emit;
mod error;
mod keep;
mod link;
mod options;
mod part;
mod partition;
mod pipeline;
mod prepare;
mod self_test;
mod setup;
mod tasks;

pub(crate) use compiled::Account;
pub use compiled::{Compiled, CpuOperator, CpuReason, Memory, Placement, TfliteFile, Tradeoff};
pub use describe::{Descriptions, PortDescription, StatePair};
pub use emit::{Language, Output};
pub use error::Error;
pub use options::{Activity, Backend, Goal, Options, Progress};
pub use pipeline::{build, compile};

pub use crate::program::Port;
pub use crate::target::Accelerator;
pub use crate::vela::process::{VelaLimits, stop_vela};
