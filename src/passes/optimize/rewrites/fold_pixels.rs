//! Takes groups of neighbouring pixels as the channels of one pixel.
//!
//! Vela makes a convolution for each pixel of the result if a stride is above 3, and the
//! multipliers idle on fewer than eight channels. With `f = stride * g`, output `g*i + j` reads
//! input `f*i + p`, where `p = stride*j + dilation*tap - pad`. That is phase `p mod f` of group
//! `i + p div f`. So a convolution over the groups, with a stride of 1 and `g` times the channels,
//! forms the same sums if its other weights are zero. Along the width the grouping is a RESHAPE.
//!
//! A window of 400 samples with a hop of 320 becomes 2 taps on 320 channels, and 8x8 patches become
//! a 1x1 convolution.

use super::Rewrite;
use crate::edit::{Build, Convolution};
use crate::ir::ValueId;
use crate::optimize::draft::Draft;
use crate::optimize::layer::Layer;
use crate::optimize::{Stage, trial};
use crate::spec::typed::Slice;
use crate::target::cost::{BRICK, LANES};
use crate::target::limits::MAX_STRIDE;
use crate::target::window::Sweep;

pub(super) const REWRITE: Rewrite = Rewrite {
    name: "fold-pixels",
    summary: "neighbouring pixels of a convolution taken as channels",
    is_early: true,
    apply,
};

/// The weights may grow to this many times their number, or to [`FEW_WEIGHTS`].
const MAX_GROWTH: i64 = 4;
const FEW_WEIGHTS: i64 = 1 << 13;

/// One axis of the new convolution.
#[derive(Clone, Copy)]
struct Fold {
    old: Sweep,
    /// The input and output pixels in a group.
    inputs: i32,
    outputs: i32,
    /// The groups that are read.
    groups: i32,
    kernel: i32,
    pad: [i32; 2],
    stride: i32,
    dilation: i32,
}

impl Fold {
    fn unchanged(old: Sweep) -> Self {
        let [groups, kernel, stride, dilation] =
            [old.input, old.kernel, old.stride, old.dilation].map(|size| size as i32);
        Self {
            old,
            inputs: 1,
            outputs: 1,
            groups,
            kernel,
            pad: old.pad.map(|pad| pad as i32),
            stride,
            dilation,
        }
    }

    fn new(old: Sweep, outputs: i64) -> Option<Self> {
        let inputs = old.stride * outputs;
        let first = (-old.pad[0]).div_euclid(inputs);
        let last = (inputs - old.stride + old.reach() - 1 - old.pad[0]).div_euclid(inputs).max(0);
        let needed = old.output / outputs + last;
        let groups = needed.min((old.input + inputs - 1) / inputs);
        let is_sound = inputs > 1 && inputs <= old.input && old.output % outputs == 0;
        is_sound.then_some(Self {
            old,
            inputs: inputs as i32,
            outputs: outputs as i32,
            groups: groups as i32,
            kernel: (last - first + 1) as i32,
            pad: [-first as i32, (needed - groups) as i32],
            stride: 1,
            dilation: 1,
        })
    }

    /// The new tap and the phase at which an output of a group finds an old tap.
    fn place(self, output: i32, tap: i32) -> [i32; 2] {
        if self.inputs == 1 {
            return [tap, 0];
        }
        let Sweep { stride, dilation, pad, .. } = self.old;
        let pixel = (stride * i64::from(output) + dilation * i64::from(tap) - pad[0]) as i32;
        [pixel.div_euclid(self.inputs) + self.pad[0], pixel.rem_euclid(self.inputs)]
    }
}

fn apply(draft: &mut Draft<'_>, value: ValueId) -> bool {
    let Some(layer) = Layer::ending_in(draft, value) else { return false };
    let ([down, across], [depth, channels]) = (layer.axes, layer.channels);
    let is_strided = |axis: Sweep| axis.stride > MAX_STRIDE && axis.output > 1;
    let is_thin = depth < BRICK || channels < BRICK && !layer.is_depthwise;
    // A small gain is better judged once the neighbours are what they will be.
    let is_late = draft.setting.stage == Stage::AfterLegalizing;
    if !(is_thin && is_late || is_strided(down) || is_strided(across))
        || layer.is_depthwise && depth > LANES
    {
        return false;
    }
    let Some(weights) = draft.elements(layer.weights) else { return false };
    let folds = |axis, groups: &[i64]| {
        let kept = (!is_strided(axis)).then(|| Fold::unchanged(axis));
        kept.into_iter()
            .chain(groups.iter().filter_map(|&outputs| Fold::new(axis, outputs)))
            .collect::<Vec<_>>()
    };
    let columns = folds(across, if is_thin { &[1, 2, 4, 8] } else { &[1] });
    let rows = folds(down, &[1]);
    let pairs = rows.iter().flat_map(|&row| columns.iter().map(move |&column| [row, column]));
    let variants = pairs.filter(|&[row, column]| {
        let size =
            dims(&layer, [row, column]).into_iter().map(i64::from).fold(1, i64::saturating_mul);
        row.inputs * column.inputs > 1 && size <= FEW_WEIGHTS.max(MAX_GROWTH * weights.len() as i64)
    });
    trial::best_of(draft, value, variants, |draft, folds| {
        let input = grouped(draft, &layer, folds)?;
        let spread = spread(&layer, &weights, folds);
        let weights = draft.constant(draft.dtype(layer.weights), &dims(&layer, folds), spread);
        let how = Convolution {
            pad: folds.map(|fold| fold.pad),
            stride: folds.map(|fold| fold.stride),
            dilation: folds.map(|fold| fold.dilation),
            ..layer.how
        };
        layer.rebuild(draft, [input, weights], false, how)
    })
}

/// Of the new weights.
fn dims(layer: &Layer, [row, column]: [Fold; 2]) -> [i32; 4] {
    let [depth, channels] = layer.channels;
    [column.outputs * channels, row.kernel, column.kernel, row.inputs * column.inputs * depth]
}

fn spread(layer: &Layer, old: &[i64], [row, column]: [Fold; 2]) -> Vec<i64> {
    let ([depth, channels], dims) = (layer.channels, dims(layer, [row, column]));
    let [height, width] = layer.axes.map(|axis| axis.kernel as i32);
    let mut new = vec![layer.how.weight_zp; dims.iter().product::<i32>() as usize];
    for (index, &weight) in (0..).zip(old) {
        let (channel, tap, source) = match layer.is_depthwise {
            true => (index % channels, index / channels, index % channels / (channels / depth)),
            false => {
                (index / depth / (height * width), index / depth % (height * width), index % depth)
            }
        };
        for output in 0..column.outputs {
            let ([y, down], [x, across]) =
                (row.place(0, tap / width), column.place(output, tap % width));
            let at = [
                output * channels + channel,
                y,
                x,
                (down * column.inputs + across) * depth + source,
            ];
            new[at.iter().zip(dims).fold(0, |flat, (at, dim)| flat * dim + at) as usize] = weight;
        }
    }
    new
}

/// The input as whole groups. What is added stands for zero, as padding does.
fn grouped(draft: &mut Draft<'_>, layer: &Layer, [row, column]: [Fold; 2]) -> Option<ValueId> {
    let (mut input, depth) = (layer.input, layer.channels[0]);
    let [height, width] = [row, column].map(|fold| fold.groups * fold.inputs);
    let batch = draft[input].dims[0];
    // Exporters cut off what no window reaches. Without padding, it only meets zero weights.
    if let Some(slice) = draft.maker(input).and_then(Slice::of)
        && slice.input.dims[..] == [batch, height, width, depth]
        && slice.start.ints().all(|start| start == 0)
        && layer.how.pad.iter().all(|pad| pad[1] == 0)
    {
        input = slice.input.id;
    }
    let dims = draft.dims(input);
    if dims[1..3] != [height, width] {
        let rows = draft.reshaped(input, &[batch, dims[1], dims[2] * depth]);
        input = draft.resized(rows, &[batch, height, width * depth], layer.how.input_zp);
    }
    let group = column.inputs * depth;
    if row.inputs > 1 {
        let bands = draft.reshaped(input, &[batch * row.groups, row.inputs, column.groups, group]);
        input = draft.transposed(bands, &[0, 2, 1, 3])?;
    }
    Some(draft.reshaped(input, &[batch, row.groups, column.groups, row.inputs * group]))
}
