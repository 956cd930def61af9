//! Proves the addresses of a command stream, for all inputs.
//!
//! The stream is decoded again and played on a [`Shadow`]. Each operation has to find, at every
//! address that it reads, the very byte of the very tensor that its layer names.

use super::Schedule;
use crate::isa::{self, Action, FeatureMap, Kernel, Space};
use crate::npu::graph::View;
use crate::npu::memory::{Label, Shadow};

struct Proof<'s> {
    schedule: &'s Schedule,
    shadow: &'s mut Shadow,
    /// Where region 1 starts in the scratch.
    base: u64,
    /// The first label of each tensor, and of the flash.
    tensors: Vec<Label>,
    flash: Label,
}

impl Schedule {
    /// The inputs are in `shadow` under `inputs`. Returns the labels of the outputs.
    pub fn prove(
        &self,
        payload: &[u8],
        shadow: &mut Shadow,
        base: u64,
        inputs: &[Label],
    ) -> Result<Vec<Label>, String> {
        let graph = &self.network.graph;
        let flash = shadow.name(self.flash.size);
        let mut tensors: Vec<Label> = graph.tensors.iter().map(|it| shadow.name(it.size)).collect();
        graph.inputs.iter().zip(inputs).for_each(|(&input, &label)| tensors[input] = label);
        self.constants
            .iter()
            .for_each(|(&id, &address)| tensors[id] = flash.wrapping_add(address as Label));
        let mut proof = Proof { schedule: self, shadow, base, tensors, flash };
        let mut jobs = 0..self.jobs.len();
        for operation in isa::decode(payload).map_err(|cause| cause.to_string())?.operations {
            let holds = match &operation.0 {
                Action::Kernel(kernel) => jobs.next().is_some_and(|job| proof.kernel(job, kernel)),
                Action::Copy(copy) if copy.to.space != Space::Shram => {
                    let label = flash.wrapping_add(copy.from.address as Label);
                    proof.access(copy.to.space, copy.to.address, copy.length, label, true)
                }
                _ => true,
            };
            if !holds {
                return Err(format!("an operation does not find its bytes: {operation}"));
            }
        }
        Ok(graph.outputs.iter().map(|&output| proof.tensors[output]).collect())
    }
}

impl Proof<'_> {
    fn kernel(&mut self, job: usize, kernel: &Kernel) -> bool {
        let job = &self.schedule.jobs[job];
        let layer = self.schedule.layer(job);
        let stored = job.weights.as_ref().map(|(encoded, address)| {
            encoded.streams(
                Space::Weights,
                *address as i64,
                self.schedule.network.board.chip().cores,
            )
        });
        let meant = stored
            .iter()
            .flatten()
            .flat_map(|streams| streams.in_use())
            .filter(|it| !it.is_empty());
        let read = kernel.constants().filter(|(_, range)| !range.is_empty());
        let has_weights = meant.zip(read).all(|(meant, (space, range))| {
            let label = self.flash.wrapping_add(meant.start as Label);
            self.access(space, range.start, meant.end - meant.start, label, false)
        });
        has_weights
            && layer.reads().zip(kernel.inputs()).all(|(view, map)| self.map(view, map, false))
            && self.map(&layer.output, &kernel.ofm, true)
    }

    fn map(&mut self, view: &View, map: &FeatureMap, is_written: bool) -> bool {
        let ([_, width, depth], size) = (view.shape, i64::from(view.element.bytes));
        let mut holds = map.shape == view.shape && map.element == view.element;
        let longest = if view.strides[1] == view.pixel_bytes() { width * depth } else { depth };
        map.for_each_run(|address, run| {
            for first in run.clone().step_by(longest) {
                let [y, x, channel] = [first / depth / width, first / depth % width, first % depth]
                    .map(|it| it as i64);
                let offset =
                    view.offset + y * view.strides[0] + x * view.strides[1] + channel * size;
                let label = self.tensors[view.tensor].wrapping_add(offset as Label);
                let (address, count) =
                    (address + (first - run.start) as i64 * size, longest.min(run.end - first));
                holds = holds
                    && self.access(map.space, address, count as i64 * size, label, is_written);
            }
        });
        holds
    }

    fn access(
        &mut self,
        space: Space,
        address: i64,
        size: i64,
        label: Label,
        is_written: bool,
    ) -> bool {
        let is_fast = match space {
            Space::Weights => {
                return !is_written && self.flash.wrapping_add(address as Label) == label;
            }
            Space::Scratch => false,
            Space::FastScratch => true,
            _ => return false,
        };
        let Ok(address) = u64::try_from(address) else { return false };
        let address = address + if is_fast { 0 } else { self.base };
        match is_written {
            true => self.shadow.write(is_fast, address, size as u64, label),
            false => self.shadow.holds(is_fast, address, size as u64, label),
        }
    }
}
