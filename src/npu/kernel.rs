//! A layer, or a part of one, as an operation of the NPU.

use super::build::MAX_AXIS;
use super::graph::{Layer, Second, View, Work};
use super::plan::Rows;
use super::weights::Arrangement;
use crate::isa::Operator::{Abs, Clz, Max, Min, Mul, Shl};
use crate::isa::{
    self, Activation, BRICK, Buffers, Chip, Curve, Element, Elementwise, FeatureMap, Function,
    KERNEL_PIECE, Kernel, Order, Pool, Rounding, Space, Streams, Weights,
};

/// Where a tensor is.
#[derive(Clone, Copy, Debug)]
pub(super) struct Place {
    pub space: Space,
    /// Of its first byte, even if that is not there.
    pub address: i64,
    pub rows: Option<Rows>,
    /// The rows that it keeps, if it rolls.
    pub ring: Option<i64>,
}

impl Place {
    pub fn map(&self, view: &View) -> FeatureMap {
        let &View { element, shape, zero_point, .. } = view;
        let dense =
            FeatureMap::dense(self.space, self.address + view.offset, element, shape, false);
        let [down, across] = view.steps();
        let across = if across == 0 { view.pixel_bytes() } else { across };
        let down = if down == 0 { shape[1] as i64 * across.abs() } else { down };
        let mut map = FeatureMap { zero_point, strides: [down, across, dense.strides[2]], ..dense };
        let Some(Rows { length, pitch, bricks, is_divided }) = self.rows else { return map };
        let parts = if is_divided && view.steps()[0] > 0 { length / down } else { 1 };
        let (length, pitch) = (length / parts, pitch / parts);
        let (mut row, mut within) = (view.offset / length, view.offset % length);
        map.strides[0] = pitch;
        if let Some(pixel) = bricks {
            let brick = BRICK as i64 * i64::from(element.bytes);
            (map.bricks, map.strides) = (true, [pitch, brick, length / pixel * brick]);
            within = within % pixel / brick * map.strides[2] + within / pixel * brick;
        }
        if let Some(kept) = self.ring.map(|kept| kept * parts) {
            row %= kept;
            // The tile may reach past the stripe, which spares a command where nothing wraps.
            let top = if row + shape[0] as i64 > kept { kept - row } else { kept };
            let top = top.min(MAX_AXIS as i64);
            (map.heights, map.bases[2]) = ([top as u32; 2], self.address + within);
        }
        map.bases[0] = self.address + row * pitch + within;
        map
    }
}

/// The order of a convolution's weights that takes the fewest steps.
pub(super) fn traversal(layer: &Layer) -> Order {
    let Some(filters) = layer.filters().filter(|filters| !filters.is_depthwise) else {
        return Order::Depthwise;
    };
    let ([_, rows, columns, depth], lanes) =
        (filters.shape, 4 / usize::from(layer.input.element.bytes));
    let by_depth = rows * columns * depth.div_ceil(8 * lanes);
    let by_taps = (rows * columns).div_ceil(lanes) * depth.div_ceil(8);
    if by_taps <= by_depth { Order::KernelFirst } else { Order::DepthFirst }
}

pub(super) fn arrangement(layer: &Layer, chip: &Chip, block_depth: usize) -> Arrangement {
    Arrangement {
        traversal: traversal(layer),
        block_depth,
        ifm_bytes: layer.input.element.bytes.into(),
        dilation: layer.window().map_or([1; 2], |window| window.dilation),
        micro_depth: chip.micro_block[2],
        cores: chip.cores,
    }
}

/// It has the smallest block, and no buffers yet. `constants` are the weights and the scales.
pub(super) fn kernel(
    layer: &Layer,
    chip: &Chip,
    place: impl Fn(&View) -> Place,
    [streams, scales]: [Streams; 2],
    table_slot: usize,
) -> Kernel {
    let (map, finish) = (|view: &View| place(view).map(view), &layer.finish);
    let is_16_bits = layer.input.element.bytes == 2;
    let (function, has_scale) = match &layer.work {
        Work::Convolution { window, .. } => {
            let weights = Weights { streams, order: traversal(layer), piece: KERNEL_PIECE };
            let accumulator_bits = if is_16_bits { 40 } else { 32 };
            (
                Function::Convolution { window: window.clone(), weights, scales, accumulator_bits },
                false,
            )
        }
        &Work::Pool { mode, ref window } => {
            let accumulator_bits = if is_16_bits && mode == Pool::ReduceSum { 40 } else { 32 };
            (Function::Pool { mode, window: window.clone(), scales, accumulator_bits }, true)
        }
        &Work::Elementwise { operator, second, reversed, scaling } => {
            let second = match second {
                Second::None => isa::Second::None,
                Second::Scalar { value, element, zero_point } => {
                    isa::Second::Scalar { value, element, zero_point }
                }
                Second::View(view) => isa::Second::Map(map(&view)),
            };
            let has_scale = operator.scales_operands() || matches!(operator, Mul | Abs);
            (Function::Elementwise(Elementwise { operator, second, reversed, scaling }), has_scale)
        }
    };
    // Where nothing is rounded, Vela leaves the register at double rounding.
    let rounding = match layer.work {
        Work::Elementwise { operator: Abs | Clz | Max | Min | Shl, .. } => Rounding::Double,
        _ => finish.rounding,
    };
    let result = layer.output.element;
    let clip =
        (finish.table.is_some() && result.bytes == 4).then_some(Element { bytes: 1, ..result });
    let limits = clip.unwrap_or(Element { bytes: result.bytes.min(2), ..result }).limits();
    let start = chip.table_address(table_slot);
    let curve = finish.table.as_ref().map(|table| Curve::Table(start..start + table.len() as i64));
    Kernel {
        function,
        ifm: map(&layer.input),
        ofm: map(&layer.output),
        rounding,
        scale: has_scale.then_some(finish.scale),
        activation: Activation {
            curve: curve.unwrap_or(Curve::None),
            clip,
            bounds: finish.bounds.unwrap_or(limits.into()).map(|bound| bound as u16),
        },
        block: chip.micro_block,
        buffers: Buffers::default(),
        blockdep: 0,
    }
}
