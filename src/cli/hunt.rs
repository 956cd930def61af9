//! `hunt`, for contributors: builds generated networks, to find faults that no rule knows.

mod firmware;
mod vela;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use tosa_u55::Model;
use tosa_u55::firmware::{Goal, Options};

use super::{Failure, Status, io};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The first seed. Seed N is built for the NPU at N mod 6, from the smallest to the largest
    #[arg(long, default_value_t = 0)]
    from: u64,

    /// How many seeds to try
    #[arg(long, default_value_t = 60)]
    seeds: u64,

    /// Build nothing, but check Vela's stream for what `rewrite --emulate` writes
    #[arg(long, conflicts_with_all = ["auto", "optimise"])]
    rewrite: bool,

    /// Optimize each network too
    #[arg(long)]
    optimize: bool,

    /// Build as `compile --auto` does
    #[arg(long)]
    auto: bool,

    /// Performance or Size
    #[arg(long, value_name = "GOAL", default_value = "Performance")]
    optimise: Goal,

    /// Write each network that was refused to DIR/SEED.tir
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,

    /// The Vela to run [default: as for compile]
    #[arg(long, value_name = "PATH")]
    vela: Option<PathBuf>,

    /// More flags for Vela
    #[arg(last = true, value_name = "VELA_FLAG")]
    vela_flags: Vec<OsString>,
}

/// Fails if any network is refused.
pub(super) fn run(args: Args) -> Result<Status, Failure> {
    let mut options = Options::default();
    (options.auto, options.rewrite.emulate, options.rewrite.optimize) =
        (args.auto, true, args.optimize);
    (options.vela, options.vela_flags, options.goal) = (args.vela, args.vela_flags, args.optimise);
    let seeds = args.from..args.from.saturating_add(args.seeds);
    if args.rewrite {
        return vela::run(seeds, args.optimize, args.save.as_deref(), (&options).into());
    }
    firmware::run(seeds, args.save.as_deref(), &options)
}

/// Writes the network of `seed` to the folder of `--save`, if there is one.
fn save_network(folder: Option<&Path>, seed: u64, model: &Model<'_>) -> Result<(), Failure> {
    if let Some(folder) = folder {
        std::fs::create_dir_all(folder)?;
        io::write(&folder.join(format!("{seed}.tir")), model.to_text()?.as_bytes())?;
    }
    Ok(())
}
