//! Gives operations the waits and the BLOCKDEP that they need.
//!
//! Vela's streams can lack both. It takes the second image of a batch of two for an empty range of
//! bytes (`ToMemoryAccess` in `ethos_u55_register_cs_generator.cpp`), and `CalcBlockDep` looks at
//! only one operand. That depends on where the tensors lie, which no rule on a graph can foresee.

use super::in_flight::InFlight;
use super::violation::Rule;
use crate::isa::{self, Accelerator, Action, Chip, Operation};
use crate::sim::archive::Archive;

/// What was changed in a stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mended {
    /// The waits that were added.
    pub waits: usize,
    /// The operations whose BLOCKDEP was lowered.
    pub blockdeps: usize,
}

/// Lowers each BLOCKDEP to the highest that is safe, and adds the laxest waits that prevent races.
pub(crate) fn synchronize(accelerator: Accelerator, operations: Vec<Operation>) -> Vec<Operation> {
    let mut in_flight = InFlight::new(Chip::of(accelerator));
    let needs: Vec<_> =
        operations.iter().enumerate().map(|(index, it)| in_flight.start(index, &it.0)).collect();
    let mut safe = Vec::with_capacity(operations.len());
    for (mut operation, needs) in operations.into_iter().zip(needs) {
        if let (Action::Kernel(kernel), Some(blockdep)) = (&mut operation.0, needs.blockdep) {
            kernel.blockdep = blockdep;
        }
        safe.extend(needs.races.into_iter().map(|race| Operation(race.wait)).chain([operation]));
    }
    safe
}

impl Archive {
    /// Adds the waits that its stream lacks, and lowers each BLOCKDEP that is too high.
    ///
    /// A stream that needs neither stays as it is. So does one that cannot be read, or whose
    /// registers or addresses are wrong: checking it shows that.
    pub fn mend(&mut self) -> Mended {
        let Ok(commands) = isa::decode(&self.payload) else { return Mended::default() };
        let violations = super::violations(&commands, self.sizes());
        let count = |rule| violations.iter().filter(|it| it.rule == rule).count();
        let mended = Mended { waits: count(Rule::Wait), blockdeps: count(Rule::Blockdep) };
        if mended == Mended::default() || count(Rule::Registers) + count(Rule::Bounds) > 0 {
            return Mended::default();
        }
        let accelerator = commands.chip.accelerator;
        self.payload = isa::encode(accelerator, &synchronize(accelerator, commands.operations));
        mended
    }
}
