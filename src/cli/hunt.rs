//! `hunt`, for contributors: builds generated networks, to find faults that no rule knows.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use tosa_u55::check::{self, Rule};
use tosa_u55::firmware::{self, Error, Options};
use tosa_u55::generate;
use tosa_u55::target::{Accelerator, Npu, Target};

use super::{Failure, Status, io};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The first seed. Seed N is built for the NPU at N mod 6, from the smallest to the largest
    #[arg(long, default_value_t = 0)]
    from: u64,

    /// How many seeds to try
    #[arg(long, default_value_t = 60)]
    seeds: u64,

    /// Optimize each network too
    #[arg(long)]
    optimize: bool,

    /// Write each network that needed the automatic cure, or was refused, to DIR/SEED.tir
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,

    /// The Vela to run [default: as for compile]
    #[arg(long, value_name = "PATH")]
    vela: Option<PathBuf>,

    /// More flags for Vela
    #[arg(last = true, value_name = "VELA_FLAG")]
    vela_flags: Vec<OsString>,
}

/// Fails if any network is refused. One that the automatic cure rescues is only reported.
pub(super) fn run(args: Args) -> Result<Status, Failure> {
    let mut options = Options::default();
    (options.rewrite.emulate, options.rewrite.optimize) = (true, args.optimize);
    (options.vela, options.vela_flags) = (args.vela, args.vela_flags);
    let (mut predicted, mut rescued, mut refused) = (0, 0, 0);
    let mut faults = BTreeMap::<_, u64>::new();
    for seed in args.from..args.from.saturating_add(args.seeds) {
        let model = generate::network(seed);
        options.accelerator = Accelerator::ALL[(seed % 6) as usize];
        let target = Target::Npu(Npu::new(options.accelerator));
        let report = tosa_u55::check(&model, &check::Options::new(target));
        let rules = report.findings.iter().filter_map(|finding| Rule::find(finding.code));
        let known: Vec<_> = rules.filter(|rule| rule.cause().is_some()).collect();
        predicted += u64::from(!known.is_empty());
        known.iter().for_each(|rule| *faults.entry(rule.code).or_default() += 1);

        let news = match firmware::build(&model, &options) {
            Ok(compiled) if compiled.rescues == 0 => continue,
            Ok(compiled) => {
                rescued += 1;
                compiled.notes.join("; ")
            }
            Err(error @ (Error::Usage(_) | Error::VelaUnusable(_))) => return Err(error.into()),
            Err(error) => {
                refused += 1;
                format!("refused: {error}")
            }
        };
        io::print(&format!("seed {seed} on {}: {news}\n", options.accelerator))?;
        if let Some(folder) = &args.save {
            std::fs::create_dir_all(folder)?;
            io::write(&folder.join(format!("{seed}.tir")), model.to_text()?.as_bytes())?;
        }
    }
    let faults: Vec<_> = faults.iter().map(|(code, count)| format!("{count} {code}")).collect();
    io::print(&format!(
        "{} networks: {refused} refused, {rescued} needed the automatic cure, and `check` had \
         predicted a fault in {predicted} ({})\n",
        args.seeds,
        faults.join(", ")
    ))?;
    Ok(if refused == 0 { Status::Success } else { Status::Illegal })
}
