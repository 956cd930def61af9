//! The one place through which files are written.
//!
//! A set of [`Outputs`] is written to temporary files, which are then all renamed into place or
//! all removed. Links are followed, and a file that is replaced keeps its mode.
//!
//! ```
//! use tosa_u55::files::Outputs;
//!
//! # let folder = tempfile::tempdir()?;
//! # let [model, first, second] = ["model", "a", "b"].map(|name| folder.path().join(name));
//! let mut outputs = Outputs::new();
//! outputs.protect(&model);
//! outputs.check([&first, &second])?; // before the work, to fail early
//! outputs.add(&first, |out| out.write_all(b"one"))?;
//! outputs.add(&second, |out| out.write_all(b"two"))?;
//! assert!(outputs.add(&model, |_| Ok(())).is_err());
//! outputs.commit()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod depfile;
pub mod npy;
mod outputs;
mod resolve;
mod temporary;
#[cfg(all(test, unix))]
mod tests;

pub(crate) use depfile::depfile;
pub use outputs::{Outputs, write_atomically};
pub use temporary::{TemporaryFolder, remove_temporaries};
