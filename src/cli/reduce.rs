//! `reduce`: a model that `compile` or Vela gets wrong, cut down for a bug report.

use std::path::PathBuf;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tosa_u55::reduce::{Error, reduce_while, reduce_with_progress};
use tosa_u55::{Model, firmware};

use super::io::{self, Destination, Form, Input};
use super::render::counted;
use super::shapes::ShapeArgs;
use super::target::TargetArgs;
use super::vela::VelaArgs;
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

    #[command(flatten)]
    vela: VelaArgs,
}

pub(super) fn run(args: Args) -> Result<Status, Failure> {
    io::Writing::plan([&*args.file], [&*args.destination.output])?;
    let npu = args.target.target()?.npu().ok_or("`reduce` needs an NPU, not `--target tosa`")?;

    let input = Input::open(&args.file)?;
    let (model, runs) = (args.shapes.model(&input)?, counter());
    let mut build = firmware::Options::default();
    (build.accelerator, build.auto) = (npu.accelerator, true);
    let fails = |model: &Model<'_>| {
        runs.inc(1);
        let error = firmware::build(model, &build).err();
        matches!(error, Some(firmware::Error::Miscompiled(_) | firmware::Error::Internal(_)))
    };
    let ours = reduce_while(&model, fails).transpose();
    let is_ours = ours.is_some();
    let settings = args.vela.settings(npu.accelerator);
    let outcome = ours.unwrap_or_else(|| reduce_with_progress(&model, settings, || runs.inc(1)));
    drop(runs);
    let reduced = match outcome {
        Ok(reduced) => reduced,
        Err(Error::Vela(error)) => return Err(error.into()),
        Err(error) => {
            print_error(&format_args!("{}: {error}", input.label));
            return Ok(Status::Illegal);
        }
    };
    args.destination.write(&reduced.model, Form::Text)?;
    let [before, after] = reduced.operators.map(|count| counted(count, "operator"));
    let line = match is_ours {
        true => format!("reduced {before} to {after}; `compile --auto` goes wrong on it"),
        false => reduced.to_string(),
    };
    io::eprint(&format!("{}: {line}\n", npu.accelerator))?;
    if reduced.original_constants > 0 {
        io::eprint(&format!(
            "warning: the fault needs {} of the model's own constants; look at them before you \
             share the file\n",
            reduced.original_constants
        ))?;
    }
    Ok(Status::Success)
}

/// Counts the trials on a terminal, until it is dropped.
fn counter() -> ProgressBar {
    let style = ProgressStyle::with_template("{elapsed} reducing: {pos} trials");
    let line = ProgressBar::no_length().with_finish(ProgressFinish::AndClear);
    line.set_style(style.expect("the template is valid"));
    line
}
