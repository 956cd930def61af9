//! What a caller can ask of a build.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use super::{Descriptions, VelaLimits};
use crate::rewrite;
use crate::target::{Accelerator, Npu, Target};

/// What to build for, how far to go, and what the result may cost.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// `ethos-u55-128` by default.
    pub accelerator: Accelerator,
    /// Do whatever it takes: pin a dynamic batch to 1, emulate, optimize, and give the CPU what
    /// the NPU cannot or should not run.
    pub auto: bool,
    /// How [`build`](super::build) rewrites the model. The target is `accelerator`, whatever this
    /// says. With `check.strict`, an untested Vela fails the build too.
    pub rewrite: rewrite::Options,
    /// Names, scales and state for the ports.
    pub descriptions: Descriptions,
    /// Whether the firmware gets a function that compares the board with the simulator.
    pub self_test: bool,
    /// The goal for [`Compiled::sram`](super::Compiled::sram). The build looks for the fastest
    /// firmware within it.
    pub max_sram: Option<u64>,
    /// The limit on [`Compiled::flash`](super::Compiled::flash).
    pub max_flash: Option<u64>,
    /// The limit on [`Compiled::cycles`](super::Compiled::cycles).
    pub max_cycles: Option<u64>,
    /// Trust Vela, and do not play the firmware against the model.
    pub skip_verification: bool,
    /// The Vela to run. By default it is the one that the environment variable `TOSA_U55_VELA`
    /// names, or else the one beside this program, or else the one on `PATH`.
    pub vela: Option<PathBuf>,
    /// More flags for Vela, one word each.
    pub vela_flags: Vec<OsString>,
    /// When to stop a run of Vela.
    pub vela_limits: VelaLimits,
    /// A folder for each part's `.tosa` file and all of Vela's files: `part_0`, `part_1` and so
    /// on, or `failed` for the part that ends a build.
    pub keep: Option<PathBuf>,
    /// Files that `keep` must not replace, such as the model.
    pub protected: Vec<PathBuf>,
    /// Who hears how the build is getting on.
    pub progress: Progress,
    /// Whether to get Vela's figures for each layer.
    pub(crate) per_layer: bool,
}

/// What a build is busy with.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Activity {
    /// Running Vela on a part of the model.
    Compiling,
    /// Trying one more way to meet the goal for SRAM.
    Fitting,
    /// Trying one more way round a fault of Vela's.
    Rescuing,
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
    /// How a part is made legal. The build itself cuts the ports, optimizes, verifies and is strict.
    pub(super) fn rewriting(&self, npu: Npu) -> rewrite::Options {
        let mut options = self.rewrite.clone();
        (options.check.target, options.check.strict) = (Target::Npu(npu), false);
        (options.integer_io, options.optimize, options.verify) = (false, false, false);
        options.emulate |= self.auto;
        options
    }

    /// Whether a flag asks Vela for a listing, which is then in the result's `log`.
    pub fn asks_vela_for_details(&self) -> bool {
        super::vela::Flags::of(&self.vela_flags).is_ok_and(|flags| flags.asks_for_details)
    }
}
