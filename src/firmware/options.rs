//! What a caller can ask of a build.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use super::{Descriptions, VelaLimits};
use crate::files::Outputs;
use crate::isa::{Accelerator, NamedBoard};
use crate::rewrite;
use crate::vela::process::Flags;

/// What to build for, how far to go, and what the result may cost.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// `ethos-u55-128` by default.
    pub accelerator: Accelerator,
    /// See [`set_board`](Self::set_board).
    pub(crate) board: Option<String>,
    /// What makes the command streams.
    pub backend: Backend,
    /// What to be sparing with.
    pub goal: Goal,
    /// Do whatever it takes: pin a dynamic batch to 1, emulate, optimize, and give the CPU what
    /// the NPU cannot or should not run.
    pub auto: bool,
    /// Build a `_vela.tflite` file for TFLite Micro, which is written as
    /// [`Language::Tflite`](super::Language::Tflite) and in no other way. It implies `auto`, except
    /// that the CPU gets only whole operators of a `.tflite` model, and only if it has to.
    pub tflite: bool,
    /// How [`build`](super::build) rewrites the model. The target is `accelerator`, whatever this
    /// says. With `check.strict`, an untested Vela fails the build too.
    pub rewrite: rewrite::Options,
    /// Names, scales and state for the ports.
    pub descriptions: Descriptions,
    /// Whether the firmware gets a function that compares the board with the simulator.
    pub self_test: bool,
    /// The limit on [`Compiled::sram`](super::Compiled::sram). The fastest build within it is taken.
    pub max_sram: Option<u64>,
    /// The limit on [`Compiled::flash`](super::Compiled::flash).
    pub max_flash: Option<u64>,
    /// The limit on [`Compiled::cycles`](super::Compiled::cycles).
    pub max_cycles: Option<u64>,
    /// Do not play the firmware against the model. The checks that hold for all inputs still run.
    pub skip_verification: bool,
    /// The Vela to run, which implies [`Backend::Vela`]. By default it is the one that the variable
    /// `TOSA_U55_VELA` names, or else the one beside this program, or else the one on `PATH`.
    pub vela: Option<PathBuf>,
    /// Flags as Vela takes them, one word each. We read those for the board and `--optimise`
    /// ourselves, and any other implies [`Backend::Vela`].
    pub vela_flags: Vec<OsString>,
    /// When to stop a run of Vela.
    pub vela_limits: VelaLimits,
    /// A folder for each part's `.tosa` file, with its layers and schedule or with Vela's files:
    /// `part_0`, `part_1` and so on, or `failed` for a part on which Vela fails.
    pub keep: Option<PathBuf>,
    /// Files that `keep` must not replace, such as the model.
    pub protected: Vec<PathBuf>,
    /// Who hears how the build is getting on.
    pub progress: Progress,
}

/// What makes the command streams.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backend {
    /// Our own, which needs nothing installed.
    #[default]
    Own,
    /// One run of Arm's Vela for each part.
    Vela,
}

/// Which build to take from the curve of SRAM against cycles. It parses from Vela's names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Goal {
    /// The least SRAM within 2% of the fewest cycles.
    #[default]
    Performance,
    /// The least SRAM within 50% of the fewest cycles.
    Size,
}

impl FromStr for Goal {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match &*text.to_ascii_lowercase() {
            "performance" => Ok(Self::Performance),
            "size" => Ok(Self::Size),
            _ => Err("expected Performance or Size"),
        }
    }
}

/// What a build is busy with.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Activity {
    /// Making the command stream of a part of the model.
    Compiling,
    /// Playing the firmware against the model; this share of it is done, from 0 to 1.
    Verifying(f64),
}

/// A listener for each [`Activity`]. The default ignores them.
#[derive(Clone, Default)]
pub struct Progress(Option<Arc<dyn Fn(Activity) + Send + Sync>>);

impl Progress {
    /// `listener` may be called from several threads.
    pub fn new(listener: impl Fn(Activity) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(listener)))
    }

    pub(super) fn report(&self, activity: Activity) {
        if let Some(listener) = &self.0 {
            listener(activity);
        }
    }
}

impl fmt::Debug for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Progress")
    }
}

impl Options {
    /// Takes the NPU, the clock and the memories of a [board](NamedBoard). For another NPU, set
    /// `accelerator` afterwards. A build refuses a name that is unknown.
    pub fn set_board(&mut self, name: &str) {
        self.accelerator = NamedBoard::find(name).map_or(self.accelerator, |it| it.accelerator);
        self.board = Some(name.into());
    }

    /// Writes each set of files to its folder within [`keep`](Self::keep), if that is given.
    pub(super) fn keep_files(
        &self,
        folders: impl IntoIterator<Item = (PathBuf, Vec<(PathBuf, Vec<u8>)>)>,
    ) -> Result<(), crate::Error> {
        let Some(root) = &self.keep else { return Ok(()) };
        let mut outputs = Outputs::new();
        outputs.create_folders();
        self.protected.iter().for_each(|input| _ = outputs.protect(input));
        for (folder, files) in folders {
            for (name, bytes) in files {
                outputs.add(root.join(&folder).join(name), |out| out.write_all(&bytes))?;
            }
        }
        outputs.commit()
    }

    /// Whether a flag asks Vela for a listing, which is then in the result's `log`.
    pub fn asks_vela_for_details(&self) -> bool {
        Flags::of(&self.vela_flags).is_ok_and(|flags| flags.asks_for_details)
    }
}
