//! `profile`: where the cycles and the memory go.

use std::path::PathBuf;

use serde::Serialize;
use tosa_u55::profile::Profile;

use super::build::{self, BuildArgs};
use super::io::{self, Input, Writing};
use super::run::binary;
use super::{Failure, Status, render};

/// The lines of the table that fit a screen.
const SHOWN: usize = 20;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A .tosa or .tflite file, or the text form; or a _vela.tflite or NAME.bin, which is priced as it is
    file: PathBuf,

    /// What to write [default: by OUT's extension, or else text]
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    format: Option<Format>,

    /// The file to write
    #[arg(short, long, value_name = "OUT", default_value = "-")]
    output: PathBuf,

    /// List every operator that costs anything, and not only the largest 20
    #[arg(long)]
    all: bool,

    #[command(flatten)]
    build: BuildArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// A table, the largest first, and advice
    Text,
    /// Every operator, the timeline and the advice
    Json,
    /// A chart of the live SRAM over one run
    Svg,
}

#[derive(Serialize)]
struct Document<'p> {
    version: u32,
    #[serde(flatten)]
    profile: &'p Profile,
}

pub(super) fn run(args: Args) -> Result<Status, Failure> {
    let mut options = args.build.options()?;
    options.protected.extend((!io::is_stream(&args.file)).then(|| args.file.clone()));
    let mut writing = Writing::plan([&*args.file], [&*args.output])?;
    let input = Input::open(&args.file)?;
    let extension = args.output.extension().unwrap_or_default().to_string_lossy();
    let by_extension = <Format as clap::ValueEnum>::from_str(&extension, true).ok();
    let format = args.format.or(by_extension).unwrap_or(Format::Text);
    let text = if let Some(binary) = binary::open(&input)? {
        let board = options.board_of(&binary)?;
        for misfit in binary.misfits(&board) {
            io::eprint(&format!("warning: {}: {misfit}\n", input.label))?;
        }
        match format {
            Format::Text => binary::profile_text(&binary, &board),
            Format::Json => render::json(&binary::profile_json(&binary, &board))?,
            Format::Svg => return Err("only a model has a chart, not a compiled file".into()),
        }
    } else {
        let model = args.build.model(&input)?;
        let profile = match build::with_progress(&options, |shown| Profile::of(&model, shown)) {
            Ok(profile) => profile,
            Err(error) => return build::fail(&input.label, error, &options),
        };
        match format {
            Format::Text => profile.table(if args.all { usize::MAX } else { SHOWN }),
            Format::Json => {
                render::json(&Document { version: render::JSON_VERSION, profile: &profile })?
            }
            Format::Svg => profile.to_svg(),
        }
    };
    writing.add(&args.output, text.as_bytes())?;
    writing.finish()?;
    Ok(Status::Success)
}
