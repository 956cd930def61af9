//! Runs a TRANSPOSE_CONV2D as a CONV2D with a set of channels for each phase of the stride.
//!
//! Output `stride*q + r` gets input `q + t` times tap `r - out_pad - stride*t`, for every `t` for
//! which there is such a tap. That is a plain convolution for each phase `r`, and a TRANSPOSE then
//! interleaves them. Vela would multiply the zeros between the inputs too, and cannot merge a
//! RESCALE with a scale for each channel into the result.

use super::Rewrite;
use crate::edit::{Build, Convolution};
use crate::ir::ValueId;
use crate::optimize::draft::Draft;
use crate::optimize::layer::Layer;
use crate::optimize::trial;
use crate::target::window::Sweep;

pub(super) const REWRITE: Rewrite = Rewrite {
    name: "subpixel",
    summary: "TRANSPOSE_CONV2D run as a convolution for each phase",
    is_early: true,
    apply,
};

const MAX_STRIDE: i64 = 8;

/// One axis of the new convolution.
#[derive(Clone, Copy)]
struct Phases {
    old: Sweep,
    kernel: i32,
    pad: [i32; 2],
}

impl Phases {
    fn of(old: Sweep) -> Self {
        let periods = (old.output + old.stride - 1) / old.stride;
        let first = (-(old.pad[0] + old.kernel - 1).div_euclid(old.stride)).min(0);
        let last = (old.stride - 1 - old.pad[0]).div_euclid(old.stride).max(old.input - periods);
        let pad = [-first, periods + last - old.input].map(|pad| pad as i32);
        Self { old, kernel: (last - first + 1) as i32, pad }
    }

    /// The old tap that a new one stands for in `phase`.
    fn tap(self, phase: i32, tap: i32) -> Option<i32> {
        let Sweep { stride, pad, kernel, .. } = self.old;
        let old = i64::from(phase) - pad[0] - stride * i64::from(tap - self.pad[0]);
        (0..kernel).contains(&old).then_some(old as i32)
    }
}

fn apply(draft: &mut Draft<'_>, value: ValueId) -> bool {
    let Some(layer) = Layer::transposed_ending_in(draft, value) else { return false };
    let is_modest =
        |axis: &Sweep| axis.stride <= MAX_STRIDE && axis.pad.iter().all(|&pad| pad <= MAX_STRIDE);
    let Some(old) = draft.elements(layer.weights).filter(|_| layer.axes.iter().all(is_modest))
    else {
        return false;
    };
    let ([rows, columns], [down, across]) = (layer.axes.map(Phases::of), layer.how.stride);
    let ([depth, channels], [height, width]) =
        (layer.channels, layer.axes.map(|axis| axis.kernel as i32));
    let mut weights = Vec::new();
    for (phase, channel) in
        (0..down * across).flat_map(|phase| (0..channels).map(move |channel| (phase, channel)))
    {
        for tap in 0..rows.kernel * columns.kernel {
            let place = rows
                .tap(phase / across, tap / columns.kernel)
                .zip(columns.tap(phase % across, tap % columns.kernel));
            match place.map(|(y, x)| (((channel * height + y) * width + x) * depth) as usize) {
                Some(start) => weights.extend(&old[start..][..depth as usize]),
                None => weights.extend(std::iter::repeat_n(layer.how.weight_zp, depth as usize)),
            }
        }
    }
    let size = draft.dims(value);
    rows.kernel > 0
        && columns.kernel > 0
        && trial::attempt(draft, value, |draft| {
            let dims = [down * across * channels, rows.kernel, columns.kernel, depth];
            let weights =
                draft.constant(draft.dtype(layer.weights), &dims, weights.iter().copied());
            let how = Convolution { pad: [rows.pad, columns.pad], stride: [1; 2], ..layer.how };
            let phases = layer.rebuild(draft, [layer.input, weights], false, how)?;
            let &[batch, height, width, _] = &draft.dims(phases)[..] else { return None };
            let phases = draft.reshaped(phases, &[batch * height, width, down, across * channels]);
            let image = draft.transposed(phases, &[0, 2, 1, 3])?;
            let image = draft.reshaped(image, &[batch, height * down, width * across, channels]);
            Some(draft.sliced(image, &[0; 4], &size))
        })
}
