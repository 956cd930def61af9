//! Runs Vela, within limits, and turns each way in which it can fail into one message.

mod flags;
mod install;
mod messages;
mod running;
mod settings;
mod verdict;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};

pub(crate) use flags::Flags;
pub use running::stop_vela;
pub use settings::{Error, Failure, Settings, VelaLimits};
pub use verdict::{Fault, Verdict};

use crate::edit::{Build, Editor};
use crate::files::TemporaryFolder;
use crate::ir::{DType, Model};
use crate::sim::Archive;
use crate::target::VelaVersion;
use running::Running;

/// An installed Vela, with the user's flags.
pub struct Vela {
    pub(crate) flags: Flags,
    path: PathBuf,
    settings: Settings,
    /// Starting Python is half of a small compilation, so `--version` runs beside the first.
    probe: Mutex<Option<Running>>,
    version: OnceLock<Result<(VelaVersion, String), String>>,
    mistake: OnceLock<Option<String>>,
}

/// What a successful run gave.
pub(crate) struct Run {
    /// Exactly as Vela wrote it.
    pub archive: Archive,
    /// What the user should hear of, one line each.
    pub remarks: Vec<String>,
    pub log: String,
    /// Every file of the run by name, if the settings ask to keep them.
    pub files: Vec<(PathBuf, Vec<u8>)>,
}

impl Vela {
    /// The Vela that `settings` name.
    ///
    /// # Errors
    ///
    /// If there is none, or a flag cannot be passed on to it.
    pub fn find(settings: &Settings) -> Result<Self, Error> {
        let flags = Flags::of(&settings.flags)?;
        let path = install::find(settings.program.as_deref())?;
        let probe = Running::start(&path, &["--version".into()], settings.limits);
        let probe = Mutex::new(Some(probe.map_err(|cause| install::cannot_start(&path, &cause))?));
        let (version, mistake) = (OnceLock::new(), OnceLock::new());
        Ok(Self { flags, path, settings: settings.clone(), probe, version, mistake })
    }

    /// The version, and how Vela spells it.
    pub(crate) fn version(&self) -> Result<(VelaVersion, String), Error> {
        let ask = || {
            let probe = self.probe.lock().unwrap_or_else(PoisonError::into_inner).take();
            install::version(&self.path, probe.expect("it is asked once").finish())
        };
        self.version.get_or_init(ask).clone().map_err(Error::Unusable)
    }

    /// The files, apart from the model, that decide what Vela makes of it.
    pub(crate) fn dependencies(&self) -> Vec<PathBuf> {
        self.flags.config_files.iter().chain([&self.path]).cloned().collect()
    }

    /// Runs Vela once on exactly `model`. Nothing is checked: see [`check`](Self::check).
    pub(crate) fn compile(&self, model: &Model<'_>) -> Result<Run, Error> {
        self.run(&model.to_bytes()?).map_err(|error| match error {
            Error::Failed(_) => self.mistake_in_settings().map_or(error, Error::Usage),
            other => other,
        })
    }

    /// Vela reports many mistakes in a configuration file as if the model were at fault. They show
    /// in that it fails on the plainest model too.
    fn mistake_in_settings(&self) -> Option<String> {
        let try_plainest = || {
            let mut graph = Editor::new();
            let input = graph.input("input", DType::I32, &[1, 8]);
            let output = graph.abs(input);
            graph.output("output", output);
            match self.run(&graph.finish().to_bytes().ok()?) {
                Err(Error::Failed(failure)) if failure.is_over_limit => None,
                Err(error) => Some(format!("no model compiles with these flags for Vela: {error}")),
                Ok(_) => None,
            }
        };
        self.mistake.get_or_init(|| (!self.flags.words.is_empty()).then(try_plainest)?).clone()
    }

    fn run(&self, file: &[u8]) -> Result<Run, Error> {
        let Settings { accelerator, limits, keeps_files, .. } = self.settings;
        let temporary = TemporaryFolder::new()?;
        let folder = temporary.path();
        let input = folder.join("model.tosa");
        fs::write(&input, file).map_err(Error::writing(&input))?;

        let npu = accelerator.to_string();
        let mut words = vec![input.into_os_string()];
        words.extend(self.flags.words.iter().cloned());
        let ours = ["--accelerator-config", &npu, "--output-format", "raw", "--output-dir"];
        words.extend(ours.into_iter().map(Into::into).chain([folder.into()]));
        tracing::debug!(?words, "running Vela");
        let ended = Running::start(&self.path, &words, limits).and_then(Running::finish);
        // A Vela that is too old or broken explains whatever else went wrong.
        self.version()?;
        let ended = ended.map_err(|cause| install::cannot_start(&self.path, &cause))?;

        let log = messages::log(&ended);
        let files = match keeps_files {
            true => contents(folder, &log).map_err(Error::writing(folder))?,
            false => Vec::new(),
        };
        let read = || -> Result<_, Box<dyn std::error::Error>> {
            let npz = fs::read(folder.join("model_vela.npz")).map_err(|_| "it wrote no .npz")?;
            Ok(Archive::from_bytes(&npz)?)
        };
        let result = match ended.status {
            Some(status) if status.success() => {
                read().map_err(|cause| format!("Vela's output is unusable: {cause}"))
            }
            _ => match messages::refused_flag(&ended) {
                Some(cause) => {
                    return Err(Error::Usage(format!("Vela refused its flags: {cause}")));
                }
                None => Err(messages::failure(&ended, limits)),
            },
        };
        match result {
            Ok(archive) => {
                let remarks =
                    messages::remarks(&ended.stdout).filter(|_| !self.flags.asks_for_details);
                Ok(Run { archive, remarks: remarks.collect(), log, files })
            }
            Err(message) => {
                let is_over_limit = ended.status.is_none() || messages::is_out_of_memory(&ended);
                Err(Error::Failed(Box::new(Failure { message, log, is_over_limit, files })))
            }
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
