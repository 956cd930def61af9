//! What the rules for convolutions, pools, RESIZE and MATMUL have in common.

mod convolution;
mod pick;
mod products;
mod scale;
mod slide;
mod wide;

pub(super) use convolution::{Convolution, convolve, is_convolution, lower_convolution};
pub(super) use pick::{Period, pick, resample, window};
pub(super) use products::Products;
pub(super) use scale::{Scale, scaled, with_rescale};
pub(super) use slide::Slide;
pub(super) use wide::{Wide, split};

use crate::rewrite::emitter::{Call, Emitter};
use crate::target::{
    self,
    limits::{MANY_NPU_OPERATIONS, MAX_AXIS},
};

/// The permutation that exchanges the height and the width.
pub(super) const SIDEWAYS: [i32; 4] = [0, 2, 1, 3];

/// Whether a convolution or pool is not native, or Vela would take its large stride pixel by pixel, in
/// thousands of NPU operations. A kernel that only ever meets padding counts too: Vela can replace
/// it by a fill with the bias, whose command stream departs from TOSA once a RESCALE is fused in.
pub(super) fn is_past_window_limits(call: &Call, e: &Emitter<'_>) -> bool {
    let slides = Slide::all(call, e);
    let is_spared = || {
        slides.iter().any(|slide| slide.misses_input())
            || slides.iter().any(|slide| slide.strides_far())
                && e.view(call, target::npu_operations) > MANY_NPU_OPERATIONS
    };
    !e.is_native(call) || e.has_faults() && is_spared()
}

/// The start and size of each group of channels that one NPU operation can read.
pub(super) fn channel_groups(channels: i32) -> impl Iterator<Item = (i32, i32)> {
    let size = MAX_AXIS as i32;
    (0..channels).step_by(size as usize).map(move |start| (start, size.min(channels - start)))
}
