//! Decides when each copy from flash starts: early enough to be hidden, if SRAM stands idle.

use std::collections::VecDeque;

use itertools::Itertools;

use super::{Fetch, Schedule, Target};
use crate::isa::{Space, Transfer};
use crate::npu::memory::{self, Holes, Piece, Time};
use crate::sim::time::Price;

/// A copy starts at most so many operations early.
const MAX_LEAD: usize = 400;
/// So many of the copies that are needed next are considered.
const LOOKAHEAD: usize = 48;
/// About the bytes of commands that are read during one operation.
const COMMAND_BYTES: f64 = 100.0;

impl Schedule {
    pub(super) fn time_copies(&mut self, budget: u64) {
        if self.fetches.is_empty() {
            return;
        }
        let board = &self.network.board;
        let flash = board.memory(Space::Weights);
        // How long each job takes, and how much of that it leaves the flash idle.
        let (lengths, idle): (Vec<f64>, Vec<f64>) = (0..self.jobs.len())
            .map(|at| {
                let price = Price::of_kernel(board, &self.kernel(at, &self.offsets));
                let busy = price.busy[flash.kind as usize] + COMMAND_BYTES / flash.bytes_per_cycle;
                (price.alone(), (price.alone() - busy).max(0.0))
            })
            .unzip();
        let duration = |fetch: &Fetch| {
            let (from, to) = ((Space::Weights, 0), (self.network.near(), 0));
            let length = (fetch.source.end - fetch.source.start) as i64;
            Price::of_copy(board, &Transfer::plain(from, to, length)).alone()
        };
        let durations = self.fetches.iter().map(duration).collect_vec();
        let by_need =
            (0..durations.len()).sorted_by_key(|&id| self.fetches[id].jobs.start).collect_vec();
        self.find_room(&by_need, &durations, &idle, budget);
        self.start_copies(&by_need, &durations, &lengths);
    }

    /// Lets each buffer live from when its copy would have to start for no job to wait.
    fn find_room(&mut self, by_need: &[usize], durations: &[f64], idle: &[f64], budget: u64) {
        let mut clock = vec![0.0];
        idle.iter().for_each(|idle| clock.push(clock[clock.len() - 1] + idle));
        let (mut wanted, mut deadline) = (vec![0; durations.len()], f64::INFINITY);
        for &id in by_need.iter().rev() {
            let needed = self.fetches[id].jobs.start;
            deadline = deadline.min(clock[needed]) - 1.1 * durations[id];
            let beside = clock.partition_point(|&time| time <= deadline).saturating_sub(1);
            wanted[id] = beside.max(needed.saturating_sub(MAX_LEAD));
        }

        let near = self.only(self.network.near());
        let room =
            self.floor(self.network.near())..budget.max(memory::extent(&near, &self.offsets));
        let mut holes = Holes::among(&near, &self.offsets, self.end());
        for &id in by_need {
            let fetch = &mut self.fetches[id];
            let Target::Buffer(buffer) = fetch.target else { continue };
            // The longest life that has room, by bisection.
            let mut least = wanted[id];
            let mut first = least;
            while least < fetch.earliest {
                let life = [first as Time + 1, fetch.jobs.end as Time];
                let piece = Piece { bytes: 0..self.buffers[buffer].size, life };
                match holes.relocate(buffer, &piece, &room) {
                    Some(offset) => {
                        (fetch.earliest, self.offsets[buffer]) = (first, offset);
                        self.buffers[buffer].touch(life[0]);
                    }
                    None => least = first + 1,
                }
                first = (least + fetch.earliest) / 2;
            }
        }
    }

    /// Commands wait behind a copy that finds the queue full. So one that is not yet needed starts
    /// only if the one before it will end while the operations in the queue keep the NPU busy.
    fn start_copies(&mut self, by_need: &[usize], durations: &[f64], lengths: &[f64]) {
        let mut pending: VecDeque<usize> = by_need.iter().copied().collect();
        let (mut ends, mut started) = (vec![0.0; durations.len()], Vec::new());
        let mut clock = vec![0.0];
        lengths.iter().for_each(|length| clock.push(clock[clock.len() - 1] + length));
        // When the last two jobs end, and the last copy.
        let (mut older, mut newer, mut idle_from) = (0.0f64, 0.0f64, 0.0f64);
        for (at, length) in lengths.iter().enumerate() {
            let mut ready = newer;
            loop {
                // One may pass those that have no room yet, unless that makes them late.
                let mut slack = f64::INFINITY;
                let mut debt = (idle_from - newer).max(older - newer);
                let is_due = |&id: &usize| {
                    let Fetch { jobs, earliest, .. } = &self.fetches[id];
                    if jobs.start == at
                        || *earliest < at && idle_from <= ready && durations[id] <= slack
                    {
                        return true;
                    }
                    let waits = clock[*earliest.max(&at)] - clock[at];
                    let spare = clock[jobs.start] - clock[at] - durations[id];
                    slack = slack.min(waits.max(spare) - debt);
                    debt += durations[id];
                    false
                };
                let due = pending.iter().take(LOOKAHEAD).position(is_due);
                let Some(id) = due.and_then(|position| pending.remove(position)) else { break };
                let free = if self.fetches[id].earliest == at { newer } else { older };
                idle_from = idle_from.max(free) + durations[id];
                (ends[id], self.fetches[id].start) = (idle_from, at);
                ready =
                    if self.fetches[id].jobs.start == at { ready.max(idle_from) } else { ready };
                started.push(id);
            }
            let copies = [self.jobs[at].fetch, self.jobs[at].table].into_iter().flatten();
            (older, newer) = (newer, copies.map(|id| ends[id]).fold(newer, f64::max) + length);
        }

        let mut positions = vec![0; started.len()];
        started.iter().enumerate().for_each(|(position, &id)| positions[id] = position);
        for job in &mut self.jobs {
            [job.fetch, job.table] = [job.fetch, job.table].map(|id| id.map(|id| positions[id]));
        }
        self.fetches = started.into_iter().map(|id| self.fetches[id].clone()).collect();
    }
}
