//! Turns the commands that set registers and start operations into a list of operations.
//!
//! An operation reads only the registers that it needs, so what earlier ones left does not show.

use std::cell::Cell;
use std::ops::Range;

use super::chip::Chip;
use super::feature_map::{Element, FeatureMap};
use super::kernel::*;
use super::operation::{Action, End, Operation, Transfer};
use super::payload::{self, DecodeError};
use super::registers::*;
use super::space::Space;

const MAX_OPERATIONS: usize = 2_000_000;
const MAX_TAPS: usize = 1 << 20;

/// What a payload holds.
#[derive(Debug)]
pub(crate) struct Commands {
    pub chip: &'static Chip,
    /// Vela always names the NPU, but the driver does not insist, and some samples do not.
    pub names_chip: bool,
    pub operations: Vec<Operation>,
    /// For each operation, the words of commands since the one before.
    pub words: Vec<usize>,
    /// Each comes with the position of its operation.
    pub flaws: Vec<(usize, Flaw)>,
}

/// What is wrong with the commands, and does not show in the operations that they are read as.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(crate) enum Flaw {
    #[error("reads the register of command {0:#x}, which was never set")]
    Unset(usize),
    #[error("comes with command {code:#x}, whose parameter cannot be {parameter:#x}")]
    Reserved { code: usize, parameter: usize },
    #[error("{0}")]
    Other(&'static str),
}

struct Registers {
    chip: &'static Chip,
    short: [Option<u16>; 256],
    /// The command's parameter above its word of data.
    long: [Option<u64>; 256],
    /// The first since the last operation.
    flaw: Cell<Option<Flaw>>,
}

/// What has no meaning in a register.
type Decoded<T> = Result<T, &'static str>;

pub(crate) fn decode(payload: &[u8]) -> Result<Commands, DecodeError> {
    let (named, mut stream) = payload::open(payload)?;
    let chip = named.unwrap_or(Chip::LARGEST_U55);
    let mut registers =
        Registers { chip, short: [None; 256], long: [None; 256], flaw: Cell::new(None) };
    let (mut operations, mut words, mut flaws) = (Vec::new(), Vec::new(), Vec::new());
    let mut last = stream.offset();
    registers.expect(last % 16 == 0, "starts commands that are not aligned to 16 bytes");
    registers.expect(payload.len() < 1 << 24, "starts a payload of 16 MiB or more");
    loop {
        let word = stream.take()?;
        let (code, parameter) = (usize::from(word as u16), (word >> 16) as usize);
        if parameter & !parameter_bits(code) != 0 {
            registers.note(Flaw::Reserved { code, parameter });
        }
        let operation = match code {
            STOP => break,
            INTERRUPT | COUNTER_MASK => continue,
            SET_SHORT..0x190 => {
                registers.short[code - SET_SHORT] = Some(parameter as u16);
                continue;
            }
            SET_LONG..0x4094 => {
                let value = (parameter as u64) << 32 | u64::from(stream.take()?);
                registers.long[code - SET_LONG] = Some(value);
                continue;
            }
            CONVOLVE | DEPTHWISE | POOL | ELEMENTWISE => {
                registers.kernel(code, parameter).map(Operation::from)
            }
            COPY => registers.transfer().map(Operation::from),
            COPY_WAIT => Ok(Operation(Action::CopyWait(parameter & 15))),
            KERNEL_WAIT => Ok(Operation(Action::KernelWait(parameter & 3))),
            _ => Err("the NPU has no such command"),
        };
        if operations.len() == MAX_OPERATIONS {
            return Err(DecodeError::TooLong(MAX_OPERATIONS));
        }
        flaws.extend(registers.flaw.take().map(|flaw| (operations.len(), flaw)));
        operations.push(operation.map_err(|what| stream.damaged(what))?);
        words.push((stream.offset() - last) / 4);
        last = stream.offset();
    }
    registers.expect(stream.is_at_end(), "is a stop that is not the last command");
    flaws.extend(registers.flaw.take().map(|flaw| (operations.len(), flaw)));
    Ok(Commands { chip, names_chip: named.is_some(), operations, words, flaws })
}

fn choose<T: Copy>(choices: &[T], index: usize, otherwise: &'static str) -> Decoded<T> {
    choices.get(index).copied().ok_or(otherwise)
}

impl Registers {
    fn note(&self, flaw: Flaw) {
        self.flaw.set(self.flaw.get().or(Some(flaw)));
    }

    fn expect(&self, holds: bool, otherwise: &'static str) {
        if !holds {
            self.note(Flaw::Other(otherwise));
        }
    }

    fn short(&self, register: usize) -> u16 {
        self.short[register].unwrap_or_else(|| {
            self.note(Flaw::Unset(SET_SHORT + register));
            0
        })
    }

    fn long(&self, register: usize) -> u64 {
        self.long[register].unwrap_or_else(|| {
            self.note(Flaw::Unset(SET_LONG + register));
            0
        })
    }

    fn field(&self, register: usize, lowest: u32, bits: u32) -> usize {
        usize::from(self.short(register)) >> lowest & ((1 << bits) - 1)
    }

    fn flag(&self, register: usize, bit: u32) -> bool {
        self.field(register, bit, 1) == 1
    }

    /// A register that holds one less than a size.
    fn extent(&self, register: usize) -> usize {
        usize::from(self.short(register)) + 1
    }

    fn address(&self, register: usize) -> i64 {
        (self.long(register) & ((1 << self.chip.address_bits) - 1)) as i64
    }

    fn stride(&self, register: usize) -> i64 {
        let spare = 64 - self.chip.address_bits;
        (self.long(register) as i64) << spare >> spare
    }

    fn space(&self, register: usize) -> Space {
        Space::of_region(self.field(register, 0, 3) as u8)
    }

    fn factor(&self, register: usize) -> Factor {
        let value = self.long(register);
        Factor { multiplier: value as u32, shift: (value >> 32) as u8 & 63 }
    }

    fn rounding(&self, map: &MapRegisters) -> Decoded<Rounding> {
        let modes = [Rounding::Double, Rounding::TowardZero, Rounding::Natural];
        choose(&modes, self.field(map.precision, 14, 2), "there is no such rounding mode")
    }

    /// The type and the zero point.
    fn element(&self, map: &MapRegisters) -> (Element, i32) {
        let bytes = 1 << self.field(map.precision, map.size_bit, 2);
        let element = Element { bytes, signed: self.flag(map.precision, 0) };
        (element, element.widen(self.short(map.zero_point)))
    }

    fn map(&self, registers: &MapRegisters, shape: [usize; 3]) -> Decoded<FeatureMap> {
        let (first, (element, zero_point)) = (registers.first, self.element(registers));
        let format = self.field(registers.precision, 6, 2);
        let width0 = self.extent(first + TILE_WIDTH);
        let height = |side: usize| self.extent(first + TILE_HEIGHTS[side]) as u32;
        let mut map = FeatureMap {
            space: self.space(first + REGION),
            element,
            shape,
            bricks: choose(&[false, true], format, "there is no such format")?,
            zero_point,
            bases: [0; 4],
            width0: width0 as u32,
            heights: [height(0), height(usize::from(shape[1] > width0))],
            strides: STRIDES.map(|register| self.stride(first + register)),
        };
        map.strides = map.usual_strides();
        for (tile, is_used) in map.tiles_in_use().into_iter().enumerate() {
            map.bases[tile] = if is_used { self.address(first + tile) } else { 0 };
            let idle = self.long[first + tile].filter(|_| !is_used).unwrap_or(0) as i64;
            self.expect(idle % map.alignment() == 0, "has a tile that is unused and misaligned");
        }
        Ok(map)
    }

    fn kernel(&self, code: usize, mode: usize) -> Decoded<Kernel> {
        let shape = OFM_SHAPE.map(|register| self.extent(register));
        let ofm = self.map(&OFM, shape)?;
        let (function, ifm_shape) = match code {
            ELEMENTWISE => (Function::Elementwise(self.elementwise(mode & 63, shape)?), shape),
            _ => self.windowed(code, mode & 7, shape)?,
        };
        let has_ifm2 =
            matches!(function, Function::Elementwise(Elementwise { second: Second::Map(_), .. }));
        let bank = |register| self.field(register, 0, 6);
        let mut kernel = Kernel {
            function,
            ifm: self.map(&IFM, ifm_shape)?,
            rounding: self.rounding(&OFM)?,
            scale: self.flag(OFM.precision, 8).then(|| self.factor(OFM_SCALE)),
            activation: self.activation(ofm.element)?,
            ofm,
            block: BLOCK.map(|register| self.extent(register)),
            buffers: Buffers {
                ifm_end: bank(IFM_BUFFER_END),
                ifm2_start: if has_ifm2 { bank(IFM2_BUFFER_START) } else { 0 },
                sums_start: bank(SUMS_START),
            },
            blockdep: self.field(BLOCKDEP, 0, 2) as u8,
        };
        let is_on = self.chip.cores == 1 || self.flag(PARALLEL_MODE, 0);
        self.expect(is_on, "runs with the second core switched off");
        let keeps_depth = code != ELEMENTWISE && !kernel.sums_over_depth();
        let depths_agree = !keeps_depth || self.extent(IFM_DEPTH) == shape[2];
        self.expect(depths_agree, "changes the depth, which a pool or a depthwise cannot");
        if kernel.scale_streams().is_some()
            && let Function::Pool { scales, .. } = &mut kernel.function
        {
            *scales = self.streams(SCALE_REGION, SCALE_STREAMS);
        }
        Ok(kernel)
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
        if code == POOL {
            let mode = choose(&[Pool::Max, Pool::Average, Pool::ReduceSum], mode, "no such pool")?;
            let depth = if mode == Pool::ReduceSum { self.extent(IFM_DEPTH) } else { ofm[2] };
            let pool = Function::Pool { mode, window, scales: Streams::NONE, accumulator_bits };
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
            piece: if self.flag(KERNEL_STRIDE, 5) { 4 } else { 8 },
        };
        let scales = self.streams(SCALE_REGION, SCALE_STREAMS);
        let convolution = Function::Convolution { window, weights, scales, accumulator_bits };
        Ok((convolution, [height, width, depth]))
    }

    fn window(&self, ofm: [usize; 3]) -> Decoded<Window> {
        let bit = |bit| self.field(KERNEL_STRIDE, bit, 1);
        let stride = [1 + bit(1) + 2 * bit(9), 1 + bit(0) + 2 * bit(6)];
        let dilation = [1 + bit(4), 1 + bit(3)];
        let reach = KERNEL_REACH.map(|register| self.extent(register));
        if reach[0] * reach[1] > MAX_TAPS {
            return Err("the kernel is far larger than any that the NPU takes");
        }
        let pad_before = PAD_BEFORE.map(|register| self.field(register, 0, 7));
        let pad_after = PAD_AFTER.map(|register| self.field(register, 0, 8));
        let padded = |axis: usize| (ofm[axis] - 1) * stride[axis] + reach[axis];
        let ends_on_a_tap = (0..2).all(|axis| (reach[axis] - 1) % dilation[axis] == 0);
        self.expect(ends_on_a_tap, "has a dilated kernel of even size");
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
        let cores = if self.chip.cores > 1 && self.flag(PARALLEL_MODE, 0) { 2 } else { 1 };
        let range = |core: usize| -> Range<i64> {
            let length = if core < cores { self.long(bases[core] + 1) as u32 } else { 0 };
            let start = if length > 0 { self.address(bases[core]) } else { 0 };
            start..start + i64::from(length)
        };
        Streams { space: self.space(region), ranges: [0, 1].map(range), cores }
    }

    fn elementwise(&self, mode: usize, ofm: [usize; 3]) -> Decoded<Elementwise> {
        let operator = choose(&Operator::ALL, mode, "there is no such elementwise operator")?;
        let is_unary = operator.is_unary();
        let extent = |axis: usize| if self.flag(BROADCAST, axis as u32) { 1 } else { ofm[axis] };
        let second = if is_unary {
            Second::None
        } else if self.flag(BROADCAST, 7) {
            let (element, zero_point) = self.element(&IFM2);
            Second::Scalar { value: element.widen(self.short(SCALAR)), element, zero_point }
        } else {
            Second::Map(self.map(&IFM2, [0, 1, 2].map(extent))?)
        };
        self.expect(self.short(UPSCALE) == 0, "is elementwise and upscales");
        let scaling = match self.field(IFM.precision, 8, 2) {
            _ if !operator.scales_operands() => OperandScaling::Both([1, 1]),
            0 => OperandScaling::Both([A_SCALE, B_SCALE].map(|n| i64::from(self.long(n) as u16))),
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
            code => {
                let known = CLIPS.iter().find(|clip| clip.0 == code);
                Some(known.ok_or("there is no such clipping range")?.1)
            }
        };
        let curve = match self.field(ACTIVATION, 0, 5) {
            0 => Curve::None,
            3 => Curve::Tanh,
            4 => Curve::Sigmoid,
            table @ 16..24 => {
                let start = self.chip.table_address(table - 16);
                let has_slopes = clip.unwrap_or(ofm).bytes > 1;
                Curve::Table(
                    start..start + if has_slopes { 2048 } else { 256 * i64::from(ofm.bytes) },
                )
            }
            _ => return Err("there is no such activation"),
        };
        let bounds = BOUNDS.map(|register| self.short(register));
        Ok(Activation { curve, clip, bounds })
    }

    fn transfer(&self) -> Decoded<Transfer> {
        let length = self.address(COPY_LENGTH);
        let extra_axes = [0, 1].map(|end| self.field(COPY_REGIONS + end, 9, 2));
        let most = extra_axes[0].max(extra_axes[1]);
        if most > if self.chip.address_bits == 32 { 0 } else { 2 } {
            return Err("this NPU has no such copy with strides");
        }
        let count =
            |axis: usize| if most > axis { self.short(COPY_COUNTS + axis).into() } else { 1 };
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
