//! `hunt --rewrite`: gives Vela what `rewrite --emulate` writes, to find faults that no rule knows.

use std::ops::Range;
use std::path::Path;

use tosa_u55::rewrite::Options;
use tosa_u55::target::{Accelerator, Npu, Target};
use tosa_u55::vela::{Settings, Vela, Verdict};
use tosa_u55::{generate, rewrite};

use crate::cli::{Failure, Status, io};

/// Fails if Vela gets a rewritten network wrong, which the `rewrite` command would then refuse.
pub(super) fn run(
    seeds: Range<u64>,
    optimize: bool,
    save: Option<&Path>,
    mut settings: Settings,
) -> Result<Status, Failure> {
    let mut options = Options::default();
    (options.emulate, options.optimize) = (true, optimize);
    let mut velas = Vec::new();
    for accelerator in Accelerator::ALL {
        settings.accelerator = accelerator;
        velas.push((accelerator, Vela::find(&settings)?));
    }
    let (mut right, mut rejected, mut wrong, mut unchecked) = (0, 0, 0, 0);
    for seed in seeds {
        let (accelerator, vela) = &velas[(seed % velas.len() as u64) as usize];
        let model = generate::network(seed);
        options.check.target = Target::Npu(Npu::new(*accelerator));
        let verdict = match rewrite(&model, &options) {
            Ok(rewritten) => vela.check_rewritten(&rewritten, |_| {})?,
            Err(error) => {
                rejected += 1;
                let codes: Vec<_> = error.report.errors().map(|finding| finding.code).collect();
                io::print(&format!(
                    "seed {seed} on {accelerator}: no cure for {}\n",
                    codes.join(", ")
                ))?;
                continue;
            }
        };
        match verdict {
            Verdict::Right(_) => {
                right += 1;
                continue;
            }
            Verdict::Wrong { .. } => wrong += 1,
            _ => unchecked += 1,
        }
        io::print(&format!("seed {seed} on {accelerator}: {verdict}\n"))?;
        super::save_network(save, seed, &model)?;
    }
    io::print(&format!(
        "{right} right, {rejected} refused by a rule, {wrong} refused for Vela's stream, \
         {unchecked} not checked\n"
    ))?;
    Ok(if wrong == 0 { Status::Success } else { Status::Illegal })
}
