//! Finds races between the operations that are running at once.
//!
//! The NPU starts an operation without waiting for those before it. Up to two kernel operations
//! run at a time, beside one copy on the U55 or two on the U65. Only a wait, or a full queue, shows
//! that an operation is over. Two operations race if one writes a byte that the other uses.
//!
//! Kernel operations are kept in step with each other by the BLOCKDEP register, which is not
//! checked here.

use std::collections::VecDeque;
use std::ops::Range;

use super::fault::FaultKind;
use crate::isa::{Action, Chip, Curve, End, FeatureMap, Function, Kernel, Space, Transfer};

const KERNELS_IN_FLIGHT: usize = 2;

/// The operations that may still be running, oldest first.
pub(super) struct InFlight<'s> {
    hardware: &'static Chip,
    kernels: VecDeque<Running<'s>>,
    copies: VecDeque<Running<'s>>,
}

struct Running<'s> {
    index: usize,
    accesses: Vec<Access<'s>>,
}

struct Access<'s> {
    space: Space,
    writes: bool,
    span: Range<i64>,
    pattern: Pattern<'s>,
}

/// Which bytes of its span an access touches.
enum Pattern<'s> {
    All,
    Map(&'s FeatureMap),
    Pieces(&'s Transfer, &'s End),
}

impl<'s> InFlight<'s> {
    pub fn new(hardware: &'static Chip) -> Self {
        Self { hardware, kernels: VecDeque::new(), copies: VecDeque::new() }
    }

    /// Starts operation `index`, whose accesses are known to be in bounds.
    pub fn start(&mut self, index: usize, action: &'s Action) -> Result<(), FaultKind> {
        let running = Running { index, accesses: self.accesses(action) };
        match action {
            Action::KernelWait(remaining) => retire(&mut self.kernels, *remaining),
            Action::CopyWait(remaining) => retire(&mut self.copies, *remaining),
            Action::Kernel(_) => {
                retire(&mut self.kernels, KERNELS_IN_FLIGHT - 1);
                self.copies.iter().try_for_each(|copy| running.stay_clear_of(copy))?;
                self.kernels.push_back(running);
            }
            Action::Copy(_) => {
                retire(&mut self.copies, self.hardware.copies_in_flight - 1);
                let mut earlier = self.kernels.iter().chain(&self.copies);
                earlier.try_for_each(|other| running.stay_clear_of(other))?;
                self.copies.push_back(running);
            }
        }
        Ok(())
    }

    /// Whether every address that `action` uses lies between 0 and `end`.
    pub fn stays_below(&self, action: &'s Action, end: i64) -> bool {
        self.accesses(action).iter().all(|it| it.span.start >= 0 && it.span.end <= end)
    }

    fn accesses(&self, action: &'s Action) -> Vec<Access<'s>> {
        match action {
            Action::Kernel(kernel) => self.accesses_of_kernel(kernel),
            Action::Copy(transfer) => {
                let access = |(end, writes): (&'s End, bool)| Access {
                    space: end.space,
                    writes,
                    span: transfer.span(end),
                    pattern: Pattern::Pieces(transfer, end),
                };
                [(&transfer.from, false), (&transfer.to, true)].map(access).into()
            }
            Action::KernelWait(_) | Action::CopyWait(_) => Vec::new(),
        }
    }

    fn accesses_of_kernel(&self, kernel: &'s Kernel) -> Vec<Access<'s>> {
        let of_map = |map: &'s FeatureMap, writes| Access {
            space: map.space,
            writes,
            span: map.span(),
            pattern: Pattern::Map(map),
        };
        let all = |space, span, writes| Access { space, writes, span, pattern: Pattern::All };
        let mut accesses = vec![of_map(&kernel.ifm, false), of_map(&kernel.ofm, true)];
        accesses.extend(kernel.ifm2().map(|map| of_map(map, false)));
        let weights = match &kernel.function {
            Function::Convolution { weights, .. } => Some(&weights.streams),
            _ => None,
        };
        for streams in weights.into_iter().chain(kernel.scale_streams()) {
            let ranges = streams.in_use().iter();
            accesses.extend(ranges.map(|range| all(streams.space, range.clone(), false)));
        }
        if let Curve::Table(range) = &kernel.activation.curve {
            accesses.push(all(Space::Shram, range.clone(), false));
        } else if self.hardware.shares_table_memory() {
            accesses.push(all(Space::Shram, 0..self.hardware.shram_bytes() as i64, true));
        }
        accesses
    }
}

fn retire(queue: &mut VecDeque<Running<'_>>, remaining: usize) {
    queue.drain(..queue.len().saturating_sub(remaining));
}

impl Running<'_> {
    fn stay_clear_of(&self, earlier: &Running<'_>) -> Result<(), FaultKind> {
        let races = |mine: &&Access<'_>| earlier.accesses.iter().any(|other| mine.races(other));
        match self.accesses.iter().find(races) {
            Some(access) => {
                Err(FaultKind::MissingWait { other: earlier.index, space: access.space })
            }
            None => Ok(()),
        }
    }
}

impl Access<'_> {
    fn races(&self, other: &Access<'_>) -> bool {
        let common = self.span.start.max(other.span.start)..self.span.end.min(other.span.end);
        if self.space != other.space || !(self.writes || other.writes) || common.is_empty() {
            return false;
        }
        // Slices of one tensor interleave, so spans that overlap prove nothing yet.
        let clip = |run: Range<i64>| {
            let offset = |at: i64| (at.clamp(common.start, common.end) - common.start) as usize;
            offset(run.start)..offset(run.end)
        };
        let mut touched = vec![0u8; (common.end - common.start) as usize];
        self.for_each_run(|run| touched[clip(run)].fill(1));
        let mut is_shared = false;
        other.for_each_run(|run| is_shared |= touched[clip(run)].contains(&1));
        is_shared
    }

    fn for_each_run(&self, mut visit: impl FnMut(Range<i64>)) {
        match self.pattern {
            Pattern::All => visit(self.span.clone()),
            Pattern::Map(map) => map.for_each_run(|address, run| {
                visit(address..address + run.len() as i64 * i64::from(map.element.bytes));
            }),
            Pattern::Pieces(transfer, end) => {
                transfer.pieces(end).for_each(|address| visit(address..address + transfer.length));
            }
        }
    }
}
