//! Turns operations into commands. A register is sent only if it is needed and has changed.

use super::accelerator::{Accelerator, Family};
use super::chip::{Chip, KERNEL_PIECE, TABLE_SLOT_BYTES};
use super::feature_map::{Element, FeatureMap};
use super::kernel::*;
use super::operation::{Action, Operation, Transfer};
use super::payload;
use super::registers::*;
use super::space::Space;

/// The payload that has `accelerator` do `operations` and then stop.
///
/// It judges nothing: [`Stream::check`](crate::sim::Stream::check) does.
pub fn encode(accelerator: Accelerator, operations: &[Operation]) -> Vec<u8> {
    let mut encoder = Encoder::new(accelerator);
    for operation in operations {
        encoder.push(operation);
    }
    encoder.finish()
}

/// Encodes one operation after another.
#[derive(Clone, Debug)]
pub struct Encoder {
    chip: &'static Chip,
    short: [Option<u16>; 256],
    long: [Option<u64>; 256],
    words: Vec<u32>,
    /// They go after the next operation's registers, so that those are fetched in the meantime.
    waits: Vec<u32>,
}

impl Encoder {
    /// Nothing is assumed about the registers at the start.
    pub fn new(accelerator: Accelerator) -> Self {
        let chip = Chip::of(accelerator);
        Self { chip, short: [None; 256], long: [None; 256], words: Vec::new(), waits: Vec::new() }
    }

    /// Adds `operation`, and returns the words of 4 bytes that it took.
    pub fn push(&mut self, operation: &Operation) -> usize {
        let before = self.words.len() + self.waits.len();
        match &operation.0 {
            Action::Kernel(kernel) => self.kernel(kernel),
            Action::Copy(transfer) => self.transfer(transfer),
            Action::KernelWait(remaining) => self.waits.push(word(KERNEL_WAIT, *remaining)),
            Action::CopyWait(remaining) => self.waits.push(word(COPY_WAIT, *remaining)),
        }
        self.words.len() + self.waits.len() - before
    }

    /// The whole payload.
    pub fn finish(mut self) -> Vec<u8> {
        self.start(STOP, 0xffff);
        payload::wrap(self.chip, &self.words)
    }

    fn start(&mut self, code: usize, parameter: usize) {
        self.words.append(&mut self.waits);
        self.words.push(word(code, parameter));
    }

    /// Keeps the low 16 bits, which for a negative number is what the register holds.
    fn set(&mut self, register: usize, value: usize) {
        if self.short[register].replace(value as u16) != Some(value as u16) {
            self.words.push(word(SET_SHORT + register, value));
        }
    }

    /// A register that holds one less than a size.
    fn set_extent(&mut self, register: usize, size: usize) {
        debug_assert!((1..=1 << 16).contains(&size), "register {register:#x} cannot hold {size}");
        self.set(register, size.wrapping_sub(1));
    }

    fn set_long(&mut self, register: usize, value: u64) {
        if self.long[register].replace(value) != Some(value) {
            self.words.extend([word(SET_LONG + register, (value >> 32) as usize), value as u32]);
        }
    }

    fn set_address(&mut self, register: usize, value: i64) {
        self.set_long(register, value as u64 & ((1 << self.chip.address_bits) - 1));
    }

    fn set_factor(&mut self, register: usize, factor: Factor) {
        self.set_long(register, u64::from(factor.shift) << 32 | u64::from(factor.multiplier));
    }

    fn kernel(&mut self, kernel: &Kernel) {
        if self.chip.accelerator.family() == Family::U65 {
            self.set(PARALLEL_MODE, self.chip.cores - 1);
        }
        let (code, mode, ifm_bits) = match &kernel.function {
            Function::Convolution { weights, .. } => {
                self.streams(WEIGHT_REGION, WEIGHT_STREAMS, &weights.streams);
                (if weights.order == Order::Depthwise { DEPTHWISE } else { CONVOLVE }, 0, 0)
            }
            Function::Pool { mode, .. } => (POOL, *mode as usize, 0),
            Function::Elementwise(function) => {
                self.second(kernel, function);
                (ELEMENTWISE, function.operator as usize, self.operand_scaling(function))
            }
        };
        self.map(&IFM, &kernel.ifm, ifm_bits);
        self.set_extent(IFM_DEPTH, kernel.ifm.shape[2]);
        self.set(UPSCALE, kernel.window().map_or(0, |window| window.upscale as usize));
        if let Some(window) = kernel.window() {
            self.window(window, kernel.weights());
        }
        self.output(kernel);
        for axis in 0..3 {
            self.set_extent(OFM_SHAPE[axis], kernel.ofm.shape[axis]);
            self.set_extent(BLOCK[axis], kernel.block[axis]);
        }
        self.set(IFM_BUFFER_END, kernel.buffers.ifm_end);
        self.set(SUMS_START, kernel.buffers.sums_start);
        // An elementwise operation has no sums, yet Vela asks for 40 bits on 16-bit data.
        let is_wide = code == ELEMENTWISE && kernel.ifm.element.bytes == 2;
        self.set(ACCUMULATOR, usize::from(is_wide || kernel.has_wide_sums()));
        self.set(BLOCKDEP, kernel.blockdep.into());
        self.start(code, mode);
    }

    /// `more` is the rest of the PRECISION register.
    fn element(&mut self, map: &MapRegisters, element: Element, zero_point: i32, more: usize) {
        let size = (element.bytes.ilog2() as usize) << map.size_bit;
        self.set(map.precision, usize::from(element.signed) | size | more);
        self.set(map.zero_point, zero_point as usize);
    }

    fn map(&mut self, registers: &MapRegisters, map: &FeatureMap, more: usize) {
        let (first, in_use) = (registers.first, map.tiles_in_use());
        self.element(registers, map.element, map.zero_point, usize::from(map.bricks) << 6 | more);
        self.set(first + REGION, map.space.region().into());
        for (tile, is_used) in in_use.into_iter().enumerate() {
            // An unused base may stay as it is, as long as it would be a legal one.
            if is_used {
                self.set_address(first + tile, map.bases[tile]);
            } else if self.long[first + tile].is_none_or(|old| old as i64 % map.alignment() != 0) {
                self.set_address(first + tile, 0);
            }
        }
        self.set_extent(first + TILE_WIDTH, map.width0 as usize);
        self.set_extent(first + TILE_HEIGHTS[0], map.heights[0] as usize);
        if in_use[1] || self.short[first + TILE_HEIGHTS[1]].is_none() {
            let height = map.heights[usize::from(in_use[1])];
            self.set_extent(first + TILE_HEIGHTS[1], height as usize);
        }
        for (register, stride) in STRIDES.into_iter().zip(map.usual_strides()) {
            self.set_address(first + register, stride);
        }
    }

    fn window(&mut self, window: &Window, weights: Option<&Weights>) {
        for axis in 0..2 {
            self.set(PAD_BEFORE[axis], window.pad_before[axis]);
            self.set(PAD_AFTER[axis], window.pad_after[axis]);
            self.set_extent(KERNEL_REACH[axis], window.reach()[axis]);
        }
        let [down, across] = window.stride.map(|stride| stride - 1);
        let strides = across & 1 | (down & 1) << 1 | (across >> 1) << 6 | (down >> 1) << 9;
        let dilations = (window.dilation[1] - 1) << 3 | (window.dilation[0] - 1) << 4;
        let traversal = weights.map_or(0, |weights| {
            usize::from(weights.order == Order::KernelFirst) << 2
                | usize::from(weights.piece < KERNEL_PIECE) << 5
        });
        self.set(KERNEL_STRIDE, strides | dilations | traversal);
    }

    fn streams(&mut self, region: usize, bases: [usize; 2], streams: &Streams) {
        self.set(region, streams.space.region().into());
        for (core, base) in bases.into_iter().enumerate().take(self.chip.cores) {
            let range = streams.in_use().get(core).cloned().unwrap_or_default();
            if !range.is_empty() || self.long[base].is_none() {
                self.set_address(base, range.start);
            }
            self.set_long(base + 1, (range.end - range.start) as u64);
        }
    }

    fn second(&mut self, kernel: &Kernel, function: &Elementwise) {
        let spread = match &function.second {
            Second::None => return,
            &Second::Scalar { value, element, zero_point } => {
                self.element(&IFM2, element, zero_point, 0);
                self.set(SCALAR, value as usize);
                1 << 7
            }
            Second::Map(map) => {
                self.map(&IFM2, map, 0);
                self.set(IFM2_BUFFER_START, kernel.buffers.ifm2_start);
                let bit = |axis| usize::from(map.shape[axis] != kernel.ofm.shape[axis]) << axis;
                (0..3).map(bit).sum()
            }
        };
        self.set(BROADCAST, spread | usize::from(function.reversed) << 6);
    }

    /// Returns the bits that this takes in the IFM's PRECISION register.
    fn operand_scaling(&mut self, function: &Elementwise) -> usize {
        match function.scaling {
            _ if !function.operator.scales_operands() => 0,
            OperandScaling::Both([a, b]) => {
                self.set_long(A_SCALE, a as u64);
                self.set_long(B_SCALE, b as u64);
                0
            }
            OperandScaling::One { operand, factor, rounding } => {
                self.set_factor(A_SCALE, factor);
                self.set_long(B_SCALE, self.long[B_SCALE].unwrap_or(0));
                (operand + 1) << 8 | (rounding as usize) << 14
            }
        }
    }

    fn output(&mut self, kernel: &Kernel) {
        let scaling = usize::from(kernel.scale.is_some()) << 8 | (kernel.rounding as usize) << 14;
        self.map(&OFM, &kernel.ofm, scaling);
        // Where no scale applies, Vela sets a neutral one for all but convolutions.
        if let Some(factor) = kernel.scale.or(kernel.weights().is_none().then_some(Factor::ONE)) {
            self.set_factor(OFM_SCALE, factor);
        }
        if let Some(scales) = kernel.scale_streams() {
            self.streams(SCALE_REGION, SCALE_STREAMS, scales);
        }
        let Activation { curve, clip, bounds } = &kernel.activation;
        let curve = match curve {
            Curve::None => 0,
            Curve::Tanh => 3,
            Curve::Sigmoid => 4,
            Curve::Table(at) => {
                16 + (at.start as usize - self.chip.tables_start()) / TABLE_SLOT_BYTES
            }
        };
        let clip = CLIPS.iter().find(|known| Some(known.1) == *clip).map_or(0, |known| known.0);
        self.set(ACTIVATION, curve | clip << 12);
        for (register, &bound) in BOUNDS.into_iter().zip(bounds) {
            self.set(register, bound.into());
        }
    }

    fn transfer(&mut self, transfer: &Transfer) {
        let &Transfer { length, counts: [outer, inner], .. } = transfer;
        let extra_axes = if outer != 1 { 2 } else { usize::from(inner != 1) };
        let ends = [&transfer.from, &transfer.to];
        let skips = ends.map(|end| [end.strides[1] - length, end.strides[0] - length * inner]);
        for (side, end) in ends.into_iter().enumerate() {
            // The ends share the registers for gaps, so an end with none leaves them to the other.
            let is_plain = skips[side] == [0, 0] && skips[1 - side] != [0, 0];
            let axes = if is_plain { 0 } else { extra_axes };
            let is_internal = usize::from(end.space == Space::Shram);
            self.set(
                COPY_REGIONS + side,
                usize::from(end.space.region()) | is_internal << 8 | axes << 9,
            );
            self.set_address(COPY_ADDRESSES + side, end.address);
            for axis in 0..axes {
                self.set(COPY_COUNTS + axis, [inner, outer][axis] as usize);
                self.set_address(COPY_SKIPS + axis, skips[side][axis]);
            }
        }
        self.set_address(COPY_LENGTH, length);
        self.start(COPY, 0);
    }
}

fn word(code: usize, parameter: usize) -> u32 {
    code as u32 | (parameter as u32) << 16
}
