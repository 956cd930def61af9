//! Finds races between the operations that are running at once.
//!
//! The NPU starts an operation without waiting for those before it. Up to two kernel operations
//! run at a time, beside one copy on the U55 or two on the U65. Only a wait, or a full queue, shows
//! that an operation is over. Two operations race if one writes a byte that the other uses.
//!
//! Kernel operations are kept in step with each other by BLOCKDEP, which covers feature maps only.

use std::collections::VecDeque;

use super::bytes::Bytes;
use super::jobs;
use crate::isa::{Action, BANK_BYTES, Chip, KERNELS_IN_FLIGHT, Kernel, MAX_BLOCKDEP, Space};

/// The operations that may still be running, oldest first.
pub(in crate::sim) struct InFlight<'s> {
    chip: &'static Chip,
    kernels: VecDeque<Running>,
    copies: VecDeque<Running>,
    last_kernel: Option<&'s Kernel>,
}

struct Running {
    index: usize,
    reads: Vec<Bytes>,
    /// Weights and scales, which are read too.
    constants: Vec<Bytes>,
    writes: Vec<Bytes>,
}

/// An earlier operation that has to be over.
pub(in crate::sim) struct Race {
    pub other: usize,
    pub space: Space,
    /// The wait that sees to it, and lets as much as possible run on.
    pub wait: Action,
}

/// What an operation lacks to be safe.
#[derive(Default)]
pub(in crate::sim) struct Needs {
    pub races: Vec<Race>,
    /// The highest that is safe, if the operation's is higher.
    pub blockdep: Option<u8>,
}

impl<'s> InFlight<'s> {
    pub fn new(chip: &'static Chip) -> Self {
        Self { chip, kernels: VecDeque::new(), copies: VecDeque::new(), last_kernel: None }
    }

    /// Starts operation `index`, which stays in bounds, as if it had what it needs.
    pub fn start(&mut self, index: usize, action: &'s Action) -> Needs {
        let mut needs = Needs::default();
        match action {
            Action::KernelWait(remaining) => retire(&mut self.kernels, *remaining),
            Action::CopyWait(remaining) => retire(&mut self.copies, *remaining),
            Action::Kernel(kernel) => {
                let new = Running::of_kernel(self.chip, index, kernel);
                retire(&mut self.kernels, KERNELS_IN_FLIGHT - 1);
                let fills_constants = |old: &Running| shared(&new.constants, &old.writes);
                needs.races.extend(wait_for(
                    &mut self.kernels,
                    Action::KernelWait,
                    fills_constants,
                ));
                needs
                    .races
                    .extend(wait_for(&mut self.copies, Action::CopyWait, |old| new.races(old)));
                let previous =
                    self.last_kernel.replace(kernel).filter(|_| !self.kernels.is_empty());
                let safe =
                    previous.map_or(MAX_BLOCKDEP, |it| jobs::safe_blockdep(self.chip, it, kernel));
                needs.blockdep = (safe < kernel.blockdep).then_some(safe);
                self.kernels.push_back(new);
            }
            Action::Copy(transfer) => {
                let [reads, writes] =
                    [&transfer.from, &transfer.to].map(|end| vec![Bytes::of_copy(transfer, end)]);
                let new = Running { index, reads, constants: Vec::new(), writes };
                retire(&mut self.copies, self.chip.copies_in_flight - 1);
                let races = |old: &Running| new.races(old);
                needs.races.extend(wait_for(&mut self.kernels, Action::KernelWait, races));
                needs.races.extend(wait_for(&mut self.copies, Action::CopyWait, races));
                self.copies.push_back(new);
            }
        }
        needs
    }
}

fn retire(queue: &mut VecDeque<Running>, remaining: usize) {
    queue.drain(..queue.len().saturating_sub(remaining));
}

/// Retires the newest operation that `races`, and those before it.
fn wait_for(
    queue: &mut VecDeque<Running>,
    wait: fn(usize) -> Action,
    races: impl Fn(&Running) -> Option<Space>,
) -> Option<Race> {
    let mut newest_first = queue.iter().rev().enumerate();
    let (remaining, other, space) =
        newest_first.find_map(|(newer, old)| Some((newer, old.index, races(old)?)))?;
    retire(queue, remaining);
    Some(Race { other, space, wait: wait(remaining) })
}

/// Where the two have a byte in common.
fn shared(some: &[Bytes], others: &[Bytes]) -> Option<Space> {
    some.iter().find(|one| others.iter().any(|other| one.meets(other))).map(|one| one.space)
}

impl Running {
    fn of_kernel(chip: &Chip, index: usize, kernel: &Kernel) -> Self {
        let table = kernel.table().map(|range| Bytes::of_range(Space::Shram, range));
        let buffers = 0..(kernel.last_bank(chip) * BANK_BYTES) as i64;
        Self {
            index,
            reads: kernel.inputs().map(Bytes::of_map).chain(table).collect(),
            constants: kernel
                .constants()
                .map(|(space, range)| Bytes::of_range(space, range))
                .collect(),
            writes: vec![Bytes::of_map(&kernel.ofm), Bytes::of_range(Space::Shram, &buffers)],
        }
    }

    fn races(&self, other: &Self) -> Option<Space> {
        let spoils = |writer: &Self, user: &Self| {
            let uses = [&user.reads, &user.constants, &user.writes];
            uses.into_iter().find_map(|used| shared(&writer.writes, used))
        };
        spoils(self, other).or_else(|| spoils(other, self))
    }
}
