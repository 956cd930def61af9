//! Which input pixels meet which kernel positions, for convolutions and pools of any rank.

use super::{Call, Failure};
use crate::ir::OpKind;

/// Pixels that follow one another in both the input and the kernel. Padding is never among them.
#[derive(Clone, Copy)]
pub(super) struct Run {
    /// Counted across batches.
    pub input: usize,
    pub kernel: usize,
    pub length: usize,
}

struct Axis {
    input: i64,
    kernel: i64,
    stride: i64,
    dilation: i64,
    pad: i64,
    transposed: bool,
}

/// Calls `visit` for each pixel of the result in order, with its runs in the pseudocode's order.
pub(super) fn for_each_pixel(
    call: &Call<'_>,
    kernel: &[usize],
    mut visit: impl FnMut(&[Run]) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let attr = &call.op.attr;
    let axis = |(i, &kernel): (usize, &usize)| Axis {
        input: call[0].shape()[i + 1] as i64,
        kernel: kernel as i64,
        stride: attr.stride()[i].into(),
        dilation: attr.dilation().get(i).map_or(1, |&it| it.into()),
        pad: attr.pad()[2 * i].into(),
        transposed: call.op.kind == OpKind::TransposeConv2d,
    };
    let axes: Vec<Axis> = kernel.iter().enumerate().map(axis).collect();
    let extents = &call.shape[..=axes.len()];
    let (mut pixel, mut runs) = (vec![0; extents.len()], Vec::new());
    let row = &axes[axes.len() - 1];
    for _ in 0..extents.iter().product() {
        if row.only_slides_to(pixel[axes.len()] as i64) {
            runs.iter_mut().for_each(|run: &mut Run| run.input += row.stride as usize);
        } else {
            runs.clear();
            find_runs(&axes, &pixel[1..], (pixel[0], 0), &mut runs);
        }
        visit(&runs)?;
        for (coordinate, &extent) in pixel.iter_mut().zip(extents).rev() {
            *coordinate += 1;
            if *coordinate < extent {
                break;
            }
            *coordinate = 0;
        }
    }
    Ok(())
}

fn find_runs(axes: &[Axis], pixel: &[usize], (input, kernel): (usize, usize), runs: &mut Vec<Run>) {
    let Some((axis, inner)) = axes.split_first() else {
        match runs.last_mut() {
            Some(run) if (run.input + run.length, run.kernel + run.length) == (input, kernel) => {
                run.length += 1;
            }
            _ => runs.push(Run { input, kernel, length: 1 }),
        }
        return;
    };
    axis.for_each_tap(pixel[0] as i64, |i, k| {
        let tap = (input * axis.input as usize + i, kernel * axis.kernel as usize + k);
        find_runs(inner, &pixel[1..], tap, runs);
    });
}

impl Axis {
    /// Whether the windows at `output` and just before it are both clear of the padding.
    fn only_slides_to(&self, output: i64) -> bool {
        let origin = output * self.stride - self.pad;
        !self.transposed
            && output > 0
            && origin >= self.stride
            && origin + (self.kernel - 1) * self.dilation < self.input
    }

    /// The input and kernel positions that meet at `output`, by rising kernel position.
    fn for_each_tap(&self, output: i64, mut tap: impl FnMut(usize, usize)) {
        if self.transposed {
            let origin = output - self.pad;
            let first = ((origin - self.kernel).div_euclid(self.stride) + 1).max(0);
            let last = origin.div_euclid(self.stride).min(self.input - 1);
            (first..=last).rev().for_each(|i| tap(i as usize, (origin - i * self.stride) as usize));
        } else {
            let origin = output * self.stride - self.pad;
            let reach = self.input - 1 - origin;
            // Division would dominate a depthwise convolution, and only the borders need it.
            let first = if origin >= 0 { 0 } else { -origin.div_euclid(self.dilation) };
            let fits = (self.kernel - 1) * self.dilation <= reach;
            let last = if fits { self.kernel - 1 } else { reach.div_euclid(self.dilation) };
            (first..=last).for_each(|k| tap((origin + k * self.dilation) as usize, k as usize));
        }
    }
}
