//! A decoded command stream, and playing it.

use std::fmt::{self, Display, Formatter};
use std::sync::atomic::{AtomicBool, Ordering};

use super::check::{self, InFlight, Violation};
use super::fault::{Fault, FaultKind};
use super::filters::{Cache, Layout};
use super::memory::{Bus, Memory, Region};
use super::time::Timing;
use super::window::Slide;
use super::{elementwise, output};
use crate::isa::{
    self, Accelerator, Action, Board, Chip, Commands, Curve, DecodeError, Family, FeatureMap,
    Function, Kernel, Operation, Order, Pool, Transfer,
};

/// The operations of one payload. It displays as a list of them.
///
/// Several threads can play it at once. Weights are decoded in the first run, and then kept.
#[derive(Debug)]
pub struct Stream {
    pub(super) commands: Commands,
    cache: Cache,
    /// Races do not depend on the data, so one run without any settles that there are none.
    is_free_of_races: AtomicBool,
}

/// What a kernel operation has just written.
#[derive(Debug)]
#[non_exhaustive]
pub struct Written<'r> {
    /// The position in [`Stream::operations`].
    pub operation: usize,
    /// The place, type and shape. It may be only a stripe of rows or a slice of channels.
    pub ofm: &'r FeatureMap,
    /// The elements as they were stored, by row, column and channel.
    pub values: &'r [i32],
}

/// Room for the operands and the result, kept from one operation to the next.
#[derive(Default)]
struct Buffers {
    ifm: Vec<i32>,
    ifm2: Vec<i32>,
    ofm: Vec<i32>,
}

impl Stream {
    /// Decodes the payload that the core driver takes, which starts with `COP1`.
    pub fn decode(payload: &[u8]) -> Result<Self, DecodeError> {
        let commands = isa::decode(payload)?;
        Ok(Self { commands, cache: Cache::default(), is_free_of_races: false.into() })
    }

    pub(super) fn chip(&self) -> &'static Chip {
        self.commands.chip
    }

    /// The NPU that it was compiled for.
    pub fn accelerator(&self) -> Accelerator {
        self.chip().accelerator
    }

    /// Whether the payload names its NPU, as Vela's do. If not, `ethos-u55-256` is assumed.
    pub fn names_accelerator(&self) -> bool {
        self.commands.names_chip
    }

    /// The kernel operations, copies and waits, in order.
    pub fn operations(&self) -> &[Operation] {
        &self.commands.operations
    }

    /// The sum of [`Operation::work`].
    pub fn work(&self) -> u64 {
        self.commands
            .operations
            .iter()
            .fold(0, |sum, operation| sum.saturating_add(operation.work()))
    }

    /// Estimates how long it takes on `board`, whose NPU should be the stream's.
    pub fn time(&self, board: &Board) -> Timing {
        Timing::with_words(board, self.operations(), &self.commands.words)
    }

    /// Where it breaks the hardware's rules, in order. The answer holds for all inputs.
    ///
    /// `sizes` are the bytes of the weights, the scratch and the fast scratch.
    pub fn check(&self, sizes: [u64; 3]) -> Vec<Violation> {
        check::violations(&self.commands, sizes)
    }

    /// Runs it once over regions 0, 1 and 2. SHRAM starts as junk.
    pub fn play(
        &self,
        weights: &[u8],
        scratch: Region<'_>,
        fast_scratch: Region<'_>,
    ) -> Result<(), Fault> {
        self.play_watched(weights, scratch, fast_scratch, &mut |_| {})
    }

    /// As [`play`](Self::play), and calls `watch` after each kernel operation.
    pub fn play_watched(
        &self,
        weights: &[u8],
        scratch: Region<'_>,
        fast_scratch: Region<'_>,
        watch: &mut dyn FnMut(&Written<'_>),
    ) -> Result<(), Fault> {
        let mut shram = Memory::junk(self.chip().shram_bytes() as u64);
        let mut bus = Bus { weights, scratch, fast_scratch, shram: shram.whole() };
        let mut buffers = Buffers::default();
        let looks_for_races = !self.is_free_of_races.load(Ordering::Relaxed);
        let mut in_flight = InFlight::new(self.chip());
        for (operation, Operation(action)) in self.commands.operations.iter().enumerate() {
            let fault = |kind| Fault { operation, kind };
            match action {
                Action::Kernel(kernel) => {
                    self.compute(kernel, &mut bus, &mut buffers).map_err(fault)?;
                    watch(&Written { operation, ofm: &kernel.ofm, values: &buffers.ofm });
                }
                Action::Copy(transfer) => self.copy(transfer, &mut bus).map_err(fault)?,
                Action::KernelWait(_) | Action::CopyWait(_) => {}
            }
            if looks_for_races && let Some(race) = in_flight.start(operation, action).races.pop() {
                return Err(fault(FaultKind::MissingWait { other: race.other, space: race.space }));
            }
        }
        self.is_free_of_races.store(true, Ordering::Relaxed);
        Ok(())
    }

    fn compute(
        &self,
        kernel: &Kernel,
        bus: &mut Bus<'_>,
        Buffers { ifm, ifm2, ofm }: &mut Buffers,
    ) -> Result<(), FaultKind> {
        bus.target(kernel.ofm.space, kernel.ofm.span())?;
        for map in [&kernel.ifm, &kernel.ofm].into_iter().chain(kernel.ifm2()) {
            map.check()?;
        }
        kernel.ifm.load(bus, ifm)?;
        ofm.resize(kernel.ofm.count(), 0);
        match &kernel.function {
            Function::Elementwise(function) => {
                kernel.ifm2().map_or(Ok(()), |map| map.load(bus, ifm2))?;
                elementwise::run(kernel, function, [ifm, ifm2], ofm)?;
            }
            Function::Pool { mode: Pool::Average | Pool::Max, .. }
                if kernel.ifm.element.bytes > 2 =>
            {
                return Err(FaultKind::Unknown("a pool of 32-bit elements"));
            }
            &Function::Pool { mode, ref window, accumulator_bits, .. } => {
                let channels = &output::channels(kernel, bus)?;
                Slide { kernel, window, accumulator_bits, channels, ifm }.pool(mode, ofm)?;
            }
            Function::Convolution { .. } if kernel.ifm.element.bytes > 2 => {
                return Err(FaultKind::Unknown("a convolution of 32-bit elements"));
            }
            &Function::Convolution { ref window, ref weights, accumulator_bits, .. } => {
                let channels = &output::channels(kernel, bus)?;
                let layout = Layout::of(kernel, window, weights, self.chip().micro_block[2]);
                let filters = self.cache.filters(bus, layout, weights)?;
                let slide = Slide { kernel, window, accumulator_bits, channels, ifm };
                match weights.order {
                    Order::Depthwise => slide.depthwise(&filters, ofm)?,
                    _ => slide.convolve(&filters, layout.filter_length(), ofm)?,
                }
            }
        }
        output::look_up(kernel, bus, ofm)?;
        if self.chip().shares_table_memory() && kernel.activation.curve == Curve::None {
            bus.shram.forget(self.chip().tables_start()..self.chip().shram_bytes());
        }
        kernel.ofm.store(bus, ofm)
    }

    /// Vela rounds lengths up, so a copy may carry junk along. It is a fault only to use it.
    fn copy(&self, transfer: &Transfer, bus: &mut Bus<'_>) -> Result<(), FaultKind> {
        let Transfer { from, to, length, .. } = transfer;
        let is_aligned = (from.address | to.address | length) % 16 == 0;
        if self.accelerator().family() == Family::U55 && !is_aligned {
            return Err(FaultKind::Unknown("a copy that is not aligned to 16 bytes"));
        }
        bus.target(to.space, transfer.span(to))?;
        let source = bus.view(from.space);
        source.bound(transfer.span(from))?;
        if transfer.bytes() > bus.view(to.space).bytes.len() as i64 {
            return Err(FaultKind::Unknown("a copy that writes the same bytes twice"));
        }
        let (mut bytes, mut written, length) = (Vec::new(), Vec::new(), *length as usize);
        for address in transfer.pieces(from) {
            bytes.extend_from_slice(&source.bytes[address as usize..][..length]);
            match source.written {
                Some(marks) => written.extend_from_slice(&marks[address as usize..][..length]),
                None => written.resize(bytes.len(), 1),
            }
        }
        let target = bus.target(to.space, transfer.span(to))?;
        for (n, address) in transfer.pieces(to).enumerate() {
            let piece = n * length..(n + 1) * length;
            target.receive(address as usize, &bytes[piece.clone()], &written[piece]);
        }
        Ok(())
    }
}

impl Display for Stream {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut operations = self.operations().iter().enumerate();
        operations.try_for_each(|(index, operation)| writeln!(f, "{index:5}  {operation}"))
    }
}
