//! Limits on the kernel, stride, dilation and padding of convolutions and pools:
//! `OperatorQuery` in `ethos_u55_constraints.cpp`, after `UnrollKernelStrides` and
//! `RealiseKernelPadding` in `graphir_optimiser.cpp`.

use num_integer::gcd;

use super::limits::*;
use super::resize::{self, Lowering};
use crate::ir::{OpKind, OpView};

/// How a kernel moves along the height or the width.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sweep {
    pub input: i64,
    pub output: i64,
    pub kernel: i64,
    pub stride: i64,
    pub dilation: i64,
    /// Before and after; `out_pad` for a transposed convolution.
    pub pad: [i64; 2],
}

impl Sweep {
    /// Along the height, then the width.
    pub(crate) fn both(op: OpView<'_>) -> [Self; 2] {
        let depth_axes = usize::from(op.kind == OpKind::Conv3d);
        [depth_axes, depth_axes + 1].map(|axis| Self {
            input: op.input(0).dims[1 + axis].into(),
            output: op.output().dims[1 + axis].into(),
            kernel: i64::from(match op.kind {
                OpKind::AvgPool2d | OpKind::MaxPool2d => op.attr.kernel()[axis],
                OpKind::DepthwiseConv2d => op.input(1).dims[axis],
                _ => op.input(1).dims[1 + axis],
            }),
            stride: op.attr.stride()[axis].into(),
            dilation: op.attr.dilation().get(axis).copied().unwrap_or(1).into(),
            pad: [0, 1].map(|side| op.attr.pad()[2 * axis + side].into()),
        })
    }

    /// How many input positions the dilated kernel spans.
    pub(crate) fn reach(self) -> i64 {
        (self.kernel - 1) * self.dilation + 1
    }

    pub(crate) fn is_padded(self) -> bool {
        self.pad != [0, 0]
    }

    /// Without a stride or dilation that has no effect, which Vela drops.
    pub(crate) fn simplified(self) -> Self {
        Self {
            stride: if self.output == 1 { 1 } else { self.stride },
            dilation: if self.kernel == 1 { 1 } else { self.dilation },
            ..self
        }
    }

    fn needs_splitting(self) -> bool {
        self.stride > MAX_STRIDE
            || self.dilation > MAX_DILATION
            || self.input.max(self.output) > MAX_AXIS
    }

    /// Whether every position of the kernel lies wholly in the padding.
    fn misses_input(self) -> bool {
        let first = (self.pad[0] - self.reach() + self.stride).max(0) / self.stride;
        let last = (self.input - 1 + self.pad[0]) / self.stride;
        first > last.min(self.output - 1)
    }
}

/// The most that one operation's kernel may span, with its dilation.
#[derive(Clone, Copy)]
pub(crate) struct KernelLimit {
    pub rows: i64,
    pub taps: i64,
}

impl KernelLimit {
    pub(crate) const POOL: Self = Self { rows: 256, taps: 65_536 };
    pub(crate) const CONVOLUTION: Self = Self { rows: 64, taps: 4_096 };

    pub(crate) fn of(kind: OpKind) -> Self {
        match kind {
            OpKind::AvgPool2d | OpKind::MaxPool2d => Self::POOL,
            _ => Self::CONVOLUTION,
        }
    }

    pub(crate) fn admits(self, [rows, columns]: [i64; 2]) -> bool {
        rows <= self.rows && rows.saturating_mul(columns) <= self.taps
    }
}

/// The rows and columns that one operation spans for a kernel of these taps and dilations. A
/// dilation past the limit becomes several operations without one.
pub(crate) fn extent_of(axes: [(i64, i64); 2]) -> [i64; 2] {
    let is_split = axes.iter().any(|&(taps, dilation)| taps > 1 && dilation > MAX_DILATION);
    axes.map(|(taps, dilation)| if is_split { taps } else { (taps - 1) * dilation + 1 })
}

pub(crate) fn extent(op: OpView<'_>) -> [i64; 2] {
    extent_of(Sweep::both(op).map(|sweep| (sweep.kernel, sweep.dilation)))
}

pub(crate) fn has_large_kernel(op: OpView<'_>) -> bool {
    !KernelLimit::of(op.kind).admits(extent(op))
}

/// Why a stride does not compile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StrideLimit {
    // A large stride compiles as one NPU operation per output pixel, except in these four cases.
    Padded,
    Dilated,
    Depthwise,
    Volume,
    /// The NPU can only double the input of a transposed convolution, on both axes at once.
    Transposed,
}

/// `folded_pad` says that Vela will fold a PAD into the operator's own padding.
pub(crate) fn stride_limit(op: OpView<'_>, folded_pad: bool) -> Option<StrideLimit> {
    let sweeps = Sweep::both(op);
    if op.kind == OpKind::TransposeConv2d {
        return (!upsamples_evenly(sweeps)).then_some(StrideLimit::Transposed);
    }
    let mut padded = folded_pad || sweeps.iter().any(|sweep| sweep.is_padded());
    if pads_separately(op) {
        if sweeps.iter().any(|sweep| sweep.misses_input()) {
            return None;
        }
        padded = false;
    }
    let sweeps = sweeps.map(Sweep::simplified);
    let splits_dilation = sweeps.iter().any(|sweep| sweep.dilation > MAX_DILATION);
    let step = |sweep: &Sweep| match splits_dilation {
        true => sweep.stride / gcd(sweep.stride, sweep.dilation),
        false => sweep.stride,
    };
    if sweeps.iter().all(|sweep| step(sweep) <= MAX_STRIDE) {
        None
    } else if !is_planar(op) {
        Some(StrideLimit::Volume)
    } else if stays_depthwise(op) {
        Some(StrideLimit::Depthwise)
    } else if sweeps.iter().any(|sweep| sweep.dilation > 1) {
        Some(StrideLimit::Dilated)
    } else {
        padded.then_some(StrideLimit::Padded)
    }
}

/// Whether padding as wide as the kernel becomes a PAD of its own, or a fill with the bias.
pub(crate) fn pads_separately(op: OpView<'_>) -> bool {
    let sweeps = Sweep::both(op);
    is_planar(op)
        && sweeps.iter().any(|sweep| sweep.pad.iter().any(|&pad| pad >= sweep.reach()))
        && sweeps.iter().any(|sweep| sweep.needs_splitting())
}

fn upsamples_evenly(sweeps: [Sweep; 2]) -> bool {
    // Positive out_pad is filled separately, and no longer counts as output.
    let [rows, columns] = sweeps.map(|sweep| {
        Sweep { output: sweep.output - sweep.pad[0].max(0) - sweep.pad[1].max(0), ..sweep }
            .simplified()
    });
    let is_point = |sweep: Sweep| sweep.input == 1 && sweep.kernel == 1;
    match (rows.stride, columns.stride) {
        (1, 1) | (2, 2) => true,
        (1, 2) => is_point(rows),
        (2, 1) => is_point(columns),
        _ => false,
    }
}

/// Whether an AVG_POOL2D has padding and a kernel too large for the NPU to count its elements.
pub(crate) fn pads_large_average(pool: OpView<'_>) -> bool {
    let sweeps = Sweep::both(pool);
    sweeps.iter().any(|sweep| sweep.is_padded())
        && sweeps.iter().any(|sweep| sweep.kernel > MAX_PADDED_AVERAGE_KERNEL)
}

/// The channels that a convolution, pool or RESIZE reads, if they are too many for one operation.
pub(crate) fn excess_channels(op: OpView<'_>) -> Option<i64> {
    if op.kind == OpKind::Resize && !matches!(resize::lowering(op), Ok(Lowering::Repeat { .. })) {
        return None;
    }
    op.input(0)
        .dims
        .last()
        .map(|&channels| i64::from(channels))
        .filter(|&channels| channels > MAX_AXIS)
}

/// False for a CONV3D whose kernel has depth: the U55 cannot carry sums between operations.
pub(crate) fn has_flat_kernel(conv: OpView<'_>) -> bool {
    conv.kind != OpKind::Conv3d || conv.input(1).dims[1] == 1
}

/// False for a CONV3D that Vela cannot treat as a CONV2D with a larger batch.
pub(crate) fn is_planar(op: OpView<'_>) -> bool {
    op.kind != OpKind::Conv3d
        || has_flat_kernel(op) && op.attr.stride()[0] == 1 && op.attr.pad()[..2] == [0, 0]
}

/// False for other operators, and for one channel with a multiplier, which becomes a CONV2D.
pub(crate) fn stays_depthwise(op: OpView<'_>) -> bool {
    op.kind == OpKind::DepthwiseConv2d && !matches!(op.input(1).dims[2..], [1, m] if m > 1)
}

/// Whether a depthwise convolution is computed as one plane for each channel multiplier.
pub(crate) fn has_planes(op: OpView<'_>) -> bool {
    stays_depthwise(op) && op.input(1).dims[3] > 1
}
