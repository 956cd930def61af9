//! What a choice of OFM block entails: the IFM block that the NPU derives, and the room in SHRAM.
//!
//! ```text
//! | output | IFM | IFM2 |    | sums | tables |
//! 0        2            ^    ^
//!                 ifm_end    sums_start
//! ```
//!
//! Each buffer holds two blocks. `TryBlockConfig` in Vela's `ethos_u55.cpp` has the rules.

use super::chip::{BANK_BYTES, Chip, KERNEL_PIECE, LARGEST_BLOCK, OUTPUT_BANKS, TABLE_BANKS};
use super::feature_map::BRICK;
use super::kernel::{Buffers, Kernel, Order, Upscale};

impl Kernel {
    /// Whether the block is whole micro-blocks, not too large, and cuts no brick.
    pub fn has_legal_block(&self, chip: &Chip) -> bool {
        let fits = |axis: usize| {
            (1..=LARGEST_BLOCK[axis]).contains(&self.block[axis])
                && self.block[axis].is_multiple_of(chip.micro_block[axis])
        };
        let depth = self.block[2];
        (0..3).all(fits) && (depth >= self.ofm.shape[2] || depth.is_multiple_of(BRICK))
    }

    /// The layout of SHRAM for its block, unless the block is illegal or too large for it.
    pub fn fit_buffers(&self, chip: &Chip) -> Option<Buffers> {
        let (ifm_banks, end) = (self.ifm_banks(chip), self.last_bank(chip));
        let first_end = OUTPUT_BANKS + ifm_banks;
        let has_ifm2 = self.ifm2().is_some();
        let needed = first_end + if has_ifm2 { ifm_banks } else { self.sum_banks(chip) };
        (needed <= end && self.has_legal_block(chip)).then(|| Buffers {
            ifm_end: if self.window().is_some() { first_end } else { end },
            ifm2_start: if has_ifm2 { first_end } else { 0 },
            sums_start: end - self.sum_banks(chip),
        })
    }

    /// How many blocks there are along each axis.
    pub fn blocks(&self) -> [usize; 3] {
        [0, 1, 2].map(|axis| self.ofm.shape[axis].div_ceil(self.block[axis]))
    }

    /// The channels of the IFM that one job reads, where it sums over the depth.
    pub fn slice_depth(&self) -> usize {
        let is_kernel_first = self.weights().is_some_and(|it| it.order == Order::KernelFirst);
        let most = if is_kernel_first || self.ifm.element.bytes == 2 { 16 } else { 32 };
        self.ifm.shape[2].min(most)
    }

    /// The rows (axis 0) or columns of the IFM that one piece of the kernel sees from so many of
    /// the OFM. `slack` is added before the upscaling is undone.
    pub fn footprint(&self, axis: usize, outputs: usize, slack: usize) -> usize {
        let Some(window) = self.window() else { return outputs };
        let piece = window.reach()[axis].min(KERNEL_PIECE);
        let upscaled = (outputs - 1) * window.stride[axis] + piece + slack;
        if window.upscale == Upscale::None { upscaled } else { upscaled.div_ceil(2) }
    }

    /// Whether a two-row micro-block has only one row to work on.
    pub fn is_one_row(&self, chip: &Chip) -> bool {
        let rows = self.window().map_or(1, |window| window.size[0]);
        chip.micro_block[0] == 2 && self.ofm.shape[0] == 1 && rows == 1
    }

    pub fn ifm_granule(&self, chip: &Chip) -> usize {
        chip.ifm_granules[usize::from(self.ifm.element.bytes >= 4)]
    }

    pub fn sum_granule(&self, chip: &Chip) -> usize {
        chip.sum_granules[usize::from(self.has_wide_sums())]
    }

    /// The banks that each operand in memory needs, even one that is broadcast.
    pub fn ifm_banks(&self, chip: &Chip) -> usize {
        let slack = usize::from(self.window().is_some_and(|it| it.upscale == Upscale::Nearest));
        let [height, width] = [0, 1].map(|axis| {
            self.footprint(axis, self.block[axis], slack).next_multiple_of(chip.micro_block[axis])
        });
        let size = usize::from(self.ifm.element.bytes);
        let depth = if self.sums_over_depth() {
            self.slice_depth().next_multiple_of(if size == 2 { 4 } else { 8 })
        } else {
            self.block[2]
        };
        banks(height * width * (depth * size).next_multiple_of(8), self.ifm_granule(chip))
    }

    /// The banks that the accumulators need. An elementwise operation has none.
    pub fn sum_banks(&self, chip: &Chip) -> usize {
        if self.window().is_none() {
            return 0;
        }
        let [height, width, depth] = self.block;
        let height = if self.is_one_row(chip) { 1 } else { height };
        let size = if self.has_wide_sums() { 5 } else { 4 };
        banks(height * width * depth.next_multiple_of(8) * size, self.sum_granule(chip))
    }

    /// Where the banks end that it works in.
    pub fn last_bank(&self, chip: &Chip) -> usize {
        let takes_tables = chip.shares_table_memory() && self.table().is_none();
        chip.banks - if takes_tables { 0 } else { TABLE_BANKS }
    }
}

/// For two blocks of so many bytes.
fn banks(bytes: usize, granule: usize) -> usize {
    (2 * bytes.div_ceil(BANK_BYTES)).next_multiple_of(granule)
}
