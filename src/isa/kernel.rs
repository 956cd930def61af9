//! Convolutions, pools and elementwise operations, with all that their registers say.

use std::ops::Range;

use super::feature_map::{Element, FeatureMap};
use super::space::Space;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Kernel {
    pub function: Function,
    pub ifm: FeatureMap,
    pub ofm: FeatureMap,
    pub rounding: Rounding,
    /// The OFM_SCALE register, unless each channel has its own scale.
    pub scale: Option<Factor>,
    pub activation: Activation,
    /// The height, width and depth of the blocks in which the OFM is made.
    pub block: [usize; 3],
    pub buffers: Buffers,
    /// With BLOCKDEP n, job i may read before the last n - i blocks of the kernel before are written.
    pub blockdep: u8,
}

/// How SHRAM is divided, in banks. [`Kernel::fit_buffers`] works it out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Buffers {
    /// IFM_IB_END, where the buffers of both operands end.
    pub ifm_end: usize,
    /// IFM2_IB_START, or 0 if no IFM2 is read from memory.
    pub ifm2_start: usize,
    /// AB_START.
    pub sums_start: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Function {
    Convolution { window: Window, weights: Weights, scales: Streams, accumulator_bits: u32 },
    Pool { mode: Pool, window: Window, scales: Streams, accumulator_bits: u32 },
    Elementwise(Elementwise),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pool {
    Max,
    Average,
    /// Sums over the depth.
    ReduceSum,
}

/// Each pair is for the height and the width.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Window {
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
pub(crate) enum Upscale {
    None,
    Nearest,
    Zeros,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Weights {
    pub streams: Streams,
    pub order: Order,
    /// A kernel is cut into pieces that span at most this many rows and columns: 8, or 4.
    pub piece: usize,
}

/// The order in which the NPU takes its weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Order {
    DepthFirst,
    KernelFirst,
    Depthwise,
}

/// One stream of bytes for each core. With two, the first has the even channels.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Streams {
    pub space: Space,
    pub ranges: [Range<i64>; 2],
    pub cores: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Elementwise {
    pub operator: Operator,
    pub second: Second,
    /// IFM2 is operand A, and the IFM operand B.
    pub reversed: bool,
    pub scaling: OperandScaling,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operator {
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

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Second {
    None,
    /// `value` is as a tensor would store it, with the zero point still in it.
    Scalar {
        value: i32,
        element: Element,
        zero_point: i32,
    },
    /// Its extent is 1 along each axis that is broadcast.
    Map(FeatureMap),
}

/// What ADD and SUB do to their operands first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OperandScaling {
    /// A 16-bit multiplier for A, and one for B.
    Both([i64; 2]),
    /// A full scale for operand 0 (A) or 1 (B), and a fixed left shift for the other.
    One { operand: usize, factor: Factor, rounding: Rounding },
}

/// `multiplier / 2^shift`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Factor {
    pub multiplier: u32,
    pub shift: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rounding {
    /// As TensorFlow Lite: at bit 31 and then again.
    Double,
    TowardZero,
    /// Halves go up.
    Natural,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Activation {
    pub curve: Curve,
    /// The type that a result is clipped to before the curve, if that is not the OFM's.
    pub clip: Option<Element>,
    /// The registers that hold the least and the greatest result.
    pub bounds: [u16; 2],
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Curve {
    None,
    Tanh,
    Sigmoid,
    /// These bytes of SHRAM.
    Table(Range<i64>),
}

impl Factor {
    pub const ONE: Self = Self { multiplier: 1, shift: 0 };
}

impl Operator {
    /// In the order of their codes.
    pub const ALL: [Self; 10] = {
        use Operator::*;
        [Mul, Add, Sub, Min, Max, LeakyRelu, Abs, Clz, Shr, Shl]
    };

    pub fn is_unary(self) -> bool {
        matches!(self, Self::LeakyRelu | Self::Abs | Self::Clz)
    }

    /// Whether [`OperandScaling`] applies to it.
    pub fn scales_operands(self) -> bool {
        matches!(self, Self::Add | Self::Sub)
    }
}

impl Streams {
    /// For a pool that reads no scales.
    pub const NONE: Self = Self { space: Space::Weights, ranges: [0..0, 0..0], cores: 0 };

    pub fn in_use(&self) -> &[Range<i64>] {
        &self.ranges[..self.cores]
    }
}

impl Window {
    /// The rows and columns that the dilated kernel spans.
    pub fn reach(&self) -> [usize; 2] {
        [0, 1].map(|axis| (self.size[axis] - 1) * self.dilation[axis] + 1)
    }

    pub fn is_padded(&self) -> bool {
        self.pad_before != [0, 0] || self.pad_after != [0, 0]
    }
}

impl Kernel {
    pub fn window(&self) -> Option<&Window> {
        match &self.function {
            Function::Convolution { window, .. } | Function::Pool { window, .. } => Some(window),
            Function::Elementwise(_) => None,
        }
    }

    pub fn weights(&self) -> Option<&Weights> {
        match &self.function {
            Function::Convolution { weights, .. } => Some(weights),
            _ => None,
        }
    }

    /// Whether each result takes in all the channels of the IFM.
    pub fn sums_over_depth(&self) -> bool {
        match &self.function {
            Function::Convolution { weights, .. } => weights.order != Order::Depthwise,
            Function::Pool { mode, .. } => *mode == Pool::ReduceSum,
            Function::Elementwise(_) => false,
        }
    }

    /// Whether its accumulators have 40 bits.
    pub fn has_wide_sums(&self) -> bool {
        use Function::{Convolution, Pool};
        matches!(
            self.function,
            Convolution { accumulator_bits: 40, .. } | Pool { accumulator_bits: 40, .. }
        )
    }

    /// The bytes of SHRAM that hold its lookup table.
    pub fn table(&self) -> Option<&Range<i64>> {
        match &self.activation.curve {
            Curve::Table(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// The feature maps that it reads.
    pub fn inputs(&self) -> impl Iterator<Item = &FeatureMap> {
        [&self.ifm].into_iter().chain(self.ifm2())
    }

    /// The weights and the scales that it reads.
    pub fn constants(&self) -> impl Iterator<Item = (Space, &Range<i64>)> {
        let all =
            self.weights().map(|weights| &weights.streams).into_iter().chain(self.scale_streams());
        all.flat_map(|streams| streams.in_use().iter().map(|range| (streams.space, range)))
    }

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
