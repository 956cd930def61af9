//! The product of an int8 tensor with a constant for each channel is a 1x1 depthwise convolution.
//! That passes more elements in a cycle than a MUL, and does not read the constant for each pixel.

use super::Rewrite;
use crate::ir::ValueId;
use crate::optimize::draft::Draft;
use crate::optimize::gain::Gain;
use crate::optimize::trial;

pub(super) const REWRITE: Rewrite = Rewrite {
    name: "channel-gain",
    summary: "MUL by a constant for each channel run as a convolution",
    is_early: false,
    apply,
};

fn apply(draft: &mut Draft<'_>, value: ValueId) -> bool {
    let Some((product, tail)) = draft.host_and_tail(value) else { return false };
    let Some(gain) = Gain::of(draft, product) else { return false };
    trial::attempt(draft, value, |draft| {
        let products = draft.weighted(gain.source, gain.zero_point, &gain.weights, &[0])?;
        draft.repeat_tail(&tail, products, 1)
    })
}
