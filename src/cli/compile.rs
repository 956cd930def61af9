//! `compile`: from a model to sources that firmware links.

use std::path::PathBuf;

use tosa_u55::firmware::{self, Compiled, Error, Language};
use tosa_u55::verify::Outcome;

use super::build::{self, BuildArgs};
use super::data::Given;
use super::io::{self, Input};
use super::run::{binary, progress};
use super::{Failure, Status, output, render};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A .tosa or .tflite file, or the text form
    file: PathBuf,

    /// Also check the firmware on your own data for an input, as `run` takes it
    #[arg(long, value_name = "PORT=PATH", conflicts_with = "no_verify")]
    input: Vec<String>,

    #[command(flatten)]
    output: output::Flags,

    #[command(flatten)]
    build: BuildArgs,
}

pub(super) fn run(args: Args) -> Result<Status, Failure> {
    let mut options = args.build.options()?;
    options.descriptions = args.output.descriptions()?;
    options.self_test = args.output.self_test;
    options.protected.extend((!io::is_stream(&args.file)).then(|| args.file.clone()));
    options.protected.extend(args.output.inputs());
    let output = args.output.output(&args.file)?;
    options.tflite = output.language == Language::Tflite;
    options.auto |= options.tflite;
    output.validate_against(&options.protected)?;

    let input = Input::open(&args.file)?;
    let model = args.build.model(&input)?;
    let mut compiled = match build::with_progress(&options, |shown| firmware::build(&model, shown))
    {
        Ok(compiled) => compiled,
        Err(error) => return build::fail(&input.label, error, &options),
    };
    if !args.input.is_empty() {
        let ports = binary::ports(compiled.inputs());
        let given = Given::read(&args.input, &ports)?;
        options.protected.extend(given.files().filter(|path| !io::is_stream(path)).map(Into::into));
        let outcome = compiled.verify(&given.tensors(&ports)?, progress("verifying"));
        io::eprint(&given.blame(&outcome))?;
        let coverage = match outcome {
            Outcome::Equal(coverage) => coverage,
            Outcome::Mismatch(_) => {
                return build::fail(&input.label, Error::Miscompiled(outcome.into()), &options);
            }
            _ => return Err(format!("{}: on your inputs, {outcome}", input.label).into()),
        };
        let (count, left_out) = (coverage.compared, coverage.discarded);
        let verdict = compiled.verified.get_or_insert_default();
        *verdict += &format!("; and on {count} of your own");
        verdict.extend(
            (left_out > 0).then(|| format!(", not on {left_out} where the model has no result")),
        );
    }
    if tracing::enabled!(tracing::Level::INFO) {
        args.output.tell(&changes(&compiled))?;
    }
    build::show_log(&compiled.log, &options)?;
    io::eprint(&render::short(&input.label, &compiled.report))?;
    for warning in &compiled.warnings {
        io::eprint(&format!("warning: {}: {warning}\n", input.label))?;
    }
    compiled.dependencies.splice(..0, options.protected);
    compiled.dependencies.extend(std::env::current_exe());
    if !options.tflite {
        compiled.notes.extend(compiled.advice(&output)?);
    }
    args.output.finish(&compiled, &output)?;
    Ok(Status::Success)
}

fn changes(compiled: &Compiled) -> String {
    let changes = compiled.changes.iter().map(|change| format!("{change}\n"));
    changes.chain(compiled.optimizations.iter().map(|it| format!("{it}\n"))).collect()
}
