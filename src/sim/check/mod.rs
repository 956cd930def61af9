//! Checks a stream against the hardware's rules without running it, so for all inputs at once.
//!
//! To pass means to stay inside what Vela does. That is stricter than the hardware, and no proof
//! that the hardware agrees. The time goes with the operations, not with their pixels.

mod bytes;
mod in_flight;
mod jobs;
mod limits;
mod mend;
#[cfg(test)]
mod tests;
mod violation;

pub(super) use in_flight::InFlight;
pub use mend::Mended;
pub(crate) use mend::synchronize;
use violation::Findings;
pub use violation::{Rule, Violation};

use self::limits::Limits;
use crate::isa::{Action, Chip, Commands, Space};

/// `sizes` are the bytes of regions 0, 1 and 2.
pub(super) fn violations(commands: &Commands, sizes: [u64; 3]) -> Vec<Violation> {
    let Commands { chip, operations, flaws, .. } = commands;
    let (limits, mut in_flight) = (Limits { chip, sizes }, InFlight::new(chip));
    let (mut findings, mut flaws) = (Findings::default(), flaws.iter().peekable());
    let mut tables = Tables { chip, loaded: 0 };
    for index in 0..=operations.len() {
        let operation = operations.get(index);
        findings.move_to(index, operation.map_or("stop", |operation| operation.name()));
        if let Some((_, flaw)) = flaws.next_if(|flaw| flaw.0 == index) {
            findings.add(Rule::Registers, flaw.to_string());
        }
        let Some(action) = operation.map(|operation| &operation.0) else { break };
        let is_in_bounds = match action {
            Action::Kernel(kernel) => limits.kernel(kernel, &mut findings),
            Action::Copy(transfer) => limits.copy(transfer, &mut findings),
            Action::KernelWait(_) | Action::CopyWait(_) => true,
        };
        if !is_in_bounds {
            continue;
        }
        if !tables.serve(action) {
            findings.add(Rule::Table, "uses a table that is not in SHRAM".into());
        }
        let needs = in_flight.start(index, action);
        for race in needs.races {
            let (other, space) = (race.other, race.space);
            let what = format!(
                "does not wait for operation {other}, which uses the same bytes of {space}"
            );
            findings.add(Rule::Wait, what);
        }
        if let (Some(safe), Action::Kernel(kernel)) = (needs.blockdep, action) {
            let given = kernel.blockdep;
            findings
                .add(Rule::Blockdep, format!("has BLOCKDEP {given}, where at most {safe} is safe"));
        }
    }
    findings.violations
}

/// Which parts of the tables' memory a copy has filled.
struct Tables {
    chip: &'static Chip,
    /// A bit for each 16 bytes.
    loaded: u128,
}

impl Tables {
    /// Follows `action`, and returns whether it finds the table that it needs.
    fn serve(&mut self, action: &Action) -> bool {
        match action {
            Action::Copy(transfer) if transfer.to.space == Space::Shram => {
                let span = transfer.span(&transfer.to);
                if transfer.bytes() >= span.end - span.start {
                    self.loaded |= self.bits(span.start, span.end);
                }
            }
            Action::Kernel(kernel) => match kernel.table() {
                Some(table) => return self.bits(table.start, table.end) & !self.loaded == 0,
                None if self.chip.shares_table_memory() => self.loaded = 0,
                None => {}
            },
            _ => {}
        }
        true
    }

    fn bits(&self, start: i64, end: i64) -> u128 {
        let from = |address: i64| {
            let unit = (address - self.chip.table_address(0)).max(0) / 16;
            u128::MAX.unbounded_shl(unit as u32)
        };
        from(start) & !from(end)
    }
}
