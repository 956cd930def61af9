//! `verify`: a model against another, or against a command stream, on the same inputs.

use std::path::{Path, PathBuf};

use tosa_u55::files::Outputs;
use tosa_u55::interp::Tensor;
use tosa_u55::sim::Archive;
use tosa_u55::verify::{self, Obstacle, Options, Outcome, verify_with_progress};

use super::data::Given;
use super::io::{self, Input};
use super::run::{Limits, advice, binary, progress};
use super::shapes::ShapeArgs;
use super::{Failure, Status, npy};

const INPUTS: &str = "Inputs";

#[derive(clap::Args)]
pub(super) struct Args {
    /// The original model
    before: PathBuf,

    /// What should compute the same wherever BEFORE is defined: a model, or else a _vela.tflite, a
    /// NAME.bin or the .npz of `vela --output-format raw`, which is played on our simulator of the NPU
    after: PathBuf,

    /// Use your own data for an input, as `run` takes it, instead of generated values
    #[arg(long, value_name = "PORT=PATH", help_heading = INPUTS)]
    input: Vec<String>,

    /// Allow outputs to differ by N steps, and say how many differ and how often the top class changes
    #[arg(long, value_name = "N")]
    tolerance: Option<u64>,

    /// How many generated inputs to compare on [default: by the models' size]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..), help_heading = INPUTS)]
    trials: Option<u64>,

    /// The seed of the generated inputs
    #[arg(long, value_name = "S", default_value_t = 0, help_heading = INPUTS)]
    seed: u64,

    /// On a mismatch, save its inputs in this folder as input0.npy, input1.npy and so on
    #[arg(long, value_name = "DIR", help_heading = INPUTS)]
    save_inputs: Option<PathBuf>,

    /// Compare without BEFORE's quantize and dequantize steps, as `rewrite --integer-io` cuts them
    #[arg(long)]
    integer_io: bool,

    #[command(flatten)]
    board: binary::BoardArgs,

    #[command(flatten)]
    shapes: ShapeArgs,

    #[command(flatten)]
    limits: Limits,
}

pub(super) fn run(args: Args) -> Result<Status, Failure> {
    let files = [Input::open(&args.before)?, Input::open(&args.after)?];
    let before = args.shapes.model(&files[0])?;

    let mut options = Options::default();
    (options.trials, options.seed, options.limits) =
        (args.trials, args.seed, args.limits.options());
    (options.integer_io, options.tolerance) = (args.integer_io, args.tolerance);
    // If the model cannot run, the comparison says why.
    let given = match options.inputs_of(&before).map(npy::Port::list) {
        Ok(ports) => {
            let given = Given::read(&args.input, &ports)?;
            let named = given.tensors(&ports)?.into_iter().zip(ports);
            options.inputs = named.filter_map(|(tensor, port)| port.name.zip(tensor)).collect();
            given
        }
        Err(_) => Given(Vec::new()),
    };
    let compiled = binary::open(&files[1])?;
    let misfits = args.board.misfits(compiled.as_ref())?;
    for misfit in &misfits {
        io::print(&format!("it would fail on that board: {misfit}\n"))?;
    }
    let outcome = if let Some(binary) = &compiled {
        binary.verify(&before, &options, progress("verifying"))
    } else if Archive::is_npz(files[1].source.bytes()) {
        let archive = Archive::from_bytes(files[1].source.bytes())
            .map_err(|error| format!("{}: {error}", files[1].label))?;
        verify::stream(&before, &archive, &options, progress("verifying"))
    } else {
        let after = args.shapes.model(&files[1])?;
        verify_with_progress(&before, &after, &options, progress("verifying"))
    };
    let advice = match &outcome {
        Outcome::NotVerified(obstacle) => match obstacle {
            Obstacle::Input(reason) => return Err(reason.clone().into()),
            Obstacle::Unplayable(fault) => {
                return Err(format!("{}: {fault}", files[1].label).into());
            }
            Obstacle::Before(error) | Obstacle::After(error) | Obstacle::Model(error) => {
                advice(error)
            }
            Obstacle::FloatPort { .. } => {
                "; floats cannot be compared with integers, so if AFTER was made with \
                 --integer-io, verify with --integer-io too"
            }
            _ => "",
        },
        _ => "",
    };
    io::print(&format!("{outcome}{advice}\n{}", given.blame(&outcome)))?;
    if let (Outcome::Mismatch(mismatch), Some(folder)) = (&outcome, &args.save_inputs) {
        save(&mismatch.inputs, folder, &args)?;
    }
    Ok(if outcome.is_equal() && misfits.is_empty() { Status::Success } else { Status::Illegal })
}

/// Files go by position, because a tensor's name may be any text.
fn save(inputs: &[(String, Tensor)], folder: &Path, args: &Args) -> Result<(), Failure> {
    let path = |position| folder.join(format!("input{position}.npy"));
    let mut files = Outputs::new();
    files.create_folders().protect(&args.before).protect(&args.after);
    for (position, (_, tensor)) in inputs.iter().enumerate() {
        let bytes = npy::encode(tensor.dtype(), false, tensor.shape(), tensor.elements());
        files.add(path(position), |out| out.write_all(&bytes))?;
    }
    files.commit()?;
    for (position, (name, _)) in inputs.iter().enumerate() {
        io::print(&format!("saved the input {name:?} as {}\n", io::label(&path(position))))?;
    }
    Ok(())
}
