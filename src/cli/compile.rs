//! `compile`: from a model to sources that firmware links.

use std::path::PathBuf;

use tosa_u55::firmware::{self, Compiled, Language};

use super::build::{self, BuildArgs};
use super::io::{self, Input};
use super::{Failure, Status, output, render};

/// A model can have thousands of changes. `rewrite --format json` lists them all.
const CHANGES_SHOWN: usize = 20;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A .tosa or .tflite file, or the text form
    file: PathBuf,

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
    args.output.tell(&changes(&compiled))?;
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

/// Those that cost much and everything about ports are always shown.
fn changes(compiled: &Compiled) -> String {
    let all = compiled.changes.iter().enumerate();
    let shown = all.filter(|(at, change)| *at < CHANGES_SHOWN || change.expensive);
    let mut lines: Vec<String> = shown.map(|(_, change)| change.to_string()).collect();
    let hidden = compiled.changes.len() - lines.len();
    lines.extend((hidden > 0).then(|| format!("and {hidden} more operators were replaced")));
    lines.extend(compiled.optimizations.iter().map(ToString::to_string));
    lines.extend(compiled.retyped_ports.iter().map(ToString::to_string));
    lines.extend(compiled.quantized_ports.iter().map(ToString::to_string));
    lines.into_iter().map(|line| line + "\n").collect()
}
