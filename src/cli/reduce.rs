//! `reduce`: a model that Vela gets wrong, cut down for a bug report.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tosa_u55::firmware::{Activity, Options, Progress, VelaLimits};
use tosa_u55::reduce::{Error, reduce};

use super::io::{self, Destination, Form, Input};
use super::shapes::ShapeArgs;
use super::target::TargetArgs;
use super::{Failure, Status, print_error};

#[derive(clap::Args)]
#[command(mut_arg("output", |arg| arg.help("The file to write")))]
pub(super) struct Args {
    /// A .tosa or .tflite file, or the text form
    file: PathBuf,

    #[command(flatten)]
    destination: Destination,

    #[command(flatten)]
    target: TargetArgs,

    #[command(flatten)]
    shapes: ShapeArgs,

    /// The Vela to run [default: as for compile]
    #[arg(long, help_heading = "Vela", value_name = "PATH")]
    vela: Option<PathBuf>,

    /// Count a run of Vela that takes longer as a failure
    #[arg(long, help_heading = "Vela", value_name = "SECONDS")]
    #[arg(default_value_t = VelaLimits::default().time.as_secs())]
    vela_timeout: u64,

    /// More flags for Vela
    #[arg(last = true, value_name = "VELA_FLAG")]
    vela_flags: Vec<OsString>,
}

pub(super) fn run(args: Args) -> Result<Status, Failure> {
    io::Writing::plan([&*args.file], [&*args.destination.output])?;
    let mut options = Options::default();
    let npu = args.target.target()?.npu().ok_or("`reduce` needs an NPU, not `--target tosa`")?;
    options.accelerator = npu.accelerator;
    options.vela = args.vela;
    options.vela_flags = args.vela_flags;
    options.vela_limits.time = Duration::from_secs(args.vela_timeout);
    options.progress = counter();

    let input = Input::open(&args.file)?;
    let outcome = reduce(&args.shapes.model(&input)?, &options);
    drop(options);
    let reduced = match outcome {
        Ok(reduced) => reduced,
        Err(Error::Vela(error)) => return Err(error.into()),
        Err(error) => {
            print_error(&format_args!("{}: {error}", input.label));
            return Ok(Status::Illegal);
        }
    };
    args.destination.write(&reduced.model, Form::Text)?;
    io::eprint(&format!("{}: {reduced}\n", npu.accelerator))?;
    if reduced.original_constants > 0 {
        io::eprint(&format!(
            "warning: the fault needs {} of the model's own constants; look at them before you \
             share the file\n",
            reduced.original_constants
        ))?;
    }
    Ok(Status::Success)
}

/// Counts the runs of Vela on a terminal, until it is dropped.
fn counter() -> Progress {
    let style = ProgressStyle::with_template("{elapsed} reducing: {pos} runs of Vela");
    let line = ProgressBar::no_length().with_finish(ProgressFinish::AndClear);
    line.set_style(style.expect("the template is valid"));
    Progress::new(move |activity| line.inc((activity == Activity::Compiling).into()))
}
