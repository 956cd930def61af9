//! `run`: one inference in the interpreter.

use std::fmt::Write;
use std::path::PathBuf;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tosa_u55::interp::{self, Interpreter, Port, Tensor};

use super::io::{self, Input};
use super::shapes::ShapeArgs;
use super::{Failure, Status, npy, print_error};

/// How many elements of an output are printed.
const SHOWN: usize = 32;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A .tosa file or the text form
    file: PathBuf,

    /// The .npy file for an input; NAME= may be left out if there is only one
    #[arg(long, value_name = "NAME=FILE")]
    input: Vec<String>,

    /// The .npy file to write an output to. With none, the outputs are printed
    #[arg(long, value_name = "NAME=FILE")]
    output: Vec<String>,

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
    max_iterations: u64,

    /// Refuse a model whose live tensors take more than this many MiB
    #[arg(long, value_name = "MIB", default_value_t = interp::Options::default().max_memory >> 20)]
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
    let model = args.shapes.model(&input)?;
    let refuse = |error: interp::Error| {
        print_error(&format_args!("{}: {error}{}", input.label, advice(&error)));
        Ok(Status::Illegal)
    };
    let mut interpreter = match Interpreter::new(&model, &args.limits.options()) {
        Ok(interpreter) => interpreter,
        Err(error) => return refuse(error),
    };
    let destinations = args.output.iter().map(|it| npy::bind(it, "output", interpreter.outputs()));
    let destinations = destinations.collect::<Result<Vec<_>, _>>()?;
    let given = npy::read_inputs(&args.input, interpreter.inputs())?;
    let inputs = given.into_iter().zip(interpreter.inputs()).map(|(tensor, port)| {
        tensor.ok_or_else(|| format!("the input {port} is missing; give it as --input NAME=FILE"))
    });
    let inputs = inputs.collect::<Result<Vec<_>, _>>()?;
    let outputs = match interpreter.run_with_progress(&inputs, progress("running")) {
        Ok(outputs) => outputs,
        // Arm's own test data overflows a bias, and comes with the reference model's results.
        Err(interp::Error::Undefined(fault)) if !args.strict && fault.operator.contains("CONV") => {
            let mut options = args.limits.options();
            options.tolerate_bias_overflow = true;
            let outputs = Interpreter::new(&model, &options)
                .and_then(|mut it| it.run_with_progress(&inputs, progress("running")));
            let Ok(outputs) = outputs else { return refuse(interp::Error::Undefined(fault)) };
            io::eprint(&format!(
                "warning: {}: the result is undefined: {fault}; the outputs are those of Arm's \
                 reference model, which does not check the addition of a bias\n",
                input.label
            ))?;
            outputs
        }
        Err(error) => return refuse(error),
    };
    for (position, path) in &destinations {
        npy::write(path, &outputs[*position])?;
    }
    if destinations.is_empty() {
        io::print(&interpreter.outputs().iter().zip(&outputs).map(show).collect::<String>())?;
    }
    Ok(Status::Success)
}

/// The flag that lifts the limit behind `error`, as the end of a message.
pub(super) fn advice(error: &interp::Error) -> &'static str {
    match error {
        interp::Error::LoopBound(_) => "; --max-iterations raises the bound",
        interp::Error::Memory { .. } => "; --max-memory raises it",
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

fn show((port, tensor): (&Port, &Tensor)) -> String {
    let mut line = format!("{port} =");
    for element in tensor.elements().take(SHOWN) {
        let _ = write!(line, " {element}");
    }
    if let more @ 1.. = tensor.elements().len().saturating_sub(SHOWN) {
        let _ = write!(line, " and {more} more; --output saves them all");
    }
    line + "\n"
}
