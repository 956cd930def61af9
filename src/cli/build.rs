//! What `compile` and `profile` share: the flags of a build, its progress and its failures.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tosa_u55::Model;
use tosa_u55::firmware::{Activity, Backend, Error, Goal, Options, Progress};
use tosa_u55::isa::Accelerator;

use super::io::{self, Input};
use super::render::{self, Command};
use super::rewrite::{self, size};
use super::vela::ProgramArgs;
use super::{Failure, Status, print_error};

const BOARD: &str = "Board";
const BUDGET: &str = "Budget";
const VELA: &str = "Vela";
const REPORT: &str = "; `tosa-u55 reduce` makes a small model for a bug report";
/// A shorter build shows no progress.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub(super) struct BuildArgs {
    /// Do whatever it takes to build the model, on the CPU where need be
    #[arg(long)]
    auto: bool,

    /// Do not play the firmware against the model on our simulator of the NPU
    #[arg(long, conflicts_with = "verify")]
    no_verify: bool,

    /// Take this board's NPU, clock and memories; a wrong name lists them
    #[arg(long, help_heading = BOARD, value_name = "NAME")]
    board: Option<String>,

    /// As --accelerator, by Vela's name for the flag
    #[arg(long, help_heading = BOARD, value_name = "NPU", conflicts_with = "accelerator")]
    accelerator_config: Option<Accelerator>,

    /// Read systems and memory modes from this file, in the format of Vela's vela.ini
    #[arg(long, help_heading = BOARD, value_name = "FILE")]
    config: Vec<OsString>,

    /// The clock and the memories [default: Ethos_U55_High_End_Embedded or Ethos_U65_Client_Server]
    #[arg(long, help_heading = BOARD, value_name = "NAME")]
    system_config: Option<OsString>,

    /// Which memory holds what [default: Shared_Sram, or on a U65 Dedicated_Sram_384KB]
    #[arg(long, help_heading = BOARD, value_name = "NAME")]
    memory_mode: Option<OsString>,

    /// The SRAM to aim for: of the fast scratch if the mode has one, and else of the scratch
    #[arg(long, help_heading = BOARD, value_name = "SIZE", value_parser = size)]
    arena_cache_size: Option<u64>,

    /// Performance takes the least SRAM within 2% of the fewest cycles, and Size within 50%
    #[arg(long, help_heading = BUDGET, value_name = "GOAL", default_value = "Performance")]
    optimise: Goal,

    /// Take the fastest build within this much SRAM, such as 256K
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

    /// What makes the command streams
    #[arg(long, help_heading = VELA, default_value = "own", ignore_case = true)]
    backend: Maker,

    #[command(flatten)]
    vela: ProgramArgs,

    /// Keep each part's .tosa file, with its schedule or Vela's files, in DIR/part_0 and so on
    #[arg(long, help_heading = VELA, value_name = "DIR")]
    keep: Option<PathBuf>,

    /// Flags as Vela takes them. Any but those of the board and --optimise means --backend vela
    #[arg(last = true, value_name = "VELA_FLAG")]
    vela_flags: Vec<OsString>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Maker {
    /// Our own back end, which needs nothing installed
    Own,
    /// One verified run of Arm's Vela for each part
    Vela,
}

impl BuildArgs {
    pub(super) fn options(&self) -> Result<Options, Failure> {
        let mut options = Options::default();
        options.rewrite = self.rewrite.options()?;
        let tosa = "`--target tosa` names no NPU; leave it out";
        let named = options.rewrite.check.target.npu().ok_or(tosa)?.accelerator;
        options.accelerator = named;
        if let Some(board) = &self.board {
            options.set_board(board);
        }
        let given = self.rewrite.criteria.target.is_given().then_some(named);
        options.accelerator = self.accelerator_config.or(given).unwrap_or(options.accelerator);
        options.goal = self.optimise;
        options.backend = match self.backend {
            Maker::Own => Backend::Own,
            Maker::Vela => Backend::Vela,
        };
        options.auto = self.auto;
        options.skip_verification = self.no_verify;
        options.max_sram = self.max_sram;
        options.max_flash = self.max_flash;
        options.max_cycles = self.max_cycles;
        (options.vela, options.vela_limits) = (self.vela.program(), self.vela.limits());
        let size = self.arena_cache_size.map(|size| size.to_string().into());
        let values = [
            ("--system-config", &self.system_config),
            ("--memory-mode", &self.memory_mode),
            ("--arena-cache-size", &size),
        ];
        let values = values.into_iter().filter_map(|(flag, value)| Some((flag, value.as_ref()?)));
        for (flag, value) in self.config.iter().map(|file| ("--config", file)).chain(values) {
            options.vela_flags.extend([flag.into(), value.clone()]);
        }
        options.vela_flags.extend_from_slice(&self.vela_flags);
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
            _ => "compiling".into(),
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
            REPORT
        }
        Error::Miscompiled(_) | Error::Internal(_) => REPORT,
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

/// Vela's own output is noise, unless the user asked it for a listing or us for more detail.
pub(super) fn show_log(log: &str, options: &Options) -> Result<(), Failure> {
    if options.asks_vela_for_details() || tracing::enabled!(tracing::Level::INFO) {
        io::eprint(log)?;
    }
    Ok(())
}
