//! `hunt`: builds generated networks, on every NPU and in every memory mode, to find our faults.

use std::ops::Range;
use std::path::Path;

use tosa_u55::firmware::{self, Error, Options};
use tosa_u55::generate;
use tosa_u55::isa::{Accelerator, Family};

use crate::cli::{Failure, Status, io};

/// Fails if any network is refused, as one is whose firmware would be wrong.
pub(super) fn run(
    seeds: Range<u64>,
    save: Option<&Path>,
    given: &Options,
) -> Result<Status, Failure> {
    let mut refused = 0;
    for seed in seeds.clone() {
        let (model, mut options) = (generate::network(seed), given.clone());
        options.accelerator = Accelerator::ALL[(seed % 6) as usize];
        let memories: &[&str] = match (seed / 6 % 4, options.accelerator.family()) {
            _ if !given.vela_flags.is_empty() => &[],
            (1, _) => &["--memory-mode", "Sram_Only"],
            (2, Family::U65) => &["--memory-mode", "Shared_Sram"],
            (2, _) => &["--system-config", "Ethos_U55_Deep_Embedded"],
            (3, _) => &["--arena-cache-size", "2048"],
            _ => &[],
        };
        options.vela_flags.extend(memories.iter().map(Into::into));
        match firmware::build(&model, &options) {
            Ok(_) => continue,
            Err(error @ (Error::Usage(_) | Error::VelaUnusable(_))) => return Err(error.into()),
            Err(error) => {
                let (npu, flags) = (options.accelerator, memories.join(" "));
                io::print(&format!("seed {seed} on {npu} {flags}: {error}\n"))?;
            }
        }
        refused += 1;
        super::save_network(save, seed, &model)?;
    }
    io::print(&format!("{} networks: {refused} refused\n", seeds.end - seeds.start))?;
    Ok(if refused == 0 { Status::Success } else { Status::Illegal })
}
