//! `convert`: a model from one form to the other.

use std::path::PathBuf;

use super::io::{self, Destination, Form, Input};
use super::shapes::ShapeArgs;
use super::{Failure, Status};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A .tosa file, the text form, or a .tflite file
    file: PathBuf,

    #[command(flatten)]
    destination: Destination,

    #[command(flatten)]
    shapes: ShapeArgs,
}

pub(super) fn run(args: Args) -> Result<Status, Failure> {
    let input = Input::open(&args.file)?;

    let to_tosa = input.source.is_text() || input.source.is_tflite();
    let model = args.shapes.model(&input)?;
    args.destination.write_over(
        &args.file,
        &model,
        if to_tosa { Form::Tosa } else { Form::Text },
    )?;
    for caveat in model.caveats() {
        io::eprint(&format!("warning: {caveat}\n"))?;
    }
    Ok(Status::Success)
}
