//! What one operation costs when it runs alone.
//!
//! A kernel operation is a pipeline: it loads a block's operands, multiplies, scales and stores.
//! The stages work on successive blocks, so the slowest sets the pace. The rates are those of
//! Vela's `ethos_u55_performance.cpp`, but an 8-bit pool takes one cycle for a tap, as in Vela's
//! older core, and a broadcast operand costs only the bytes that it has.

use std::fmt;

use crate::isa::{
    BRICK, Board, Chip, Curve, FeatureMap, Function, KERNEL_PIECE, Kernel, Memory, MemoryKind,
    OperandScaling, Operator, Order, Pool, SCALE_BYTES, Space, Transfer,
};

/// To start an operation, besides its commands and the memories' latencies. No source gives it.
const START_CYCLES: f64 = 32.0;
/// The multipliers take this long for one step of one micro-block.
const STEP_CYCLES: usize = 4;
/// The blocks that can be under way at once, which hides that much of each one's latency.
const BLOCKS_UNDER_WAY: f64 = 4.0;
/// The bytes of scales that are asked for at a time.
const SCALE_REQUEST_BYTES: f64 = 256.0;

/// What time goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Cause {
    /// The multipliers or the output unit.
    Arithmetic,
    /// The bandwidth of a memory.
    Memory(MemoryKind),
    /// Starting, and waiting for memory to answer: the operation or its blocks are small.
    Latency,
    /// Fetching commands.
    Commands,
}

/// In cycles. Working it out takes constant time and allocates nothing.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Price {
    /// How long it occupies each memory, by [`MemoryKind`].
    pub busy: [f64; MemoryKind::ALL.len()],
    /// All its blocks, at the pace of the slowest stage.
    pub body: f64,
    /// The part of `body` that its arithmetic alone would take.
    pub arithmetic: f64,
    /// Until the first operands have arrived.
    pub fill: f64,
    /// What is left to do for the last block once the slowest stage is through with it.
    pub drain: f64,
    /// One of its first jobs. BLOCKDEP says how many may overlap the kernel before.
    pub job: f64,
}

impl Price {
    /// Reads the shapes, formats and spaces, the block, and the lengths of the weights and scales.
    /// Addresses, buffers and BLOCKDEP do not matter.
    pub fn of_kernel(board: &Board, kernel: &Kernel) -> Self {
        let stages = Stages::of(board, kernel);
        let mut price = Self::default();
        let [rows, columns, layers] =
            [0, 1, 2].map(|axis| cut(kernel.ofm.shape[axis], kernel.block[axis]));
        for (height, down) in rows {
            for (width, across) in columns.clone() {
                for (depth, deep) in layers.clone() {
                    stages.add([height, width, depth], down * across * deep, &mut price);
                }
            }
        }
        // Nothing keeps the weights, so each position of a block reads them all again.
        let [down, across, _] = kernel.blocks();
        for (space, range) in kernel.constants() {
            let bytes = (range.end - range.start) as f64 * (down * across) as f64;
            price.occupy(board.memory(space), bytes);
        }
        price
    }

    pub fn of_copy(board: &Board, transfer: &Transfer) -> Self {
        let latency = board.memory(transfer.from.space).read_latency.into();
        let mut price = Self { fill: latency, ..Self::default() };
        for end in [&transfer.from, &transfer.to] {
            if end.space != Space::Shram {
                price.occupy(board.memory(end.space), transfer.bytes() as f64);
            }
        }
        price.body = price.busiest().1;
        price
    }

    /// Its length when nothing else runs.
    pub fn alone(&self) -> f64 {
        self.overlapped(0.0)
    }

    /// Its length when it is queued behind the kernel `previous`.
    pub fn after(&self, previous: &Self, blockdep: u8) -> f64 {
        self.overlapped((previous.drain + self.fill).min(f64::from(blockdep) * self.job))
    }

    fn overlapped(&self, overlap: f64) -> f64 {
        let ends = (self.fill + self.drain - overlap).max(0.0);
        START_CYCLES + (self.body + ends).max(self.busiest().1)
    }

    /// What holds it up most when it takes `length` cycles.
    pub fn cause(&self, length: f64) -> Cause {
        let (memory, busy) = self.busiest();
        match busy.max(self.arithmetic) {
            most if most < length / 2.0 => Cause::Latency,
            _ if busy > self.arithmetic => Cause::Memory(memory),
            _ => Cause::Arithmetic,
        }
    }

    fn busiest(&self) -> (MemoryKind, f64) {
        let memories = MemoryKind::ALL.into_iter().zip(self.busy);
        memories.fold((MemoryKind::Sram, 0.0), |most, it| if it.1 > most.1 { it } else { most })
    }

    fn occupy(&mut self, memory: &Memory, bytes: f64) {
        self.busy[memory.kind as usize] += bytes / memory.bytes_per_cycle;
    }
}

/// The full parts of `size` and what is left over, each as a size and a count.
fn cut(size: usize, part: usize) -> impl Iterator<Item = (usize, usize)> + Clone {
    [(part, size / part), (size % part, 1)].into_iter().filter(|&(size, count)| size * count > 0)
}

/// What is the same for all the blocks of a kernel operation.
struct Stages<'k> {
    board: &'k Board,
    chip: &'static Chip,
    kernel: &'k Kernel,
    /// The pieces of the window. Each loads its operands anew.
    pieces: usize,
    /// The steps that a micro-block takes for all the pieces, or for a pool the cycles.
    steps: usize,
    /// The jobs of a block.
    slices: usize,
    output_rate: f64,
}

impl<'k> Stages<'k> {
    fn of(board: &'k Board, kernel: &'k Kernel) -> Self {
        let (chip, mut pieces, mut steps) = (board.chip(), 1, 0);
        if let Some(window) = kernel.window() {
            let piece = kernel.weights().map_or(KERNEL_PIECE, |weights| weights.piece);
            let [rows, columns] =
                [0, 1].map(|axis| cut(window.size[axis], piece / window.dilation[axis]));
            pieces = 0;
            for (height, down) in rows {
                for (width, across) in columns.clone() {
                    pieces += down * across;
                    steps += down * across * steps_for(kernel, height * width);
                }
            }
        }
        let depth = if kernel.sums_over_depth() { kernel.ifm.shape[2] } else { 1 };
        let slices = depth.div_ceil(kernel.slice_depth());
        Self { board, chip, kernel, pieces, steps, slices, output_rate: output_rate(chip, kernel) }
    }

    /// Adds `count` blocks of one size to `price`. The sizes come in the order in which they run.
    fn add(&self, block: [usize; 3], count: usize, price: &mut Price) {
        let (Self { board, kernel, .. }, count) = (self, count as f64);
        let depth = if kernel.sums_over_depth() { kernel.slice_depth() } else { block[2] };
        let seen = [kernel.footprint(0, block[0], 0), kernel.footprint(1, block[1], 0), depth];
        let mut load = 0.0f64;
        for map in kernel.inputs() {
            let memory = board.memory(map.space);
            let bytes = bus_bytes(map, seen, usize::MAX, memory);
            price.occupy(memory, bytes * count * (self.pieces * self.slices) as f64);
            load = load.max(f64::from(memory.read_latency) + bytes / memory.bytes_per_cycle);
        }
        let memory = board.memory(kernel.ofm.space);
        let bytes = bus_bytes(&kernel.ofm, block, BRICK * self.chip.cores, memory);
        price.occupy(memory, bytes * count);
        let store = f64::from(memory.write_latency) + bytes / memory.bytes_per_cycle;

        let (multiply, channels, traffic) = match kernel.function {
            Function::Elementwise(_) => {
                let brick = if kernel.ofm.bricks { BRICK } else { 1 };
                (0.0, block[2].next_multiple_of(brick), load.max(store))
            }
            _ => (self.multiply(block), block[2], (load - store).abs()),
        };
        let scale = self.output_rate * (block[0] * block[1] * channels) as f64;
        let output = scale.max(self.fetch_scales(block[2]));
        let pace = multiply.max(output).max((traffic + multiply + output) / BLOCKS_UNDER_WAY);
        if price.body == 0.0 {
            (price.fill, price.job) = (load, pace / self.slices as f64);
        }
        price.body += count * pace;
        price.arithmetic += count * multiply.max(scale);
        price.drain = multiply.min(output) + store;
    }

    fn fetch_scales(&self, channels: usize) -> f64 {
        let Some(scales) = self.kernel.scale_streams() else { return 0.0 };
        let requests = (SCALE_BYTES * channels) as f64 / SCALE_REQUEST_BYTES;
        requests * f64::from(self.board.memory(scales.space).read_latency)
    }

    /// The cycles of the multipliers for one block.
    fn multiply(&self, block: [usize; 3]) -> f64 {
        let Self { chip, kernel, pieces, steps, slices, .. } = *self;
        let order = kernel.weights().map(|weights| weights.order);
        let [mut high, mut wide, deep] = chip.micro_block;
        let is_convolution = order.is_some_and(|order| order != Order::Depthwise);
        if is_convolution && kernel.is_one_row(chip) && kernel.ofm.shape[1].is_multiple_of(2) {
            (high, wide) = (1, high * wide);
        }
        let area = block[0].div_ceil(high) * block[1].div_ceil(wide);
        let (layers, size) = (block[2].div_ceil(deep), usize::from(kernel.ifm.element.bytes));
        // One step's weights serve the whole area, but the decoder needs this long to supply them.
        let decode = STEP_CYCLES * deep;
        let (step, sums) = match order {
            Some(Order::Depthwise) => (decode.max(STEP_CYCLES * area * size), steps),
            _ if kernel.sums_over_depth() => (decode.max(STEP_CYCLES * area), steps),
            _ if chip.accelerator.macs() == 32 => (area, pieces),
            _ => (area * size, pieces),
        };
        // With one micro-block in the area, a step has to wait for the sum of the one before.
        let waits = match (area, layers) {
            (1, 1) => sums,
            (1, _) => (sums - pieces) * layers,
            _ => 0,
        };
        let wait = match (chip.accelerator.macs(), kernel.has_wide_sums()) {
            (32, true) => 7,
            (32, false) | (64 | 128, true) => 3,
            _ => 2,
        };
        let passes = match order {
            Some(Order::KernelFirst) => kernel.ifm.shape[2].div_ceil(8),
            _ => slices,
        };
        let pass = step as f64 * (steps * layers) as f64 + (wait * waits) as f64;
        pass * passes as f64 / chip.cores as f64
    }
}

/// What [`Stages::steps`] counts, for one piece of the window.
fn steps_for(kernel: &Kernel, taps: usize) -> usize {
    match kernel.weights().map(|weights| weights.order) {
        Some(Order::KernelFirst) if kernel.ifm.element.bytes > 1 => taps.div_ceil(2),
        Some(Order::KernelFirst | Order::Depthwise) => taps.div_ceil(4),
        _ if kernel.sums_over_depth() => taps,
        _ => taps.max(STEP_CYCLES),
    }
}

fn output_rate(chip: &Chip, kernel: &Kernel) -> f64 {
    let rates = &chip.output;
    let rate = match &kernel.function {
        Function::Elementwise(function) => match (function.operator, function.scaling) {
            (operator, _) if kernel.ifm.element.bytes == 4 => {
                if operator.is_unary() {
                    rates.unary_32
                } else {
                    rates.binary_32
                }
            }
            (Operator::Mul, _) if kernel.ofm.element.bytes == 4 => rates.widening_mul,
            (Operator::Mul, _) => rates.mul,
            (Operator::Add | Operator::Sub, OperandScaling::Both(_)) => rates.simple_add,
            (Operator::Add | Operator::Sub, _) => rates.scaled_add,
            _ => rates.other,
        },
        _ if kernel.has_wide_sums() => rates.mul,
        Function::Pool { mode: Pool::Max, .. } => rates.max_pool,
        _ => rates.other,
    };
    if kernel.activation.curve == Curve::None { rate } else { rate.max(rates.curve) }
}

/// The bytes that moving a `part` of `map` is worth, where a run shorter than a burst counts as a
/// burst. At most `channels` of one NHWC pixel go in a run.
fn bus_bytes(map: &FeatureMap, part: [usize; 3], channels: usize, memory: &Memory) -> f64 {
    let [rows, columns, depth] = [0, 1, 2].map(|axis| part[axis].min(map.shape[axis]));
    let size = usize::from(map.element.bytes);
    let in_one_go = channels == usize::MAX || depth <= BRICK;
    let (runs_in_a_row, elements) = if map.bricks {
        (depth.div_ceil(BRICK), columns * BRICK)
    } else if in_one_go && map.strides[1] == (depth * size) as i64 {
        (1, columns * depth)
    } else {
        (columns * depth.div_ceil(channels), depth.min(channels))
    };
    (rows * runs_in_a_row) as f64 * (elements * size).max(memory.burst_bytes as usize) as f64
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Arithmetic => f.pad("arithmetic"),
            Self::Memory(kind) => kind.fmt(f),
            Self::Latency => f.pad("latency"),
            Self::Commands => f.pad("commands"),
        }
    }
}
