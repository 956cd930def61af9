//! The one table of the hardware. The figures are those of Vela's `ethos_u55.cpp` and `ethos_u65.cpp`.

use super::accelerator::{Accelerator, Family};

/// SHRAM is given out in banks of this many bytes.
pub(crate) const BANK_BYTES: usize = 1024;
/// The first banks hold results on their way out.
pub(crate) const OUTPUT_BANKS: usize = 2;
/// The last banks hold the lookup tables.
pub(crate) const TABLE_BANKS: usize = 2;
/// A table starts at a multiple of this, and takes 1, 4 or 8 such slots.
pub(crate) const TABLE_SLOT_BYTES: usize = 256;
/// In height, width and depth.
pub(crate) const LARGEST_BLOCK: [usize; 3] = [32, 64, 128];
/// A kernel is cut into pieces that span at most this many rows and columns.
pub(crate) const KERNEL_PIECE: usize = 8;
pub(crate) const KERNELS_IN_FLIGHT: usize = 2;
pub(crate) const MAX_BLOCKDEP: u8 = 3;
/// The bytes of a channel's record: a 40-bit bias, a 32-bit multiplier and a 6-bit shift.
pub(crate) const SCALE_BYTES: usize = 10;

/// What differs between the NPUs.
#[derive(Debug)]
pub(crate) struct Chip {
    pub accelerator: Accelerator,
    pub cores: usize,
    /// The height, width and depth of the results that one core works on in a step.
    pub micro_block: [usize; 3],
    /// Of SHRAM, in each core.
    pub banks: usize,
    /// The banks of an operand come in multiples of this: for 8 or 16 bits, and for 32.
    pub ifm_granules: [usize; 2],
    /// The same for the accumulators: of 32 bits, and of 40.
    pub sum_granules: [usize; 2],
    pub copies_in_flight: usize,
    pub address_bits: u32,
    /// The width of a port to memory.
    pub bus_bytes: usize,
    pub output: OutputRates,
}

/// The cycles that the output unit takes for each element.
#[derive(Debug)]
pub(crate) struct OutputRates {
    pub unary_32: f64,
    pub binary_32: f64,
    /// A product of narrow operands that has 32 bits.
    pub widening_mul: f64,
    /// Any other product, and the scaling of a 40-bit sum.
    pub mul: f64,
    /// ADD or SUB with 16-bit multipliers for its operands.
    pub simple_add: f64,
    /// ADD or SUB with a full scale for one operand.
    pub scaled_add: f64,
    pub max_pool: f64,
    pub other: f64,
    /// The least, with a table or a built-in curve.
    pub curve: f64,
}

const RATES_256: [f64; 8] = [0.625, 1.125, 0.5, 0.375, 0.5, 0.75, 0.125, 0.25];

static CHIPS: [Chip; 6] = [
    chip(0, [1, 1, 4], 16, [2, 4], [4, 4], [2.0, 3.0, 3.0, 3.0, 4.0, 6.0, 1.0, 2.0]),
    chip(1, [1, 1, 8], 16, [2, 4], [4, 8], [1.0, 1.5, 1.5, 1.5, 2.0, 3.0, 0.5, 1.0]),
    chip(2, [1, 2, 8], 24, [4, 8], [8, 12], [0.75, 1.25, 0.75, 0.75, 1.0, 1.5, 0.25, 0.5]),
    chip(3, [2, 2, 8], 48, [8, 16], [16, 20], RATES_256),
    chip(4, [2, 2, 8], 48, [8, 16], [16, 20], RATES_256),
    chip(5, [2, 2, 8], 48, [8, 16], [16, 20], RATES_256),
];

/// `rates` are for one core, in the order of [`OutputRates`].
const fn chip(
    index: usize,
    micro_block: [usize; 3],
    banks: usize,
    ifm_granules: [usize; 2],
    sum_granules: [usize; 2],
    rates: [f64; 8],
) -> Chip {
    let accelerator = Accelerator::ALL[index];
    let is_u65 = matches!(accelerator.family(), Family::U65);
    let cores = accelerator.macs().div_ceil(256) as usize;
    let share = 1.0 / cores as f64;
    Chip {
        accelerator,
        cores,
        micro_block,
        banks,
        ifm_granules,
        sum_granules,
        copies_in_flight: if is_u65 { 2 } else { 1 },
        address_bits: if is_u65 { 40 } else { 32 },
        bus_bytes: if is_u65 { 16 } else { 8 },
        output: OutputRates {
            unary_32: rates[0] * share,
            binary_32: rates[1] * share,
            widening_mul: rates[2] * share,
            mul: rates[3] * share,
            simple_add: rates[4] * share,
            scaled_add: rates[5] * share,
            max_pool: rates[6] * share,
            other: rates[7] * share,
            curve: share,
        },
    }
}

impl Chip {
    pub const LARGEST_U55: &'static Self = &CHIPS[3];

    pub fn of(accelerator: Accelerator) -> &'static Self {
        CHIPS.iter().find(|chip| chip.accelerator == accelerator).expect("every NPU has a row")
    }

    /// The CONFIG register: the product, the KiB of SHRAM and the logarithm of the MACs.
    pub fn configuration(&self) -> u32 {
        let product = u32::from(self.accelerator.family() == Family::U65);
        product << 28 | ((self.banks * self.cores) as u32) << 8 | self.accelerator.macs().ilog2()
    }

    /// The driver compares only the product and the number of MACs with the NPU's.
    pub fn from_configuration(word: u32) -> Option<&'static Self> {
        CHIPS.iter().find(|chip| (chip.configuration() ^ word) & 0xf000_000f == 0)
    }

    /// For each core.
    pub fn shram_bytes(&self) -> usize {
        self.banks * BANK_BYTES
    }

    pub fn tables_start(&self) -> usize {
        (self.banks - TABLE_BANKS) * BANK_BYTES
    }

    /// Where in SHRAM a slot from 0 to 7 starts.
    pub fn table_address(&self, slot: usize) -> i64 {
        (self.tables_start() + slot * TABLE_SLOT_BYTES) as i64
    }

    /// The two smallest NPUs have no SHRAM set aside for tables. An operation that uses no table
    /// keeps its own data there.
    pub fn shares_table_memory(&self) -> bool {
        self.banks <= 16
    }
}
