//! Runs Vela, within limits, and turns each way in which it can fail into one message.

mod flags;
mod install;
mod messages;
mod process;
mod summary;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use sha2::{Digest, Sha256};

pub(super) use flags::Flags;
pub use process::{VelaLimits, stop_vela};
pub(super) use summary::Summary;

use super::{Error, Options};
use crate::edit::{Build, Editor};
use crate::files::TemporaryFolder;
use crate::ir::{DType, HashMap};
use crate::sim::Archive;
use crate::target::{Family, VelaVersion};
use process::Running;

/// After so many runs that passed the limit on time, a build waits for no more.
const MAX_TIMEOUTS: usize = 3;

/// An installed Vela, with the user's flags. It is asked each question once.
pub(super) struct Vela<'o> {
    pub flags: Flags,
    path: PathBuf,
    options: &'o Options,
    /// Starting Python is half of a small compilation, so `--version` runs beside the first.
    probe: Mutex<Option<Running>>,
    version: OnceLock<Result<(VelaVersion, String), String>>,
    runs: Mutex<HashMap<[u8; 32], Arc<Run>>>,
    mistake: OnceLock<Option<String>>,
    timeouts: AtomicUsize,
    first_files: OnceLock<Vec<(PathBuf, Vec<u8>)>>,
}

/// The format of a file for Vela.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Tosa,
    Tflite,
}

/// What a successful run gave.
pub(crate) struct Run {
    pub archive: Archive,
    /// How many waits that Vela left out have been added to the stream.
    pub added_waits: usize,
    pub summary: Summary,
    /// What the user should hear of, one line each.
    pub remarks: Vec<String>,
    pub log: String,
    /// Vela's table of layers as CSV, if the options ask for it.
    pub layers: String,
    /// Every file of the run by name, if the options ask to keep them.
    pub files: Vec<(PathBuf, Vec<u8>)>,
}

impl<'o> Vela<'o> {
    pub(super) fn find(options: &'o Options) -> Result<Self, Error> {
        let flags = Flags::of(&options.vela_flags)?;
        let path = install::find(options.vela.as_deref())?;
        let probe = Running::start(&path, &["--version".into()], options.vela_limits);
        let probe = Mutex::new(Some(probe.map_err(|cause| install::cannot_start(&path, &cause))?));
        Ok(Self {
            flags,
            path,
            options,
            probe,
            version: OnceLock::new(),
            runs: Mutex::default(),
            mistake: OnceLock::new(),
            timeouts: AtomicUsize::new(0),
            first_files: OnceLock::new(),
        })
    }

    /// The version, and how Vela spells it.
    pub(super) fn version(&self) -> Result<(VelaVersion, String), Error> {
        let ask = || {
            let probe = self.probe.lock().unwrap_or_else(PoisonError::into_inner).take();
            install::version(&self.path, probe.expect("it is asked once").finish())
        };
        self.version.get_or_init(ask).clone().map_err(Error::VelaUnusable)
    }

    /// The files, apart from the model, that decide what Vela makes of it.
    pub(super) fn dependencies(&self) -> Vec<PathBuf> {
        self.flags.config_files.iter().chain([&self.path]).cloned().collect()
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
            let message = messages::timeout(self.options.vela_limits);
            return Err(Error::vela_failed(message, String::new()));
        }
        let run = Arc::new(self.run(file, format, more).map_err(|error| match error {
            Error::VelaFailed { .. } => self.mistake_in_settings().map_or(error, Error::Usage),
            other => other,
        })?);
        Ok(Arc::clone(runs().entry(key).or_insert(run)))
    }

    /// Vela reports many mistakes in a configuration file as if the model were at fault. They show
    /// in that it fails on the plainest model too.
    fn mistake_in_settings(&self) -> Option<String> {
        let try_plainest = || {
            let mut graph = Editor::new();
            let input = graph.input("input", DType::I32, &[1, 8]);
            let output = graph.abs(input);
            graph.output("output", output);
            match self.run(&graph.finish().to_bytes().ok()?, Format::Tosa, &[]) {
                Ok(_) => None,
                Err(error) => Some(format!("no model compiles with these flags for Vela: {error}")),
            }
        };
        self.mistake.get_or_init(|| (!self.flags.words.is_empty()).then(try_plainest)?).clone()
    }

    fn run(&self, file: &[u8], format: Format, more: &[String]) -> Result<Run, Error> {
        let temporary = TemporaryFolder::new()?;
        let folder = temporary.path();
        let input = folder.join(if format == Format::Tosa { "model.tosa" } else { "model.tflite" });
        fs::write(&input, file).map_err(Error::writing(&input))?;

        let accelerator = self.options.accelerator.to_string();
        let mut words = vec![input.into_os_string()];
        words.extend(self.flags.words.iter().cloned().chain(more.iter().map(Into::into)));
        words.extend(self.options.per_layer.then(|| "--verbose-performance".into()));
        let ours = ["--accelerator-config", &accelerator, "--output-format", "raw", "--output-dir"];
        words.extend(ours.into_iter().map(Into::into).chain([folder.into()]));
        tracing::debug!(?words, "running Vela");
        let ended =
            Running::start(&self.path, &words, self.options.vela_limits).and_then(Running::finish);
        // A Vela that is too old or broken explains whatever else went wrong.
        self.version()?;
        let ended = ended.map_err(|cause| install::cannot_start(&self.path, &cause))?;

        self.timeouts.fetch_add(ended.status.is_none().into(), Ordering::Relaxed);
        let log = messages::log(&ended);
        let files = match self.options.keep {
            Some(_) => contents(folder, &log).map_err(Error::writing(folder))?,
            None => Vec::new(),
        };
        self.first_files.get_or_init(|| files.clone());
        let read = || -> Result<_, Box<dyn std::error::Error>> {
            let npz = fs::read(folder.join("model_vela.npz")).map_err(|_| "it wrote no .npz")?;
            let layers = match self.options.per_layer {
                true => fs::read_to_string(folder.join("model_per-layer.csv"))?,
                false => String::new(),
            };
            Ok((Archive::from_bytes(&npz)?, Summary::read(folder, &ended.stdout)?, layers))
        };
        let result = match ended.status {
            Some(status) if status.success() => {
                read().map_err(|cause| format!("Vela's output is unusable: {cause}"))
            }
            _ => match messages::refused_flag(&ended) {
                Some(cause) => {
                    return Err(Error::Usage(format!("Vela refused its flags: {cause}")));
                }
                None => Err(messages::failure(&ended, self.options.vela_limits)),
            },
        };
        let family = self.options.accelerator.family();
        match result {
            Ok((_, summary, _)) if summary.scratch_is_in_dram && family == Family::U55 => {
                Err(Error::Usage(format!(
                    "the memory mode {} puts the scratch behind AXI1, over which an Ethos-U55 \
                     cannot write",
                    messages::printable(&summary.memory_mode)
                )))
            }
            Ok((mut archive, summary, layers)) => {
                let added_waits = archive.add_missing_waits();
                let is_listing = self.flags.asks_for_details || self.options.per_layer;
                let remarks = messages::remarks(&ended.stdout).filter(|_| !is_listing).collect();
                Ok(Run { archive, added_waits, summary, remarks, log, layers, files })
            }
            Err(message) => Err(Error::vela_failed(message, log)),
        }
    }
}

fn contents(folder: &Path, log: &str) -> std::io::Result<Vec<(PathBuf, Vec<u8>)>> {
    let mut files = vec![("vela.log".into(), log.into())];
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        files.push((entry.file_name().into(), fs::read(entry.path())?));
    }
    Ok(files)
}
