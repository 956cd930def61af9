//! What `compile` and `profile` share: the flags of a build, its progress and its failures.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tosa_u55::Model;
use tosa_u55::firmware::{Activity, Error, Options, Progress, VelaLimits};

use super::io::{self, Input};
use super::render::{self, Command};
use super::rewrite::{self, size};
use super::{Failure, Status, print_error};

const BUDGET: &str = "Budget";
const VELA: &str = "Vela";
/// A shorter build shows no progress.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub(super) struct BuildArgs {
    /// Do whatever it takes: pin a dynamic batch to 1, emulate, optimize, and run on the CPU what
    /// does not suit the NPU
    #[arg(long)]
    auto: bool,

    /// Trust Vela: do not play the firmware against the model on our simulator of the NPU
    #[arg(long, conflicts_with = "verify")]
    no_verify: bool,

    /// Find the fastest build within this much SRAM, such as 262144, 0x40000 or 256K
    #[arg(long, help_heading = BUDGET, value_name = "SIZE", value_parser = size)]
    max_sram: Option<u64>,

    /// Fail if the commands, the weights and the CPU's code need more flash
    #[arg(long, help_heading = BUDGET, value_name = "SIZE", value_parser = size)]
    max_flash: Option<u64>,

    /// Fail if one run is estimated to take more cycles
    #[arg(long, help_heading = BUDGET, value_name = "N")]
    max_cycles: Option<u64>,

    #[command(flatten)]
    rewrite: rewrite::Flags,

    /// The Vela to run [default: $TOSA_U55_VELA, else the one beside this program, else on PATH]
    #[arg(long, help_heading = VELA, value_name = "PATH")]
    vela: Option<PathBuf>,

    /// Stop a run of Vela that takes longer
    #[arg(long, help_heading = VELA, value_name = "SECONDS")]
    #[arg(default_value_t = VelaLimits::default().time.as_secs())]
    vela_timeout: u64,

    /// Stop a run of Vela that takes more memory; on Linux only [default: 4G]
    #[arg(long, help_heading = VELA, value_name = "SIZE", value_parser = size)]
    vela_memory: Option<u64>,

    /// Keep each part's .tosa file and all of Vela's files, in DIR/part_0 and so on
    #[arg(long, help_heading = VELA, value_name = "DIR")]
    keep: Option<PathBuf>,

    /// More flags for Vela
    #[arg(last = true, value_name = "VELA_FLAG")]
    vela_flags: Vec<OsString>,
}

impl BuildArgs {
    pub(super) fn options(&self) -> Result<Options, Failure> {
        let mut options = Options::default();
        options.rewrite = self.rewrite.options()?;
        let tosa = "`--target tosa` would let through what Vela gets wrong; leave it out";
        options.accelerator = options.rewrite.check.target.npu().ok_or(tosa)?.accelerator;
        options.auto = self.auto;
        options.skip_verification = self.no_verify;
        options.max_sram = self.max_sram;
        options.max_flash = self.max_flash;
        options.max_cycles = self.max_cycles;
        options.vela = self.vela.clone();
        options.vela_flags = self.vela_flags.clone();
        options.vela_limits.time = Duration::from_secs(self.vela_timeout);
        options.vela_limits.memory = self.vela_memory.unwrap_or(options.vela_limits.memory);
        options.keep = self.keep.clone();
        Ok(options)
    }

    /// The model in `input`, with its shapes pinned.
    pub(super) fn model<'a>(&self, input: &'a Input) -> Result<Model<'a>, Failure> {
        self.rewrite.shapes.model(input)
    }
}

/// Calls `build` with `options` that show its progress on a terminal.
pub(super) fn with_progress<T>(options: &Options, build: impl FnOnce(&Options) -> T) -> T {
    let style = ProgressStyle::with_template("{elapsed} {msg}").expect("the template is valid");
    let line = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    let mut options = options.clone();
    options.progress = Progress::new(move |activity| {
        let message = match activity {
            Activity::Verifying(done) => format!("verifying: {:.0}%", done * 100.0),
            Activity::Fitting => "looking for a build that fits".into(),
            Activity::Rescuing => "looking for a way round a fault of Vela's".into(),
            _ => "running Vela".into(),
        };
        if !matches!(activity, Activity::Verifying(_)) {
            tracing::info!("{message}");
        }
        if line.elapsed() > PATIENCE {
            line.set_message(message);
        }
    });
    build(&options)
}

/// Says why the model in `file` did not become firmware.
pub(super) fn fail(file: &str, error: Error, options: &Options) -> Result<Status, Failure> {
    let advice = match &error {
        Error::Rejected(rejected) => {
            let (target, auto) = (options.rewrite.check.target, options.auto);
            let report = render::rejected(file, rejected, target, Command::Compile { auto });
            io::eprint(&(report + "nothing was written\n"))?;
            return Ok(Status::Illegal);
        }
        Error::VelaFailed { log, .. } => {
            show_log(log, options)?;
            way_round(options)
        }
        Error::Miscompiled(_) => way_round(options),
        Error::Unverified(_) => "; `--no-verify` writes the firmware unchecked",
        Error::OverBudget { optimizing_may_help: true, .. } => {
            "; with `--optimize` or `--auto` the graph itself may be changed to fit"
        }
        Error::OverBudget { .. } | Error::Unfit(_) => "",
        _ => return Err(error.into()),
    };
    print_error(&format_args!("{file}: {error}{advice}"));
    Ok(Status::Illegal)
}

fn way_round(options: &Options) -> &'static str {
    match options.auto {
        true => "; `tosa-u55 reduce` makes a small model for a bug report",
        false => "; `--auto` can cut the stream there or use the CPU",
    }
}

/// Vela's own output is noise, unless the user asked it for a listing or us for more detail.
pub(super) fn show_log(log: &str, options: &Options) -> Result<(), Failure> {
    if options.asks_vela_for_details() || tracing::enabled!(tracing::Level::INFO) {
        io::eprint(log)?;
    }
    Ok(())
}
