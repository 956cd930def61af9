//! Adds the waits that a command stream lacks.
//!
//! Vela takes the second image of a batch of two for an empty range of bytes (`ToMemoryAccess` in
//! `ethos_u55_register_cs_generator.cpp`). So it can start a copy into memory that an operation is
//! still using. That depends on where the tensors lie, which no rule on a graph can foresee.

use super::archive::Archive;
use super::fault::FaultKind;
use super::hazards::InFlight;
use crate::isa::{self, Action, Operation};

impl Archive {
    /// Puts a wait before each operation that races with an earlier one, and returns how many
    /// there were. A stream that is wrong in a plainer way is left for playing it to show.
    pub(crate) fn add_missing_waits(&mut self) -> usize {
        let Some((payload, added)) = self.with_waits().filter(|it| it.1 > 0) else { return 0 };
        self.payload = payload;
        added
    }

    fn with_waits(&self) -> Option<(Vec<u8>, usize)> {
        let isa::Commands { chip: hardware, operations, .. } = isa::decode(&self.payload).ok()?;
        let sizes = [self.scratch_size, self.fast_scratch_size, self.weights.len() as u64];
        let largest = sizes.into_iter().fold(hardware.shram_bytes() as u64, u64::max) as i64;
        let (mut in_flight, mut waits) = (InFlight::new(hardware), Vec::new());
        for (index, Operation(action)) in operations.iter().enumerate() {
            in_flight.stays_below(action, largest).then_some(())?;
            while let Err(FaultKind::MissingWait { other, .. }) = in_flight.start(index, action) {
                let wait = match operations[other] {
                    Operation(Action::Copy(_)) => &Action::CopyWait(0),
                    _ => &Action::KernelWait(0),
                };
                in_flight.start(index, wait).ok()?;
                waits.push(Operation(wait.clone()));
            }
            waits.push(Operation(action.clone()));
        }
        Some((isa::encode(hardware.accelerator, &waits), waits.len() - operations.len()))
    }
}
