//! The flags that say which Vela a command runs, and how.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use tosa_u55::target::Accelerator;
use tosa_u55::vela::{Settings, VelaLimits};

use super::target::size;

const HEADING: &str = "Vela";

#[derive(clap::Args)]
pub(super) struct ProgramArgs {
    /// The Vela to run [default: $TOSA_U55_VELA, else the one beside this program, else on PATH]
    #[arg(long, help_heading = HEADING, value_name = "PATH")]
    vela: Option<PathBuf>,

    /// Stop a run of Vela that takes longer
    #[arg(long, help_heading = HEADING, value_name = "SECONDS")]
    #[arg(default_value_t = VelaLimits::default().time.as_secs())]
    vela_timeout: u64,

    /// Stop a run of Vela that takes more memory; on Linux only [default: 4G]
    #[arg(long, help_heading = HEADING, value_name = "SIZE", value_parser = size)]
    vela_memory: Option<u64>,
}

#[derive(clap::Args)]
pub(super) struct VelaArgs {
    #[command(flatten)]
    program: ProgramArgs,

    /// More flags for Vela
    #[arg(last = true, value_name = "VELA_FLAG")]
    vela_flags: Vec<OsString>,
}

impl ProgramArgs {
    pub(super) fn program(&self) -> Option<PathBuf> {
        self.vela.clone()
    }

    pub(super) fn limits(&self) -> VelaLimits {
        let mut limits = VelaLimits::default();
        limits.time = Duration::from_secs(self.vela_timeout);
        limits.memory = self.vela_memory.unwrap_or(limits.memory);
        limits
    }
}

impl VelaArgs {
    pub(super) fn settings(&self, accelerator: Accelerator) -> Settings {
        let mut settings = Settings::default();
        settings.accelerator = accelerator;
        (settings.program, settings.limits) = (self.program.program(), self.program.limits());
        settings.flags.clone_from(&self.vela_flags);
        settings
    }
}
