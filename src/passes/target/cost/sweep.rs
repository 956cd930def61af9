//! How long a convolution, pool or sum takes.
//!
//! The NPU computes its result in *blocks* that fit its internal memory. It reads a block's part of
//! the input once for every 8x8 piece of the kernel, and the weights once for every block. Vela
//! picks the block that reads least.

use super::machine::{Machine, SRAM_BURST, SRAM_BYTES_PER_CYCLE, SRAM_LATENCY, Work};
use super::pass::{BRICK, burst, round_up};

/// The side of a piece of the kernel.
const PIECE: f64 = 8.0;
const LARGEST_BLOCK: [f64; 3] = [32.0, 64.0, 128.0];
/// The fewest cycles in which the accumulators of a step are read and written back.
const WRITE_BACK: f64 = 32.0;
/// The bias and scale of a channel, which are read from flash for every block.
const SCALE_BYTES: f64 = 10.0;
/// The first weights have to arrive before a sweep starts. The operation before hides some of that.
const FIRST_WEIGHTS: f64 = 2048.0;
const WAITING: f64 = 0.7;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Convolution,
    Depthwise,
    Average,
    Maximum,
    /// A REDUCE_SUM along the channels.
    Sum,
}

#[derive(Clone, Copy)]
pub(super) struct Sweep {
    pub kind: Kind,
    /// Height, width and depth.
    pub output: [f64; 3],
    pub input_depth: f64,
    pub kernel: [f64; 2],
    pub stride: [f64; 2],
    pub dilation: [f64; 2],
    /// Of an element of the input and of the output.
    pub bytes: [f64; 2],
    /// Whether the input and the output are stored in bricks.
    pub in_bricks: [bool; 2],
    /// Whether a table is looked up on the way out.
    pub looks_up: bool,
    /// In bytes, once they are compressed.
    pub weights: f64,
}

impl Sweep {
    pub(super) fn cycles(&self, machine: &Machine) -> f64 {
        let block = self.block(machine);
        let [down, across, deep] = [0, 1, 2].map(|axis| (self.output[axis] / block[axis]).ceil());
        let rereads = if self.mixes_channels() { deep } else { 1.0 } * self.pieces();
        let [rows, columns] = self.window([0, 1, 2].map(|axis| block[axis].min(self.output[axis])));
        let depth = if self.mixes_channels() { self.depth_at_once() } else { block[2] };
        let read = self.transfer(0, rows * down * columns * across, [columns, depth]);
        let written = self.transfer(1, self.output[0] * self.output[1], [block[1], block[2]]);
        let sram = read * rereads + written + self.weights * (down * across + 1.0);
        let scales = if self.weights > 0.0 { SCALE_BYTES * self.output[2] } else { 0.0 };
        let flash = self.weights + scales * down * across;
        let waiting = WAITING * (self.weights + scales).min(FIRST_WEIGHTS);
        (waiting + self.arithmetic_in(machine, block)).max(sram / SRAM_BYTES_PER_CYCLE).max(flash)
    }

    /// The cycles if memory is no limit.
    pub(super) fn arithmetic(&self, machine: &Machine) -> f64 {
        self.arithmetic_in(machine, self.block(machine))
    }

    fn arithmetic_in(&self, machine: &Machine, block: [f64; 3]) -> f64 {
        let block = [0, 1, 2].map(|axis| block[axis].min(self.output[axis]));
        let steps = |size: [f64; 3]| [0, 1, 2].map(|axis| (size[axis] / machine.step[axis]).ceil());
        let blocks = product(&steps(self.output)) / product(&steps(block));
        let multiplying = self.multiplying(machine, steps(block)) / machine.cores;
        let work = match self.kind {
            _ if self.looks_up => Work::Lookup,
            Kind::Maximum => Work::MaxPool,
            _ if self.has_wide_sums() => Work::Product,
            _ => Work::Plain,
        };
        let scaling = machine.rate(work) * product(&block);
        multiplying.max(scaling) * blocks + multiplying.min(scaling) + 2.0 * SRAM_LATENCY
    }

    /// The bytes that so many pixels of the input (0) or output (1) count as, with short bursts
    /// made up, in blocks of this width and depth.
    fn transfer(&self, end: usize, pixels: f64, block: [f64; 2]) -> f64 {
        let (size, depth) = (self.bytes[end], [self.input_depth, self.output[2]][end]);
        let (stored, burst) = match self.in_bricks[end] {
            true => (round_up(depth, BRICK), SRAM_BURST),
            false => (depth, burst(size, depth, block, end == 1)),
        };
        pixels * stored * size * (SRAM_BURST / burst).max(1.0)
    }

    /// The cycles of the multipliers for a block of so many steps.
    fn multiplying(&self, machine: &Machine, [down, across, deep]: [f64; 3]) -> f64 {
        let round = (4.0 * down * across).max(WRITE_BACK) * deep;
        let piece = |taps: f64| match self.kind {
            Kind::Average | Kind::Maximum => {
                taps.max(4.0) * down * across * deep * machine.pooling(self.bytes[0])
            }
            Kind::Depthwise => {
                (4.0 * down * across * self.bytes[0]).max(WRITE_BACK) * deep * (taps / 4.0).ceil()
            }
            _ if self.takes_taps_first() => {
                round * (taps * self.bytes[0] / 4.0).ceil() * (self.depth_at_once() / 8.0).ceil()
            }
            _ => round * taps,
        };
        let sides = |size: f64| [((size / PIECE).floor(), PIECE), (1.0, size % PIECE)];
        let mut cycles = 0.0;
        for (down, height) in sides(self.kernel[0]) {
            for (across, width) in sides(self.kernel[1]).into_iter().filter(|side| side.1 > 0.0) {
                cycles += if height > 0.0 { down * across * piece(height * width) } else { 0.0 };
            }
        }
        match self.mixes_channels() {
            true => cycles * (self.input_depth / self.depth_at_once()).ceil(),
            false => cycles,
        }
    }

    /// The block that reads least, among the widest of each height and depth.
    fn block(&self, machine: &Machine) -> [f64; 3] {
        let [tallest, widest, deepest] = [0, 1, 2]
            .map(|axis| round_up(self.output[axis].min(LARGEST_BLOCK[axis]), machine.step[axis]));
        let multiples = |unit: f64, most: f64| {
            (1..=(most / unit).ceil() as u32).map(move |count| (f64::from(count) * unit).min(most))
        };
        let mut best = (f64::INFINITY, machine.step);
        for depth in multiples(16.0, deepest) {
            let mut width = widest;
            for height in multiples(machine.step[0], tallest) {
                while width > 0.0 && !self.fits(machine, [height, width, depth]) {
                    width -= machine.step[1];
                }
                if width <= 0.0 {
                    break;
                }
                let even = self.output[1] / (self.output[1] / width).ceil();
                for width in [round_up(even, machine.step[1]), width] {
                    let reads = self.reads([height, width, depth]);
                    if reads < best.0 {
                        best = (reads, [height, width, depth]);
                    }
                }
            }
        }
        best.1
    }

    fn fits(&self, machine: &Machine, block: [f64; 3]) -> bool {
        let [rows, columns] = self.window(block);
        let depth = if self.mixes_channels() { self.depth_at_once() } else { block[2] };
        let pixels = round_up(rows, machine.step[0]) * round_up(columns, machine.step[1]);
        // Both are double buffered.
        let banks = |bytes: f64, granule| round_up(2.0 * (bytes / 1024.0).ceil(), granule);
        let input = banks(pixels * round_up(depth * self.bytes[0], 8.0), machine.granule);
        let sums = match self.has_wide_sums() {
            true => banks(product(&block) * 5.0, machine.granule + 8.0),
            false => banks(product(&block) * 4.0, machine.granule + 4.0),
        };
        input + sums <= machine.banks
    }

    fn reads(&self, block: [f64; 3]) -> f64 {
        let [down, across, deep] = [0, 1, 2].map(|axis| self.output[axis] / block[axis]);
        let input = product(&self.window(block)) * self.pieces() * down * across;
        let weights = product(&self.kernel) * down.ceil() * across.ceil();
        match self.kind {
            Kind::Convolution => input * deep.ceil() + weights * self.output[2],
            Kind::Depthwise => input + weights,
            _ => input,
        }
    }

    /// The rows and columns of the input that `block` needs for one piece of the kernel.
    fn window(&self, block: [f64; 3]) -> [f64; 2] {
        [0, 1].map(|axis| (block[axis] - 1.0) * self.stride[axis] + self.reach(axis).min(PIECE))
    }

    fn reach(&self, axis: usize) -> f64 {
        (self.kernel[axis] - 1.0) * self.dilation[axis] + 1.0
    }

    fn pieces(&self) -> f64 {
        (self.reach(0) / PIECE).ceil() * (self.reach(1) / PIECE).ceil()
    }

    fn mixes_channels(&self) -> bool {
        matches!(self.kind, Kind::Convolution | Kind::Sum)
    }

    fn has_wide_sums(&self) -> bool {
        self.bytes[0] == 2.0 && !matches!(self.kind, Kind::Average | Kind::Maximum)
    }

    /// The multipliers take 32 bytes of one tap, or 8 channels of several: whichever wastes less.
    fn takes_taps_first(&self) -> bool {
        let (depth, taps) = (self.input_depth, product(&self.kernel));
        let by_taps = round_up(depth, 8.0) * round_up(taps, 4.0 / self.bytes[0]);
        let by_depth = round_up(depth, 32.0 / self.bytes[0]) * taps;
        self.kind == Kind::Convolution && (depth <= 8.0 || by_taps <= by_depth)
    }

    /// The input channels of a block.
    fn depth_at_once(&self) -> f64 {
        let most = if self.bytes[0] == 2.0 || self.takes_taps_first() { 16.0 } else { 32.0 };
        round_up(self.input_depth.min(most), 8.0)
    }
}

fn product(sizes: &[f64]) -> f64 {
    sizes.iter().product()
}
