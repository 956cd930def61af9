//! Runs a convolution with a dilation above 2 without one.
//!
//! With a dilation of `d` and a stride of 1, output `d*i + p` reads inputs `d*(i + tap) + p`: each
//! phase `p` is a plain convolution. Vela makes an operation for each phase, and counts each as
//! dear as the whole. One operation does if the phases lie along another axis.
//!
//! A kernel along one axis needs only a RESHAPE to `[length / d, d]`. For two axes, the phases are
//! laid out like tiles of one image, and the results that straddle two tiles are dropped.

use super::Rewrite;
use crate::edit::{Build, Convolution};
use crate::ir::ValueId;
use crate::optimize::draft::Draft;
use crate::optimize::layer::Layer;
use crate::optimize::shorthand::around;
use crate::optimize::trial;
use crate::target::limits::MAX_DILATION;

pub(super) const REWRITE: Rewrite = Rewrite {
    name: "fold-dilation",
    summary: "dilated convolution run on the phases of its input",
    is_early: true,
    apply,
};

type Form = fn(&mut Draft<'_>, &Layer) -> Option<ValueId>;

fn apply(draft: &mut Draft<'_>, value: ValueId) -> bool {
    let Some(layer) = Layer::ending_in(draft, value) else { return false };
    let is_dilated = layer.axes.iter().any(|axis| axis.dilation > MAX_DILATION && axis.kernel > 1);
    let is_modest = layer.axes.iter().all(|axis| axis.stride == 1 && axis.dilation <= axis.input);
    is_dilated
        && is_modest
        && trial::best_of(draft, value, [one_axis as Form, tiled], |draft, form| {
            form(draft, &layer)
        })
}

/// The input with its padding, and then to a multiple of `steps`.
fn padded(draft: &mut Draft<'_>, layer: &Layer, pad: [[i32; 2]; 2], steps: [i32; 2]) -> ValueId {
    let [down, across] = [0, 1].map(|axis| {
        let [before, after] = pad[axis];
        [
            before,
            after + (-(layer.axes[axis].input as i32 + before + after)).rem_euclid(steps[axis]),
        ]
    });
    match [down, across] == [[0; 2]; 2] {
        true => layer.input,
        false => draft.pad(layer.input, &[[0; 2], down, across, [0; 2]], layer.how.input_zp),
    }
}

/// `result` as an image of this size, cut down to that of the old one.
fn cut(
    draft: &mut Draft<'_>,
    layer: &Layer,
    result: ValueId,
    [height, width]: [i32; 2],
) -> ValueId {
    let (batch, channels) = (draft[layer.input].dims[0], layer.channels[1]);
    let image = draft.reshaped(result, &[batch, height, width, channels]);
    let [height, width] = layer.axes.map(|axis| axis.output as i32);
    draft.sliced(image, &[0; 4], &[batch, height, width, channels])
}

fn one_axis(draft: &mut Draft<'_>, layer: &Layer) -> Option<ValueId> {
    let along = usize::from(layer.axes[0].kernel == 1);
    let (axis, other) = (layer.axes[along], layer.axes[1 - along]);
    if other.kernel > 1 || other.is_padded() {
        return None;
    }
    let (step, kernel) = (axis.dilation as i32, axis.kernel as i32);
    // Padding of whole steps stays with the convolution.
    let own = layer.how.pad[along].map(|pad| pad / step);
    let (mut pad, mut steps) = ([[0; 2]; 2], [1; 2]);
    (pad[along], steps[along]) = (layer.how.pad[along].map(|pad| pad % step), step);
    let input = padded(draft, layer, pad, steps);
    let dims = draft.dims(input);
    let [outer, length, inner] = around(&dims[..3], 1 + along);
    let phases = draft.reshaped(input, &[outer, length / step, step * inner, dims[3]]);
    let weights = layer.weights_as(draft, [kernel, 1]);
    let how = Convolution { pad: [own, [0; 2]], dilation: [1; 2], ..layer.how };
    let result = layer.rebuild(draft, [phases, weights], layer.is_depthwise, how)?;
    let mut size = [dims[1], dims[2]];
    size[along] = draft[result].dims[1] * step;
    Some(cut(draft, layer, result, size))
}

fn tiled(draft: &mut Draft<'_>, layer: &Layer) -> Option<ValueId> {
    let [down, across] =
        layer.axes.map(|axis| if axis.kernel > 1 { axis.dilation as i32 } else { 1 });
    let input = padded(draft, layer, layer.how.pad, [down, across]);
    let &[batch, height, width, depth] = &draft.dims(input)[..] else { return None };
    let (rows, columns) = (height / down, width / across);
    let split = draft.reshaped(input, &[batch, rows, down, columns, across, depth]);
    let tiles = draft.transposed(split, &[2, 0, 1, 4, 3, 5])?;
    let image = draft.reshaped(tiles, &[1, batch * height, width, depth]);
    let pad = layer.axes.map(|axis| [0, axis.kernel as i32 - 1]);
    let how = Convolution { pad, dilation: [1; 2], ..layer.how };
    let result = layer.rebuild(draft, [image, layer.weights], layer.is_depthwise, how)?;
    let tiles = draft.reshaped(result, &[down, batch, rows, across, columns, layer.channels[1]]);
    let result = draft.transposed(tiles, &[1, 2, 0, 4, 3, 5])?;
    Some(cut(draft, layer, result, [height, width]))
}
