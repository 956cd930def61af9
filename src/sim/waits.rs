//! Adds the waits that a command stream lacks.
//!
//! Vela takes the second image of a batch of two for an empty range of bytes (`ToMemoryAccess` in
//! `ethos_u55_register_cs_generator.cpp`). So it can start a copy into memory that an operation is
//! still using. That depends on where the tensors lie, which no rule on a graph can foresee.

use super::archive::Archive;
use super::fault::FaultKind;
use super::hazards::InFlight;
use super::operation::{Action, Operation};
use super::payload;
use super::registers::{self, COPY_WAIT, KERNEL_WAIT};

impl Archive {
    /// Puts a wait before each operation that races with an earlier one, and returns how many
    /// there were. A stream that is wrong in a plainer way is left for playing it to show.
    pub(crate) fn add_missing_waits(&mut self) -> usize {
        let waits = self.missing_waits().unwrap_or_default();
        payload::insert(&mut self.payload, &waits);
        waits.len()
    }

    /// Each is an offset in the payload, and the command that belongs there.
    fn missing_waits(&self) -> Option<Vec<(usize, u32)>> {
        let (hardware, words) = payload::open(&self.payload).ok()?;
        let operations = registers::decode(hardware, words).ok()?;
        let sizes = [self.scratch_size, self.fast_scratch_size, self.weights.len() as u64];
        let largest = sizes.into_iter().fold(hardware.shram_bytes as u64, u64::max) as i64;
        let (mut in_flight, mut waits) = (InFlight::new(hardware), Vec::new());
        for (index, (offset, Operation(action))) in operations.iter().enumerate() {
            in_flight.stays_below(action, largest).then_some(())?;
            while let Err(FaultKind::MissingWait { other, .. }) = in_flight.start(index, action) {
                let (wait, command) = match operations[other].1 {
                    Operation(Action::Copy(_)) => (&Action::CopyWait(0), COPY_WAIT),
                    _ => (&Action::KernelWait(0), KERNEL_WAIT),
                };
                in_flight.start(index, wait).ok()?;
                waits.push((*offset, command as u32));
            }
        }
        Some(waits)
    }
}
