//! The order of work inside a kernel operation.
//!
//! Blocks run by depth, then width, then height. A *job* is a block, or one slice of the IFM's
//! depth for that block where the operation sums over the depth.

use super::bytes::{Bytes, Part};
use crate::isa::{Chip, FeatureMap, Kernel, MAX_BLOCKDEP, Upscale};

/// With more blocks than this, a result that overlaps its operand is taken to spoil it.
const MAX_BLOCKS: usize = 1 << 18;

/// The highest BLOCKDEP with which `kernel` can follow `previous`.
pub(super) fn safe_blockdep(chip: &Chip, previous: &Kernel, kernel: &Kernel) -> u8 {
    if previous.table().is_some() && kernel.last_bank(chip) > previous.last_bank(chip) {
        // Its buffers would overwrite a table that is still in use.
        return 0;
    }
    let most = usize::from(MAX_BLOCKDEP);
    let inputs: Vec<_> = overlapping_inputs(kernel, &previous.ofm).collect();
    if inputs.is_empty() {
        return MAX_BLOCKDEP;
    }
    let last_first = (0..count_blocks(previous)).rev().take(most);
    let last: Vec<_> =
        last_first.map(|n| Bytes::of_part(&previous.ofm, &block(previous, n))).collect();
    let slice = kernel.slice_depth();
    let slices = if kernel.sums_over_depth() { kernel.ifm.shape[2].div_ceil(slice) } else { 1 };
    let mut safe = most;
    for job in 0..most.min(count_blocks(kernel) * slices) {
        for map in &inputs {
            let mut part = seen(kernel, map, &block(kernel, job / slices));
            if kernel.sums_over_depth() {
                part[2] = job % slices * slice..(job % slices + 1) * slice;
            }
            let read = Bytes::of_part(map, &part);
            let from_the_end = last.iter().position(|written| written.meets(&read));
            safe = from_the_end.map_or(safe, |blocks| safe.min(job + blocks));
        }
    }
    safe as u8
}

/// Whether a block reads a byte that an earlier block has written.
pub(super) fn spoils_its_input(kernel: &Kernel) -> bool {
    let (ofm, blocks) = (&kernel.ofm, count_blocks(kernel));
    let spoils = |map: &FeatureMap, n: usize| {
        let part = block(kernel, n);
        let read = Bytes::of_part(map, &seen(kernel, map, &part));
        let [rows, columns, channels] = part;
        let earlier = [
            [0..rows.start, 0..ofm.shape[1], 0..ofm.shape[2]],
            [rows.clone(), 0..columns.start, 0..ofm.shape[2]],
            [rows, columns, 0..channels.start],
        ];
        earlier.iter().any(|written| Bytes::of_part(ofm, written).meets(&read))
    };
    overlapping_inputs(kernel, ofm)
        .any(|map| blocks > MAX_BLOCKS || (1..blocks).any(|n| spoils(map, n)))
}

fn overlapping_inputs<'k>(
    kernel: &'k Kernel,
    ofm: &FeatureMap,
) -> impl Iterator<Item = &'k FeatureMap> + use<'k> {
    let written = Bytes::of_map(ofm);
    kernel.inputs().filter(move |map| Bytes::of_map(map).meets(&written))
}

fn count_blocks(kernel: &Kernel) -> usize {
    kernel.blocks().iter().product()
}

/// The part of the OFM that block `n` is.
fn block(kernel: &Kernel, n: usize) -> Part {
    let [_, across, deep] = kernel.blocks();
    let position = [n / deep / across, n / deep % across, n % deep];
    [0, 1, 2].map(|axis| {
        let start = position[axis] * kernel.block[axis];
        start..kernel.ofm.shape[axis].min(start + kernel.block[axis])
    })
}

/// The part of the operand `map` that `part` of the OFM is made from.
fn seen(kernel: &Kernel, map: &FeatureMap, part: &Part) -> Part {
    [0, 1, 2].map(|axis| match kernel.window() {
        _ if map.shape[axis] == 1 => 0..1,
        Some(window) if axis < 2 => {
            let (stride, padding) = (window.stride[axis], window.pad_before[axis]);
            let start = (part[axis].start * stride).saturating_sub(padding);
            let end =
                ((part[axis].end - 1) * stride + window.reach()[axis]).saturating_sub(padding);
            if window.upscale == Upscale::None { start..end } else { start / 2..end.div_ceil(2) }
        }
        _ if kernel.sums_over_depth() => 0..map.shape[axis],
        _ => part[axis].clone(),
    })
}
