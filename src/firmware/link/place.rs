//! Gives the drafted buffers their places.

use super::draft::{Drafter, Narrowing};
use crate::npu::memory::{self, Buffer};

/// The offset of each buffer. None but a variable lies below `reserved`.
pub(super) fn place(drafter: &mut Drafter<'_>, reserved: u64, alignment: u64) -> Vec<u64> {
    let mut shapes = drafter.rigid_shapes();
    // An arena of Vela's starts a region, so it has to start a cache line.
    for &(arena, _) in drafter.anchors.values() {
        shapes[arena].alignment = alignment;
    }
    let mut offsets = memory::allocate(&shapes, reserved);

    // A result in its operand is tied to it, which only pays near the peak, and not always there.
    let (extent, occupancy) =
        (memory::extent(&shapes, &offsets), memory::occupancy(&shapes, drafter.now + 1));
    let may_pay = |&&Narrowing { operand, result, time }: &&Narrowing| {
        let is_loose =
            |id: usize| shapes[id].pinned.is_none() && !drafter.anchors.contains_key(&id);
        is_loose(operand)
            && is_loose(result)
            && shapes[operand].pieces.iter().all(|piece| piece.life[1] <= time)
            && occupancy[time as usize] + shapes[result].size > extent
    };
    let narrowings: Vec<Narrowing> = drafter.narrowings.iter().filter(may_pay).copied().collect();
    if !narrowings.is_empty() {
        for narrowing in narrowings.iter().rev() {
            narrowing.count_once(&mut shapes);
            let pieces = std::mem::take(&mut shapes[narrowing.result].pieces);
            shapes[narrowing.operand].pieces.extend(pieces);
        }
        let nested = memory::allocate(&shapes, reserved);
        if memory::extent(&shapes, &nested) < extent {
            offsets = nested;
            for narrowing in narrowings {
                narrowing.count_once(&mut drafter.buffers);
                offsets[narrowing.result] = offsets[narrowing.operand];
            }
        }
    }
    for (&id, &(arena, offset)) in &drafter.anchors {
        offsets[id] = offsets[arena] + offset;
    }
    offsets
}

impl Narrowing {
    /// While the kernel runs, the operand stands for both.
    fn count_once(&self, buffers: &mut [Buffer]) {
        for piece in &mut buffers[self.result].pieces {
            piece.life = piece.life.map(|time| time.max(self.time + 1));
        }
    }
}
