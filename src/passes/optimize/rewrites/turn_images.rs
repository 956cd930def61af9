//! Swaps the height and width of the layers before a global pool, if the width is small and odd.
//!
//! The NPU makes two columns at a time, so 5 take as long as 6, and keyword spotters have images of
//! 25 by 5. A convolution of the transposed image by the transposed kernel forms the same sums in
//! transposed places. A global pool does not mind the places, so only the first image is moved.

use super::Rewrite;
use crate::edit::{Build, Convolution};
use crate::ir::{Attr, ValueId};
use crate::optimize::draft::Draft;
use crate::optimize::layer::Layer;
use crate::optimize::trial;
use crate::spec::typed::Pool;

pub(super) const REWRITE: Rewrite = Rewrite {
    name: "turn-images",
    summary: "height and width of narrow layers swapped",
    is_early: false,
    apply,
};

const SWAP: [i32; 4] = [0, 2, 1, 3];
const MAX_LAYERS: usize = 64;

fn apply(draft: &mut Draft<'_>, value: ValueId) -> bool {
    let Some((host, tail)) = draft.host_and_tail(value) else { return false };
    let Some(op) = draft.maker(host).filter(|op| !op.attr.stride().is_empty()) else {
        return false;
    };
    let (&[_, height, width, _], &[_, 1, 1, _]) = (&op.input(0).dims[..], &op.output().dims[..])
    else {
        return false;
    };
    let is_pool = Pool::of(op).is_some();
    let is_global = !is_pool || op.attr.kernel() == [height, width] && op.attr.pad() == [0; 4];
    if !is_global || width % 2 == 0 || width > 9 || height % 2 == 1 && height <= width {
        return false;
    }
    let last = if is_pool { op.inputs[0] } else { value };
    let before = |layer: &Layer| {
        Layer::ending_in(draft, layer.input).filter(|_| draft.uses(layer.input) == 1)
    };
    let layers: Vec<Layer> =
        std::iter::successors(Layer::ending_in(draft, last), before).take(MAX_LAYERS).collect();
    let Some(first) = layers.last() else { return false };
    trial::attempt_in_place(draft, value, |draft| {
        let mut image = draft.transposed(first.input, &SWAP)?;
        for layer in layers.iter().rev() {
            image = turned(draft, layer, image)?;
        }
        if !is_pool {
            return Some(image);
        }
        let pooled = draft.repeat_with(host, |op| {
            op.inputs[0] = image;
            if let Attr::AvgPool { kernel, stride, .. } | Attr::MaxPool { kernel, stride, .. } =
                &mut op.attr
            {
                (*kernel, *stride) = ([width, height].into(), [1, 1].into());
            }
        });
        draft.repeat_tail(&tail, pooled, 1)
    })
}

fn turned(draft: &mut Draft<'_>, layer: &Layer, image: ValueId) -> Option<ValueId> {
    fn swapped<T>([one, other]: [T; 2]) -> [T; 2] {
        [other, one]
    }
    let weights = if layer.axes.iter().any(|axis| axis.kernel == 1) {
        layer.weights_as(draft, swapped(layer.axes).map(|axis| axis.kernel as i32))
    } else {
        let moved =
            draft.transpose(layer.weights, if layer.is_depthwise { &[1, 0, 2, 3] } else { &SWAP });
        draft.folded(moved)?
    };
    let Convolution { pad, stride, dilation, .. } = layer.how;
    let (pad, stride, dilation) = (swapped(pad), swapped(stride), swapped(dilation));
    let how = Convolution { pad, stride, dilation, ..layer.how };
    layer.rebuild(draft, [image, weights], layer.is_depthwise, how)
}
