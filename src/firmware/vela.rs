//! Vela as a build uses it: each question is asked once, and missing waits are added.

use std::ops::Deref;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use sha2::{Digest, Sha256};

use super::{Error, Options};
use crate::ir::HashMap;
use crate::vela::process::{self, Settings};
pub(super) use crate::vela::process::{Flags, Summary};

/// After so many runs that passed a limit, a build waits for no more.
const MAX_TIMEOUTS: usize = 3;

pub(super) struct Vela<'o> {
    process: process::Vela,
    runs: Mutex<HashMap<[u8; 32], Arc<Run>>>,
    timeouts: AtomicUsize,
    first_files: OnceLock<Vec<(PathBuf, Vec<u8>)>>,
    options: &'o Options,
}

/// The format of a file for Vela.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Tosa,
    Tflite,
}

pub(crate) struct Run {
    run: process::Run,
    /// How many waits that Vela left out have been added to the stream.
    pub added_waits: usize,
}

impl From<&Options> for Settings {
    fn from(options: &Options) -> Self {
        Self {
            accelerator: options.accelerator,
            program: options.vela.clone(),
            flags: options.vela_flags.clone(),
            limits: options.vela_limits,
            keeps_files: options.keep.is_some(),
            per_layer: options.per_layer,
        }
    }
}

impl From<process::Error> for Error {
    fn from(error: process::Error) -> Self {
        match error {
            process::Error::Usage(message) => Self::Usage(message),
            process::Error::Unusable(message) => Self::VelaUnusable(message),
            process::Error::Failed(failure) => Self::vela_failed(failure.message, failure.log),
            process::Error::File(error) => Self::File(error),
        }
    }
}

impl<'o> Vela<'o> {
    pub(super) fn find(options: &'o Options) -> Result<Self, Error> {
        let process = process::Vela::find(&options.into())?;
        let (runs, timeouts, first_files) = Default::default();
        Ok(Self { process, runs, timeouts, first_files, options })
    }

    /// The files of the first run, if the options ask to keep them.
    pub(super) fn first_files(&self) -> Option<&[(PathBuf, Vec<u8>)]> {
        self.first_files.get().map(Vec::as_slice)
    }

    /// Compiles `file`, with `more` flags after the user's.
    pub(super) fn compile(
        &self,
        file: &[u8],
        format: Format,
        more: &[String],
    ) -> Result<Arc<Run>, Error> {
        let key = Sha256::new_with_prefix(more.join(" ")).chain_update(file).finalize().into();
        let runs = || self.runs.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = runs().get(&key) {
            return Ok(Arc::clone(known));
        }
        if self.timeouts.load(Ordering::Relaxed) >= MAX_TIMEOUTS {
            let seconds =
                crate::diag::counted(self.options.vela_limits.time.as_secs() as usize, "second");
            let message = format!("Vela was stopped after its limit of {seconds}");
            return Err(Error::vela_failed(message, String::new()));
        }
        let name = if format == Format::Tosa { "model.tosa" } else { "model.tflite" };
        let mut run = self.process.compile_file(name, file, more).inspect_err(|error| {
            if let process::Error::Failed(failure) = error {
                self.timeouts
                    .fetch_add(failure.message.contains("stopped").into(), Ordering::Relaxed);
                self.first_files.get_or_init(|| failure.files.clone());
            }
        })?;
        self.first_files.get_or_init(|| run.files.clone());
        let added_waits = run.archive.add_missing_waits();
        Ok(Arc::clone(runs().entry(key).or_insert(Arc::new(Run { run, added_waits }))))
    }
}

impl Deref for Vela<'_> {
    type Target = process::Vela;

    fn deref(&self) -> &process::Vela {
        &self.process
    }
}

impl Deref for Run {
    type Target = process::Run;

    fn deref(&self) -> &process::Run {
        &self.run
    }
}
