//! `convert`: a model from one form to the other.

use std::path::PathBuf;

use super::io::{Destination, Form, Input};
use super::{Failure, Status};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A .tosa file or the text form
    file: PathBuf,

    #[command(flatten)]
    destination: Destination,
}

pub(super) fn run(args: Args) -> Result<Status, Failure> {
    let input = Input::open(&args.file)?;
    let other_form = if input.source.is_text() { Form::Tosa } else { Form::Text };
    args.destination.write(&input.model()?, other_form)?;
    Ok(Status::Success)
}
