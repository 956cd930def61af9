//! How far an operation may overlap the one before, by the rule that has run on silicon.

use std::ops::Range;

use super::Schedule;
use crate::isa::{Kernel, MAX_BLOCKDEP};
use crate::npu::graph::{Layer, View};

impl Schedule {
    /// What Vela's rule allows. It takes an operand as cut into tiles that do not overlap, where
    /// `sim::synchronize` goes by the bytes, and the lower of the two holds.
    pub(super) fn highest_blockdep(&self, at: usize, kernel: &Kernel) -> u8 {
        let Some(before) = at.checked_sub(1).map(|at| &self.jobs[at]) else { return 0 };
        let (previous, layer) = (self.layer(before), self.layer(&self.jobs[at]));
        let stores = &self.network.stores;
        let is_related =
            |view: &&View| stores.hosts[view.tensor] == stores.hosts[previous.output.tensor];
        let allowed = |view: &View| {
            let is_broadcast = layer.window().is_none() && view.shape != layer.output.shape;
            let same_rows =
                stores.of_view(view).rows.filter(|it| !is_broadcast && !it.is_divided)?;
            let pixel = match [view.steps()[1], previous.output.steps()[1]] {
                _ if view.element.bytes != previous.output.element.bytes => return None,
                [0, 0] => same_rows.length,
                [0, step] | [step, 0] => step,
                [mine, theirs] => (mine == theirs).then_some(mine)?,
            };
            let corner = |view: &View| {
                let within = view.offset % same_rows.length;
                [
                    view.offset / same_rows.length,
                    within / pixel,
                    within % pixel / i64::from(view.element.bytes),
                ]
                .map(|it| it as usize)
            };
            let written =
                tiles(corner(&previous.output), previous.output.shape, before.block, true);
            let read = tiles(corner(view), view.shape, job_shape(&layer, kernel), false);
            let meet = |a: &Tile, b: &Tile| {
                (0..3).all(|axis| a[axis].start < b[axis].end && b[axis].start < a[axis].end)
            };
            let pairs = itertools::iproduct!(read.iter().enumerate(), written.iter().enumerate());
            let clashes = pairs.filter(|((_, a), (_, b))| meet(a, b)).map(|((i, _), (j, _))| i + j);
            clashes.chain([read.len(), written.len()]).min()
        };
        layer
            .reads()
            .filter(is_related)
            .map(|view| allowed(view).unwrap_or(0) as u8)
            .fold(MAX_BLOCKDEP, u8::min)
    }
}

type Tile = [Range<usize>; 3];

fn job_shape(layer: &Layer, kernel: &Kernel) -> [usize; 3] {
    let side = |axis: usize| match layer.window() {
        Some(window) => (kernel.block[axis] - 1) * window.stride[axis] + window.reach()[axis],
        None => kernel.block[axis],
    };
    [
        side(0),
        side(1),
        if kernel.sums_over_depth() { kernel.slice_depth() } else { kernel.block[2] },
    ]
}

/// The first few tiles of a box, or the last few from the end back.
fn tiles(corner: [usize; 3], shape: [usize; 3], tile: [usize; 3], is_last: bool) -> Vec<Tile> {
    let [down, across, deep] = [0, 1, 2].map(|axis| shape[axis].div_ceil(tile[axis]));
    let count = down * across * deep;
    let nth = |n: usize| {
        let n = if is_last { count - 1 - n } else { n };
        let position = [n / deep / across, n / deep % across, n % deep];
        [0, 1, 2].map(|axis| {
            let start = position[axis] * tile[axis];
            corner[axis] + start..corner[axis] + shape[axis].min(start + tile[axis])
        })
    };
    (0..count.min(MAX_BLOCKDEP.into())).map(nth).collect()
}
