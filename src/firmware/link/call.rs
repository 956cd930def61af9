//! Drafts a call of the NPU.
//!
//! A schedule of ours brings its buffers along, and reads its inputs where they lie. Vela has laid
//! out the arena of its stream, so a tensor is copied in, unless it can live there in the first
//! place: it is then *anchored*, and the arena with its anchors is placed as one rigid shape.

use super::draft::{BufferId, Call, Drafter, Home, Work};
use crate::firmware::part::{Code, Part};
use crate::isa::Space;
use crate::npu::Schedule;
use crate::npu::memory::{Buffer, Piece, Time};

impl<'m> Drafter<'m> {
    /// Releases `inputs`, and returns the outputs.
    pub(super) fn call(&mut self, part: &'m Part, inputs: &[Home]) -> Vec<BufferId> {
        match part.schedule(self.level) {
            Some(schedule) => self.call_own(part, schedule, inputs),
            None => self.call_velas(part, inputs),
        }
    }

    fn call_own(
        &mut self,
        part: &'m Part,
        schedule: &'m Schedule,
        homes: &[Home],
    ) -> Vec<BufferId> {
        let (local, [inputs, outputs]) = (schedule.only(Space::Scratch), schedule.ports());
        let mut buffers = vec![None; local.len()];
        for (&input, &home) in inputs.iter().zip(homes).filter(|(it, _)| local[**it].is_used()) {
            let is_constant = matches!(home, Home::Weights(_));
            let home = if is_constant { self.duplicate(home, local[input].size) } else { home };
            buffers[input] = if let Home::Buffer(id) = home { Some(id) } else { None };
        }
        let start: Time = self.now + 1;
        for (at, buffer) in local.iter().enumerate().filter(|(_, buffer)| buffer.is_used()) {
            let is_input = buffers[at].is_some();
            let id = *buffers[at].get_or_insert_with(|| self.buffer(buffer.size));
            self.buffers[id].preferred.get_or_insert(schedule.offsets()[at]);
            for Piece { bytes, life } in buffer.pieces.iter().cloned() {
                match is_input {
                    true => self.buffers[id].touch_bytes(bytes, start + life[1]),
                    false => self.buffers[id]
                        .pieces
                        .push(Piece { bytes, life: life.map(|it| start + it) }),
                }
            }
        }
        let inputs = inputs.iter().map(|&at| buffers[at]).collect();
        let outputs: Vec<BufferId> = outputs.iter().filter_map(|&at| buffers[at]).collect();
        let call =
            Call { part, schedule: Some(schedule), buffers, inputs, outputs: outputs.clone() };
        self.step(Work::Npu(call), []);
        self.now += schedule.end();
        homes.iter().for_each(|&home| _ = self.release(home));
        outputs
    }

    fn call_velas(&mut self, part: &'m Part, homes: &[Home]) -> Vec<BufferId> {
        let Code::Vela { archive, inputs, outputs, .. } = &part.code else { return Vec::new() };
        let arena = self.buffer(archive.scratch_size.max(1));
        let mut slots = Vec::new();
        for (&home, port) in homes.iter().zip(inputs) {
            let slot = (port.size > 0).then(|| self.buffer(port.size));
            self.anchors.extend(slot.map(|slot| (slot, (arena, port.offset))));
            slot.into_iter().for_each(|slot| self.copy(home, slot));
            let spent = self.release(home);
            self.spent.extend(spent.zip(slot));
            slots.push(slot);
        }
        // The arena covers its ports during the call. Before and after, they stand for themselves.
        self.now += 1;
        slots.iter().flatten().for_each(|&slot| self.touch(Home::Buffer(slot), self.now));
        let mut results = Vec::new();
        for port in outputs {
            let slot = self.buffer(port.size);
            self.anchors.insert(slot, (arena, port.offset));
            self.touch(Home::Buffer(slot), self.now + 2);
            results.push(slot);
        }
        let call = Call {
            part,
            schedule: None,
            buffers: vec![Some(arena)],
            inputs: slots,
            outputs: results.clone(),
        };
        self.step(Work::Npu(call), [Home::Buffer(arena)]);
        self.now += 1;
        results
    }

    /// Anchors what can be, and returns the buffers with each arena standing for its anchors.
    pub(super) fn rigid_shapes(&mut self) -> Vec<Buffer> {
        let mut shapes = self.buffers.clone();
        let absorb = |shapes: &mut [Buffer], id: BufferId, (arena, offset): (BufferId, u64)| {
            for Piece { bytes, life } in std::mem::take(&mut shapes[id].pieces) {
                shapes[arena]
                    .pieces
                    .push(Piece { bytes: offset + bytes.start..offset + bytes.end, life });
            }
        };
        let is_slot = |id: &BufferId| self.spent.iter().any(|spent| spent.1 == *id);
        for id in (0..shapes.len()).filter(|id| !is_slot(id)) {
            self.anchors.get(&id).into_iter().for_each(|&anchor| absorb(&mut shapes, id, anchor));
        }
        // A buffer that is last read by a copy into an arena lives there, unless the call spoils it.
        for &(source, slot) in &self.spent {
            let (anchor, own) = (self.anchors[&slot], &shapes[source]);
            if !self.anchors.contains_key(&source)
                && own.pinned.is_none()
                && own.size == shapes[slot].size
                && !shapes[anchor.0].clashes(own, anchor.1)
            {
                self.anchors.insert(source, anchor);
                absorb(&mut shapes, source, anchor);
            }
            absorb(&mut shapes, slot, anchor);
        }
        shapes
    }
}
