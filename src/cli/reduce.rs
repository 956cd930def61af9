//! `reduce`.

use super::{Failure, Status};

#[derive(clap::Args)]
pub(super) struct Args {}

pub(super) fn run(_: Args) -> Result<Status, Failure> {
    Err("not implemented".into())
}
