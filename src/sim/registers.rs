//! Turns the commands that set registers and start operations into a list of operations.
//!
//! A command is one word: a code in bits 0 to 9 and a 16-bit parameter on top. If bit 14 is set, a
//! second word of data follows. A register keeps its value from one operation to the next. The
//! codes and fields are those of `ethosu65_interface.h` in Arm's core driver.

use std::ops::Range;

use super::fault::DecodeError;
use super::feature_map::{Element, FeatureMap};
use super::operation::*;
use super::payload::{Hardware, Words};
use super::space::Space;

const MAX_OPERATIONS: usize = 2_000_000;
const MAX_TAPS: usize = 1 << 20;

// Commands of one word that act.
const STOP: usize = 0x00;
const INTERRUPT: usize = 0x01;
const CONVOLVE: usize = 0x02;
const DEPTHWISE: usize = 0x03;
const POOL: usize = 0x05;
const ELEMENTWISE: usize = 0x06;
const COPY: usize = 0x10;
pub(super) const COPY_WAIT: usize = 0x11;
pub(super) const KERNEL_WAIT: usize = 0x12;
const COUNTER_MASK: usize = 0x13;

// Short registers, which the one-word command 0x100 + n sets.
const PAD_TOP: usize = 0x00;
const PAD_LEFT: usize = 0x01;
const PAD_RIGHT: usize = 0x02;
const PAD_BOTTOM: usize = 0x03;
const IFM_DEPTH: usize = 0x04;
const UPSCALE: usize = 0x07;
const OFM_WIDTH: usize = 0x11;
const OFM_HEIGHT: usize = 0x12;
const OFM_DEPTH: usize = 0x13;
const BLOCK_DEPTH: usize = 0x17;
const KERNEL_WIDTH: usize = 0x20;
const KERNEL_HEIGHT: usize = 0x21;
const KERNEL_STRIDE: usize = 0x22;
const PARALLEL_MODE: usize = 0x23;
const ACCUMULATOR: usize = 0x24;
const ACTIVATION: usize = 0x25;
const ACTIVATION_MIN: usize = 0x26;
const ACTIVATION_MAX: usize = 0x27;
const WEIGHT_REGION: usize = 0x28;
const SCALE_REGION: usize = 0x29;
const COPY_REGIONS: usize = 0x30;
const COPY_COUNTS: usize = 0x32;
const BROADCAST: usize = 0x80;
const SCALAR: usize = 0x81;

// Long registers. Each stream has a base and then a length.
const WEIGHT_STREAMS: [usize; 2] = [0x20, 0x90];
const SCALE_STREAMS: [usize; 2] = [0x22, 0x92];
const OFM_SCALE: usize = 0x24;
const A_SCALE: usize = 0x25;
const B_SCALE: usize = 0x26;
const COPY_ADDRESSES: usize = 0x30;
const COPY_LENGTH: usize = 0x32;
const COPY_SKIPS: usize = 0x33;

/// Where a feature map's registers are. Its tile sizes, region, bases and strides lie at the same
/// distances from `first` for all three.
struct MapRegisters {
    first: usize,
    precision: usize,
    /// The lowest bit of the element's size in `precision`.
    size_bit: u32,
    zero_point: usize,
}

const IFM: MapRegisters = MapRegisters { first: 0, precision: 5, size_bit: 2, zero_point: 9 };
const OFM: MapRegisters =
    MapRegisters { first: 0x10, precision: 0x14, size_bit: 1, zero_point: 0x18 };
const IFM2: MapRegisters =
    MapRegisters { first: 0x80, precision: 0x85, size_bit: 2, zero_point: 0x89 };

struct Registers {
    hardware: Hardware,
    short: [u16; 256],
    /// The command's parameter above its word of data.
    long: [u64; 256],
}

/// What has no meaning in a register.
type Decoded<T> = Result<T, &'static str>;

/// Each operation comes with the offset in the payload of the command that starts it.
pub(super) fn decode(
    hardware: Hardware,
    mut words: Words,
) -> Result<Vec<(usize, Operation)>, DecodeError> {
    let mut registers = Registers { hardware, short: [0; 256], long: [0; 256] };
    let mut operations = Vec::new();
    loop {
        let word = words.take()?;
        let (code, parameter) = (usize::from(word as u16), (word >> 16) as usize);
        let action = match code {
            STOP => return Ok(operations),
            INTERRUPT | COUNTER_MASK => continue,
            0x100..0x190 => {
                registers.short[code & 0xff] = parameter as u16;
                continue;
            }
            0x4000..0x4094 => {
                registers.long[code & 0xff] = (parameter as u64) << 32 | u64::from(words.take()?);
                continue;
            }
            CONVOLVE | DEPTHWISE | POOL | ELEMENTWISE => {
                registers.kernel(code, parameter).map(|kernel| Action::Kernel(Box::new(kernel)))
            }
            COPY => registers.transfer().map(|transfer| Action::Copy(Box::new(transfer))),
            COPY_WAIT => Ok(Action::CopyWait(parameter & 15)),
            KERNEL_WAIT => Ok(Action::KernelWait(parameter & 3)),
            _ => Err("the NPU has no such command"),
        };
        if operations.len() == MAX_OPERATIONS {
            return Err(DecodeError::TooLong(MAX_OPERATIONS));
        }
        operations
            .push((words.last_offset(), Operation(action.map_err(|what| words.damaged(what))?)));
    }
}

fn choose<T: Copy>(choices: &[T], index: usize, otherwise: &'static str) -> Decoded<T> {
    choices.get(index).copied().ok_or(otherwise)
}

impl Registers {
    fn field(&self, register: usize, lowest: u32, bits: u32) -> usize {
        usize::from(self.short[register]) >> lowest & ((1 << bits) - 1)
    }

    fn flag(&self, register: usize, bit: u32) -> bool {
        self.field(register, bit, 1) == 1
    }

    /// A register that holds one less than a size.
    fn extent(&self, register: usize) -> usize {
        usize::from(self.short[register]) + 1
    }

    fn address(&self, register: usize) -> i64 {
        (self.long[register] & ((1 << self.hardware.address_bits) - 1)) as i64
    }

    fn stride(&self, register: usize) -> i64 {
        let spare = 64 - self.hardware.address_bits;
        (self.long[register] as i64) << spare >> spare
    }

    fn space(&self, register: usize) -> Space {
        Space::of_region(self.field(register, 0, 3) as u8)
    }

    fn factor(&self, register: usize) -> Factor {
        let value = self.long[register];
        Factor { multiplier: value as u32, shift: (value >> 32) as u8 & 63 }
    }

    fn rounding(&self, map: &MapRegisters) -> Decoded<Rounding> {
        let modes = [Rounding::Double, Rounding::TowardZero, Rounding::Natural];
        choose(&modes, self.field(map.precision, 14, 2), "there is no such rounding mode")
    }

    fn map(&self, map: &MapRegisters, shape: [usize; 3]) -> Decoded<FeatureMap> {
        let MapRegisters { first, precision, size_bit, zero_point } = *map;
        let bytes = 1 << self.field(precision, size_bit, 2);
        let element = Element { bytes, signed: self.flag(precision, 0) };
        Ok(FeatureMap {
            space: self.space(first + 0xf),
            element,
            shape,
            bricks: choose(&[false, true], self.field(precision, 6, 2), "there is no such format")?,
            zero_point: element.widen(self.short[zero_point]),
            bases: [0, 1, 2, 3].map(|tile| self.address(first + tile)),
            width0: self.extent(first + 0xa) as u32,
            heights: [0xb, 0xc].map(|register| self.extent(first + register) as u32),
            strides: [5, 4, 6].map(|register| self.stride(first + register)),
        })
    }

    fn kernel(&self, code: usize, mode: usize) -> Decoded<Kernel> {
        let shape = [OFM_HEIGHT, OFM_WIDTH, OFM_DEPTH].map(|register| self.extent(register));
        let ofm = self.map(&OFM, shape)?;
        let (function, ifm_shape) = match code {
            ELEMENTWISE => (Function::Elementwise(self.elementwise(mode & 63, shape)?), shape),
            _ => self.windowed(code, mode & 7, shape)?,
        };
        Ok(Kernel {
            function,
            ifm: self.map(&IFM, ifm_shape)?,
            rounding: self.rounding(&OFM)?,
            scale: self.flag(OFM.precision, 8).then(|| self.factor(OFM_SCALE)),
            activation: self.activation(ofm.element)?,
            ofm,
        })
    }

    /// A convolution or a pool, and the shape of its IFM.
    fn windowed(
        &self,
        code: usize,
        mode: usize,
        ofm: [usize; 3],
    ) -> Decoded<(Function, [usize; 3])> {
        let window = self.window(ofm)?;
        let halved = u32::from(window.upscale != Upscale::None);
        let [height, width] = window.extent.map(|extent| extent.div_ceil(1 << halved));
        let accumulator_bits =
            choose(&[32, 40], self.field(ACCUMULATOR, 0, 2), "the accumulator is not an integer")?;
        let scales = self.streams(SCALE_REGION, SCALE_STREAMS);
        if code == POOL {
            let mode = choose(&[Pool::Max, Pool::Average, Pool::ReduceSum], mode, "no such pool")?;
            let depth = if mode == Pool::ReduceSum { self.extent(IFM_DEPTH) } else { ofm[2] };
            let pool = Function::Pool { mode, window, scales, accumulator_bits };
            return Ok((pool, [height, width, depth]));
        }
        let (order, depth) = match (code, self.flag(KERNEL_STRIDE, 2)) {
            (DEPTHWISE, _) => (Order::Depthwise, ofm[2]),
            (_, true) => (Order::KernelFirst, self.extent(IFM_DEPTH)),
            (_, false) => (Order::DepthFirst, self.extent(IFM_DEPTH)),
        };
        let weights = Weights {
            streams: self.streams(WEIGHT_REGION, WEIGHT_STREAMS),
            order,
            block_depth: self.field(BLOCK_DEPTH, 0, 7) + 1,
            piece: if self.flag(KERNEL_STRIDE, 5) { 4 } else { 8 },
        };
        let convolution = Function::Convolution { window, weights, scales, accumulator_bits };
        Ok((convolution, [height, width, depth]))
    }

    fn window(&self, ofm: [usize; 3]) -> Decoded<Window> {
        let bit = |bit| self.field(KERNEL_STRIDE, bit, 1);
        let stride = [1 + bit(1) + 2 * bit(9), 1 + bit(0) + 2 * bit(6)];
        let dilation = [1 + bit(4), 1 + bit(3)];
        let reach = [self.extent(KERNEL_HEIGHT), self.extent(KERNEL_WIDTH)];
        if reach[0] * reach[1] > MAX_TAPS {
            return Err("the kernel is far larger than any that the NPU takes");
        }
        let pad_before = [self.field(PAD_TOP, 0, 7), self.field(PAD_LEFT, 0, 7)];
        let pad_after = [self.field(PAD_BOTTOM, 0, 8), self.field(PAD_RIGHT, 0, 8)];
        let padded = |axis: usize| (ofm[axis] - 1) * stride[axis] + reach[axis];
        let modes = [Upscale::None, Upscale::Nearest, Upscale::Zeros];
        Ok(Window {
            size: [0, 1].map(|axis| reach[axis].div_ceil(dilation[axis])),
            stride,
            dilation,
            pad_before,
            pad_after,
            extent: [0, 1]
                .map(|axis| padded(axis).saturating_sub(pad_before[axis] + pad_after[axis])),
            upscale: choose(&modes, self.field(UPSCALE, 0, 2), "there is no such upscaling")?,
        })
    }

    fn streams(&self, region: usize, bases: [usize; 2]) -> Streams {
        let range = |base: usize| -> Range<i64> {
            self.address(base)..self.address(base) + i64::from(self.long[base + 1] as u32)
        };
        let cores = self.hardware.cores.min(1 + self.field(PARALLEL_MODE, 0, 1));
        Streams { space: self.space(region), ranges: bases.map(range), cores }
    }

    fn elementwise(&self, mode: usize, ofm: [usize; 3]) -> Decoded<Elementwise> {
        use Operator::*;
        let operators = [Mul, Add, Sub, Min, Max, LeakyRelu, Abs, Clz, Shr, Shl];
        let operator = choose(&operators, mode, "there is no such elementwise operator")?;
        let is_unary = matches!(operator, LeakyRelu | Abs | Clz);
        let extent = |axis: usize| if self.flag(BROADCAST, axis as u32) { 1 } else { ofm[axis] };
        let second = match self.map(&IFM2, [0, 1, 2].map(extent)) {
            _ if is_unary => Second::None,
            Ok(map) if self.flag(BROADCAST, 7) => {
                let zero_point = if map.element.bytes < 4 { map.zero_point } else { 0 };
                Second::Scalar(map.element.widen(self.short[SCALAR]) - zero_point)
            }
            map => Second::Map(map?),
        };
        let scaling = match self.field(IFM.precision, 8, 2) {
            0 => OperandScaling::Both([A_SCALE, B_SCALE].map(|n| i64::from(self.long[n] as u16))),
            mode @ (1 | 2) => OperandScaling::One {
                operand: mode - 1,
                factor: self.factor(A_SCALE),
                rounding: self.rounding(&IFM)?,
            },
            _ => return Err("there is no such scaling of operands"),
        };
        let reversed = !is_unary && self.flag(BROADCAST, 6);
        Ok(Elementwise { operator, second, reversed, scaling })
    }

    fn activation(&self, ofm: Element) -> Decoded<Activation> {
        let clip = match self.field(ACTIVATION, 12, 3) {
            0 => None,
            2 => Some(Element { bytes: 1, signed: false }),
            3 => Some(Element { bytes: 1, signed: true }),
            5 => Some(Element { bytes: 2, signed: true }),
            _ => return Err("there is no such clipping range"),
        };
        let curve = match self.field(ACTIVATION, 0, 5) {
            0 => Curve::None,
            3 => Curve::Tanh,
            4 => Curve::Sigmoid,
            table @ 16..24 => {
                let start = (self.hardware.tables_start() + (table - 16) * 256) as i64;
                let has_slopes = clip.unwrap_or(ofm).bytes > 1;
                Curve::Table(
                    start..start + if has_slopes { 2048 } else { 256 * i64::from(ofm.bytes) },
                )
            }
            _ => return Err("there is no such activation"),
        };
        let bounds = [self.short[ACTIVATION_MIN], self.short[ACTIVATION_MAX]];
        Ok(Activation { curve, clip, bounds })
    }

    fn transfer(&self) -> Decoded<Transfer> {
        let length = self.address(COPY_LENGTH);
        let extra_axes = [0, 1].map(|end| self.field(COPY_REGIONS + end, 9, 2));
        let most = extra_axes[0].max(extra_axes[1]);
        if most > if self.hardware.address_bits == 32 { 0 } else { 2 } {
            return Err("this NPU has no such copy with strides");
        }
        let count =
            |axis: usize| if most > axis { self.short[COPY_COUNTS + axis].into() } else { 1 };
        let [from, to] = [0, 1].map(|end| {
            let skip =
                |axis| if extra_axes[end] > axis { self.stride(COPY_SKIPS + axis) } else { 0 };
            let is_internal = self.flag(COPY_REGIONS + end, 8);
            End {
                space: if is_internal { Space::Shram } else { self.space(COPY_REGIONS + end) },
                address: self.address(COPY_ADDRESSES + end),
                strides: [length * count(0) + skip(1), length + skip(0)],
            }
        });
        Ok(Transfer { from, to, length, counts: [count(1), count(0)] })
    }
}
