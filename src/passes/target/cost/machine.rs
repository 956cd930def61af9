//! The speeds and sizes of each NPU, as Vela's `ethos_u55.cpp` and `ethos_u65.cpp` state them.

use crate::target::Accelerator;

pub(super) const SRAM_BYTES_PER_CYCLE: f64 = 8.0;
pub(super) const SRAM_LATENCY: f64 = 32.0;
/// A shorter transfer takes as long as one of this many bytes.
pub(super) const SRAM_BURST: f64 = 32.0;
/// The same for flash, which gives a byte a cycle.
pub(super) const FLASH_BURST: f64 = 128.0;

/// What the output stage does to an element, which decides how many it passes in a cycle.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Work {
    UnaryInt32,
    BinaryInt32,
    WideProduct,
    /// Also the scaling of a 40-bit accumulator.
    Product,
    Sum,
    MaxPool,
    Plain,
    Lookup,
}

pub(super) struct Machine {
    /// The height, width and depth of the results that are computed at once.
    pub step: [f64; 3],
    pub cores: f64,
    /// The KiB of internal memory that hold a block's operands and accumulators.
    pub banks: f64,
    /// Banks come in multiples of this.
    pub granule: f64,
    /// Cycles for an element, in the order of [`Work`].
    rates: [f64; 8],
}

impl Machine {
    pub(super) fn of(accelerator: Accelerator) -> &'static Self {
        const fn new(step: [f64; 3], cores: f64, banks: [f64; 2], rates: [f64; 8]) -> Machine {
            Machine { step, cores, banks: banks[0], granule: banks[1], rates }
        }
        const MACS_256: [f64; 8] = [0.625, 1.125, 0.5, 0.375, 0.75, 0.125, 0.25, 1.0];
        const MACS_512: [f64; 8] = [0.3125, 0.5625, 0.25, 0.1875, 0.375, 0.0625, 0.125, 0.5];
        static ALL: [Machine; 5] = [
            new([1., 1., 4.], 1., [14., 2.], [2.0, 3.0, 3.0, 3.0, 6.0, 1.0, 2.0, 1.0]),
            new([1., 1., 8.], 1., [14., 2.], [1.0, 1.5, 1.5, 1.5, 3.0, 0.5, 1.0, 1.0]),
            new([1., 2., 8.], 1., [20., 4.], [0.75, 1.25, 0.75, 0.75, 1.5, 0.25, 0.5, 1.0]),
            new([2., 2., 8.], 1., [44., 8.], MACS_256),
            new([2., 2., 8.], 2., [44., 8.], MACS_512),
        ];
        &ALL[(accelerator.macs() / 32).ilog2() as usize]
    }

    /// The cycles of the pooling unit for one tap of one step, on elements of so many bytes.
    pub(super) fn pooling(&self, bytes: f64) -> f64 {
        let is_smallest = self.step[2] == 4.0;
        if is_smallest { 1.0 } else { 4.0 * bytes }
    }

    pub(super) fn rate(&self, work: Work) -> f64 {
        self.rates[work as usize]
    }
}
