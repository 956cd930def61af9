//! What the passes need to know of this back end.

use itertools::Itertools;

use super::build::Sweep;
use crate::ir::{Attr, Block, DType, OpKind, OpView};
use crate::isa::Accelerator;
use crate::ranges::Range;
use crate::spec::typed::Convolution;
use crate::target::backend::Backend;
use crate::target::{self, cost, window};

/// The optimizer's rewrites that lowering does by itself, or that only work round Vela.
const UNWANTED: [&str; 13] = [
    "carry",
    "fewer-swaps",
    "flatten",
    "fuse-add",
    "join-activation",
    "long-rows",
    "narrow-operands",
    "scalar-constant",
    "scale-by-product",
    "stage-constant",
    "swap-matmul",
    "table",
    "tile-operand",
];

/// The most that the magnitudes of one result's weights may add up to.
const HEAVIEST_FILTER: u64 = 127 << 16;

/// Our own back end, for this NPU.
pub(crate) struct Own(pub Accelerator);

impl Backend for Own {
    fn accelerator(&self) -> Accelerator {
        self.0
    }

    fn is_native(&self, op: OpView<'_>) -> bool {
        use OpKind::*;
        let first = || op.input(0).dtype;
        let has_constants = |from: usize| op.input_values().skip(from).all(|it| it.is_constant());
        let is_narrow = || matches!(first(), DType::I8 | DType::I16);
        let is_stored = || is_narrow() || first() == DType::I32;
        match op.kind {
            Conv2d | Conv3d | DepthwiseConv2d | TransposeConv2d => {
                is_narrow()
                    && has_constants(1)
                    && window::has_flat_kernel(op)
                    && takes_window(op)
                    && has_room(op)
            }
            AvgPool2d => {
                is_narrow()
                    && has_constants(1)
                    && takes_window(op)
                    && !window::pads_large_average(op)
            }
            MaxPool2d => is_narrow() && takes_window(op),
            ArgMax => {
                first() == DType::I8
                    && op.attr.axis().is_some_and(|axis| op.input(0).dims[axis as usize] <= 128)
            }
            MatMul => first() == DType::I8 && has_constants(2),
            Mul => is_stored() && has_constants(2),
            ReduceSum => first() == DType::I32,
            Reverse | Transpose => is_stored(),
            Rescale | Negate | Pad => has_constants(1) && target::is_within_limits(op),
            Cast if op.attr == (Attr::Cast { input_unsigned: true }) => false,
            _ => target::is_within_limits(op),
        }
    }

    fn cycles(&self, block: &Block<'_>) -> Vec<u64> {
        let is_native = |op: OpView<'_>| op.inputs.is_empty() || self.is_native(op);
        let can_lower = block.op_ids().all(|op| is_native(block.view(op)));
        let own = can_lower.then(|| super::plan::price(block, self.0)).flatten();
        own.unwrap_or_else(|| {
            cost::with_graph(block, |graph| {
                cost::of_each_op(self.0, graph, &cost::PlainFusion(graph))
            })
        })
    }

    fn wants(&self, rewrite: &str) -> bool {
        !UNWANTED.contains(&rewrite)
    }

    fn has_views(&self) -> bool {
        true
    }
}

/// Whether the kernel is within the NPU's limits, upright or on its side.
fn takes_window(op: OpView<'_>) -> bool {
    let [rows, columns] = window::Sweep::both(op).map(|sweep| {
        let (taps, dilation) = (sweep.kernel as usize, sweep.dilation as usize);
        let taps = if op.kind == OpKind::TransposeConv2d {
            taps.div_ceil(sweep.stride as usize)
        } else {
            taps
        };
        Sweep { dilation, ..Sweep::whole(taps) }.reach() as i64
    });
    let fits = |extent| window::KernelLimit::of(op.kind).admits(extent);
    window::excess_channels(op).is_none() && (fits([rows, columns]) || fits([columns, rows]))
}

/// Whether no filter is too heavy, and no sum of a 16-bit convolution can leave 40 bits.
fn has_room(op: OpView<'_>) -> bool {
    Convolution::of(op).is_some_and(|conv| {
        let results = conv.output.dims.last().map_or(1, |&depth| depth as u64);
        let terms = conv.weight.element_count().unwrap_or(u64::MAX) / results;
        let bias = || Range::of_value(&conv.bias).abs().hi as u64;
        let weights = || conv.weight.ints().map(|weight| weight.abs_diff(conv.weight_zp.scalar()));
        let is_light = terms <= HEAVIEST_FILTER / 255
            || weights()
                .chunks(terms as usize)
                .into_iter()
                .all(|it| it.sum::<u64>() <= HEAVIEST_FILTER);
        let is_16_bits = conv.input.dtype == DType::I16;
        is_light && !(is_16_bits && terms.saturating_mul(1 << 22).saturating_add(bias()) >= 1 << 39)
    })
}
