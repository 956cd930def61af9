//! `run`: a model in the interpreter, or a command stream on the simulator.

pub(super) mod binary;
mod job;
mod stream;

use std::path::PathBuf;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tosa_u55::binary::Binary;
use tosa_u55::check::DYNAMIC_SHAPE;
use tosa_u55::interp::{self, Interpreter};
use tosa_u55::sim::Archive;
use tosa_u55::{Meaning, Model};

use super::io::{self, Input};
use super::npy::Port;
use super::shapes::ShapeArgs;
use super::{Failure, Status, print_error};
use job::Job;
pub(super) use stream::Compiled;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A model, a _vela.tflite, a NAME.bin, or the .npz file of `vela --output-format raw`
    file: PathBuf,

    /// The data for an input, by its name or number; PORT= may be left out if there is only one.
    /// PATH is a .npy file with one frame, a sequence or a batch; raw bytes; or a folder of such
    /// files. Floats are quantized for a port that has a scale
    #[arg(long, value_name = "PORT=PATH", help_heading = "Ports")]
    input: Vec<String>,

    /// The .npy file to write an output to. With none, the outputs are printed
    #[arg(long, value_name = "PORT=FILE", help_heading = "Ports")]
    output: Vec<String>,

    /// Feed an output to an input in the next frame. The input starts from its file, or from zeros
    #[arg(long, value_name = "OUTPUT=INPUT", help_heading = "Ports")]
    state: Vec<String>,

    /// Run this many frames, where no input is a sequence
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    #[arg(help_heading = "Ports")]
    frames: Option<u32>,

    /// Fail where adding a convolution's bias overflows, instead of warning and giving the value
    /// of Arm's reference model
    #[arg(long)]
    strict: bool,

    #[command(flatten)]
    shapes: ShapeArgs,

    #[command(flatten)]
    limits: Limits,
}

/// The interpreter's adjustable limits.
#[derive(clap::Args)]
pub(super) struct Limits {
    /// Stop once WHILE_LOOP bodies have run this often in one inference
    #[arg(long, value_name = "N", default_value_t = interp::Options::default().max_iterations)]
    #[arg(help_heading = "Limits")]
    max_iterations: u64,

    /// Refuse a model whose live tensors take more than this many MiB
    #[arg(long, value_name = "MIB", default_value_t = interp::Options::default().max_memory >> 20)]
    #[arg(help_heading = "Limits")]
    max_memory: u64,
}

impl Limits {
    pub(super) fn options(&self) -> interp::Options {
        let mut options = interp::Options::default();
        options.max_iterations = self.max_iterations;
        options.max_memory = self.max_memory.saturating_mul(1 << 20);
        options
    }
}

pub(super) fn run(args: Args) -> Result<Status, Failure> {
    let input = Input::open(&args.file)?;
    let refusal = match binary::open(&input)? {
        Some(binary) => play(&args, &binary)?,
        None if Archive::is_npz(input.source.bytes()) => simulate(&args, &input)?,
        None => interpret(&args, &args.shapes.model(&input)?, &input)?,
    };
    let Some(reason) = refusal else { return Ok(Status::Success) };
    print_error(&format_args!("{}: {reason}", input.label));
    Ok(Status::Illegal)
}

/// Returns why the file has no result, if it has none.
fn play(args: &Args, binary: &Binary) -> Result<Option<String>, Failure> {
    let mut player = match binary.player(&args.limits.options()) {
        Ok(player) => player,
        Err(fault) => return Ok(Some(fault.to_string())),
    };
    let job = Job::new(args, binary::ports(binary.inputs()), binary::ports(binary.outputs()))?;
    match job.play(&mut |inputs, _| player.run(inputs)) {
        Ok(frames) => job.deliver(&frames, true).map(|()| None),
        Err((frame, fault)) => Ok(Some(format!("{frame}{fault}"))),
    }
}

/// Returns why the stream has no result, if it has none.
fn simulate(args: &Args, input: &Input) -> Result<Option<String>, Failure> {
    let compiled = Compiled::read(input)?;
    let job = Job::new(args, compiled.inputs(), compiled.outputs())?;
    let mut board = compiled.power_on();
    match job.play(&mut |inputs, progress| board.infer(inputs, progress)) {
        Ok(frames) => job.deliver(&frames, false).map(|()| None),
        Err((frame, fault)) => Ok(Some(format!("{frame}{fault}"))),
    }
}

/// Returns why the model has no result, if it has none.
fn interpret(args: &Args, model: &Model<'_>, input: &Input) -> Result<Option<String>, Failure> {
    let label = &input.label;
    let mut options = args.limits.options();
    let mut interpreter = match Interpreter::new(model, &options) {
        Ok(interpreter) => interpreter,
        Err(error) => return Ok(Some(format!("{error}{}", advice(&error)))),
    };
    let ports = |ports: &[interp::Port], meanings: Vec<Meaning>| {
        Port::list(ports.iter().cloned().zip(meanings))
    };
    let inputs = ports(interpreter.inputs(), model.input_meanings());
    let job = Job::new(args, inputs, ports(interpreter.outputs(), model.output_meanings()))?;
    let play = |interpreter: &mut Interpreter<'_>| {
        job.play(&mut |inputs, progress| interpreter.run_with_progress(inputs, progress))
    };
    let (frame, error) = match play(&mut interpreter) {
        Ok(frames) => return job.deliver(&frames, input.source.is_tflite()).map(|()| None),
        Err(failure) => failure,
    };
    // Arm's own test data overflows a bias, and comes with the reference model's results.
    options.tolerate_bias_overflow = true;
    if matches!(error, interp::Error::Undefined(_))
        && !args.strict
        && let Ok(frames) = play(&mut Interpreter::new(model, &options)?)
    {
        io::eprint(&format!(
            "warning: {label}: {frame}{error}; the outputs are those of Arm's reference model, \
             which does not check the addition of a bias\n"
        ))?;
        return job.deliver(&frames, input.source.is_tflite()).map(|()| None);
    }
    Ok(Some(format!("{frame}{error}{}", advice(&error))))
}

/// The flag that lifts the limit behind `error`, as the end of a message.
pub(super) fn advice(error: &interp::Error) -> &'static str {
    match error {
        interp::Error::LoopBound(_) => "; --max-iterations raises the bound",
        interp::Error::Memory { .. } => "; --max-memory raises it",
        interp::Error::Invalid(report)
            if report.errors().any(|finding| finding.code == DYNAMIC_SHAPE) =>
        {
            ", with `--batch 1` or `--input-shape NAME=1x49x10x1`"
        }
        _ => "",
    }
}

/// Takes the share of the work done. On a terminal a bar appears after half a second, and goes
/// when this is dropped.
pub(super) fn progress(activity: &'static str) -> impl FnMut(f64) {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent:>3}% {elapsed}");
    let bar = ProgressBar::new(1000).with_message(activity).with_finish(ProgressFinish::AndClear);
    bar.set_style(style.expect("the template is valid"));
    move |done| {
        if bar.elapsed().as_millis() > 500 {
            bar.set_position((done * 1000.0) as u64);
        }
    }
}
