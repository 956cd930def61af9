//! All that knows Arm's Vela compiler: what it fuses, what it gets wrong, and how to run it.
//!
//! [`rewrite`](fn@crate::rewrite) cures the faults that are known. To learn whether Vela has another
//! in store for a model, run it:
//!
//! ```no_run
//! use tosa_u55::vela::{Settings, Vela, Verdict};
//! use tosa_u55::{Source, rewrite};
//!
//! let source = Source::open("kws.tosa")?;
//! let model = source.model()?;
//! let rewritten = rewrite(&model, &rewrite::Options::default())?;
//! let verdict = Vela::find(&Settings::default())?.check_rewritten(&rewritten, |_| {})?;
//! assert!(matches!(verdict, Verdict::Right(_)), "{verdict}");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod backend;
pub(crate) mod faults;
pub(crate) mod fusion;
pub(crate) mod process;
pub mod reduce;
pub(crate) mod scaling;

pub use process::{Error, Failure, Fault, Settings, Vela, VelaLimits, Verdict, stop_vela};
