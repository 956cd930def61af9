//! What the registers say at the moment when an operation starts.

use std::hash::BuildHasher;
use std::mem::discriminant;
use std::ops::Range;

use foldhash::fast::FixedState;

use super::feature_map::{Element, FeatureMap};
use super::space::Space;

/// One kernel operation, copy or wait. It displays as one line.
#[derive(Clone, Debug)]
pub struct Operation(pub(super) Action);

#[derive(Clone, Debug)]
pub(super) enum Action {
    Kernel(Box<Kernel>),
    Copy(Box<Transfer>),
    /// Waits until at most this many kernel operations are running.
    KernelWait(usize),
    /// Waits until at most this many copies are running.
    CopyWait(usize),
}

#[derive(Clone, Debug)]
pub(super) struct Kernel {
    pub function: Function,
    pub ifm: FeatureMap,
    pub ofm: FeatureMap,
    pub rounding: Rounding,
    /// The OFM_SCALE register, unless each channel has its own scale.
    pub scale: Option<Factor>,
    pub activation: Activation,
}

#[derive(Clone, Debug)]
pub(super) enum Function {
    Convolution { window: Window, weights: Weights, scales: Streams, accumulator_bits: u32 },
    Pool { mode: Pool, window: Window, scales: Streams, accumulator_bits: u32 },
    Elementwise(Elementwise),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pool {
    Max,
    Average,
    /// Sums over the depth.
    ReduceSum,
}

/// Each pair is for the height and the width.
#[derive(Clone, Debug)]
pub(super) struct Window {
    /// The number of taps, before dilation.
    pub size: [usize; 2],
    pub stride: [usize; 2],
    pub dilation: [usize; 2],
    pub pad_before: [usize; 2],
    pub pad_after: [usize; 2],
    /// The extent of the upscaled IFM. No register holds it: it follows from the OFM's.
    pub extent: [usize; 2],
    pub upscale: Upscale,
}

/// How the IFM's height and width are doubled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Upscale {
    None,
    Nearest,
    Zeros,
}

#[derive(Clone, Debug)]
pub(super) struct Weights {
    pub streams: Streams,
    pub order: Order,
    /// The OFM channels that the NPU works on at once.
    pub block_depth: usize,
    /// A kernel is cut into pieces that span at most this many rows and columns.
    pub piece: usize,
}

/// The order in which the NPU takes its weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Order {
    DepthFirst,
    KernelFirst,
    Depthwise,
}

/// One stream of bytes for each core. With two, the first has the even channels.
#[derive(Clone, Debug)]
pub(super) struct Streams {
    pub space: Space,
    pub ranges: [Range<i64>; 2],
    pub cores: usize,
}

#[derive(Clone, Debug)]
pub(super) struct Elementwise {
    pub operator: Operator,
    pub second: Second,
    /// IFM2 is operand A, and the IFM operand B.
    pub reversed: bool,
    pub scaling: OperandScaling,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operator {
    Mul,
    Add,
    Sub,
    Min,
    Max,
    LeakyRelu,
    Abs,
    Clz,
    Shr,
    Shl,
}

#[derive(Clone, Debug)]
pub(super) enum Second {
    None,
    /// Less its zero point.
    Scalar(i32),
    /// Its extent is 1 along each axis that is broadcast.
    Map(FeatureMap),
}

/// What ADD and SUB do to their operands first.
#[derive(Clone, Copy, Debug)]
pub(super) enum OperandScaling {
    /// A 16-bit multiplier for A, and one for B.
    Both([i64; 2]),
    /// A full scale for operand 0 (A) or 1 (B), and a fixed left shift for the other.
    One { operand: usize, factor: Factor, rounding: Rounding },
}

/// `multiplier / 2^shift`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Factor {
    pub multiplier: u32,
    pub shift: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rounding {
    /// As TensorFlow Lite: at bit 31 and then again.
    Double,
    TowardZero,
    /// Halves go up.
    Natural,
}

#[derive(Clone, Debug)]
pub(super) struct Activation {
    pub curve: Curve,
    /// The type that a result is clipped to before the curve, if that is not the OFM's.
    pub clip: Option<Element>,
    /// The registers that hold the least and the greatest result.
    pub bounds: [u16; 2],
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Curve {
    None,
    Tanh,
    Sigmoid,
    /// These bytes of SHRAM.
    Table(Range<i64>),
}

/// A copy of `counts[0] * counts[1]` pieces of `length` bytes. Only the U65 has more than one.
#[derive(Clone, Debug)]
pub(super) struct Transfer {
    pub from: End,
    pub to: End,
    pub length: i64,
    /// The outer and the inner count.
    pub counts: [i64; 2],
}

#[derive(Clone, Debug)]
pub(super) struct End {
    pub space: Space,
    pub address: i64,
    pub strides: [i64; 2],
}

impl Transfer {
    pub fn bytes(&self) -> i64 {
        self.length.saturating_mul(self.counts[0] * self.counts[1])
    }

    /// The address of each piece at one end.
    pub fn pieces(&self, end: &End) -> impl Iterator<Item = i64> {
        let ([outer, inner], &End { address, strides, .. }) = (self.counts, end);
        let piece = move |n| address + n / inner * strides[0] + n % inner * strides[1];
        (0..if self.length == 0 { 0 } else { outer * inner }).map(piece)
    }

    /// From the lowest byte at one end to the highest.
    pub fn span(&self, end: &End) -> Range<i64> {
        let reach = |axis: usize| end.strides[axis].saturating_mul((self.counts[axis] - 1).max(0));
        let (low, high) = (reach(0).min(0), reach(0).max(0));
        low.saturating_add(end.address + reach(1).min(0))
            ..high.saturating_add(end.address + reach(1).max(0) + self.length)
    }
}

impl Streams {
    pub fn in_use(&self) -> &[Range<i64>] {
        &self.ranges[..self.cores]
    }
}

impl Window {
    pub fn is_padded(&self) -> bool {
        self.pad_before != [0, 0] || self.pad_after != [0, 0]
    }
}

impl Kernel {
    /// The bias and scale of each channel, if the operation reads them from memory.
    pub fn scale_streams(&self) -> Option<&Streams> {
        match &self.function {
            Function::Convolution { scales, .. } => Some(scales),
            Function::Pool { mode: Pool::Max, .. } | Function::Elementwise(_) => None,
            Function::Pool { mode: Pool::Average, window, .. } if window.is_padded() => None,
            Function::Pool { scales, .. } => self.scale.is_none().then_some(scales),
        }
    }

    pub fn ifm2(&self) -> Option<&FeatureMap> {
        match &self.function {
            Function::Elementwise(Elementwise { second: Second::Map(map), .. }) => Some(map),
            _ => None,
        }
    }
}

impl Operation {
    /// What a kernel operation writes.
    pub fn ofm(&self) -> Option<&FeatureMap> {
        match &self.0 {
            Action::Kernel(kernel) => Some(&kernel.ofm),
            _ => None,
        }
    }

    /// The feature maps that a kernel operation reads.
    pub fn ifms(&self) -> impl Iterator<Item = &FeatureMap> {
        let maps = match &self.0 {
            Action::Kernel(kernel) => [Some(&kernel.ifm), kernel.ifm2()],
            _ => [None, None],
        };
        maps.into_iter().flatten()
    }

    /// A number that all the stripes of rows of one layer share, and few other operations.
    pub fn layer(&self) -> u64 {
        let Action::Kernel(kernel) = &self.0 else { return 0 };
        let (window, weights) = match &kernel.function {
            Function::Convolution { window, weights, .. } => (Some(window), Some(&weights.streams)),
            Function::Pool { window, .. } => (Some(window), None),
            Function::Elementwise(_) => (None, None),
        };
        let map =
            |map: &FeatureMap| (map.shape[1], map.shape[2], map.element.bytes, map.zero_point);
        FixedState::default().hash_one((
            discriminant(&kernel.function),
            window.map(|window| (window.size, window.stride)),
            weights.map(|streams| (streams.space, &streams.ranges)),
            match &kernel.function {
                Function::Elementwise(function) => function.operator as u8,
                Function::Pool { mode, .. } => *mode as u8,
                Function::Convolution { weights, .. } => weights.order as u8,
            },
            kernel.scale.map(|factor| (factor.multiplier, factor.shift)),
            (map(&kernel.ifm), map(&kernel.ofm)),
        ))
    }

    /// What it costs to simulate: its multiplications, and the elements or bytes that it moves.
    pub fn work(&self) -> u64 {
        let kernel = match &self.0 {
            Action::Kernel(kernel) => kernel,
            Action::Copy(transfer) => return transfer.bytes() as u64,
            Action::KernelWait(_) | Action::CopyWait(_) => return 0,
        };
        let (window, over_depth) = match &kernel.function {
            Function::Convolution { window, weights, .. } => {
                (window, weights.order != Order::Depthwise)
            }
            Function::Pool { window, mode, .. } => (window, *mode == Pool::ReduceSum),
            Function::Elementwise(_) => return 2 * kernel.ofm.count() as u64,
        };
        let depth = if over_depth { kernel.ifm.shape[2] } else { 1 };
        let terms = (window.size[0] * window.size[1] * depth) as u64;
        terms.saturating_mul(kernel.ofm.count() as u64).saturating_add(kernel.ifm.count() as u64)
    }
}
