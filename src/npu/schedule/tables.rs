//! Gives each lookup table its slots in SHRAM, where it stays for as long as it can.

use super::{Fetch, Job, Schedule, Target};
use crate::ir::HashMap;
use crate::isa::TABLE_SLOT_BYTES;

const SLOTS: usize = 8;

impl Schedule {
    pub(super) fn add_tables(&mut self) {
        let network = self.network.clone();
        let source = |job: &Job| {
            let table = network.graph.layers[job.layer].finish.table.as_ref()?;
            let start = self.flash.add(table);
            Some(start..start + table.len() as u64)
        };
        let sources: Vec<_> = self.jobs.iter().map(source).collect();
        // For each job, the next that has the same table.
        let (mut next, mut later) = (vec![usize::MAX; sources.len()], HashMap::default());
        for (at, source) in sources.iter().enumerate().rev() {
            next[at] = later.insert(source, at).unwrap_or(usize::MAX);
        }
        // For each slot: the copy that it holds, and the first job that does not need it as it is.
        let (mut held, mut free_from) = ([None::<usize>; SLOTS], [0; SLOTS]);
        for (at, source) in sources.iter().enumerate() {
            let Some(source) = source else {
                if network.board.chip().shares_table_memory() {
                    (held, free_from) = ([None; SLOTS], [at + 1; SLOTS]);
                }
                continue;
            };
            let count = (source.end - source.start) as usize / TABLE_SLOT_BYTES;
            let found =
                held.iter().flatten().copied().find(|&it| self.fetches[it].source == *source);
            let fetch = found.unwrap_or_else(|| {
                // It replaces what is needed last, and of that what has been idle longest.
                let rank = |&first: &usize| {
                    let evicted = held[first..first + count].iter().flatten();
                    let needed = evicted.map(|&it| next[self.fetches[it].jobs.end - 1]).min();
                    let idle = free_from[first..first + count].iter().max();
                    (idle == Some(&at), !needed.unwrap_or(usize::MAX), idle.copied())
                };
                let first = (0..SLOTS).step_by(count).min_by_key(rank).unwrap_or(0);
                let evicted = held[first..first + count].to_vec();
                held = held.map(|fetch| fetch.filter(|_| !evicted.contains(&fetch)));
                held[first..first + count].fill(Some(self.fetches.len()));
                let earliest = free_from[first..first + count].iter().copied().max().unwrap_or(0);
                let (source, target) = (source.clone(), Target::Table(first));
                self.fetches.push(Fetch { source, target, jobs: at..at, earliest, start: at });
                self.fetches.len() - 1
            });
            (self.fetches[fetch].jobs.end, self.jobs[at].table) = (at + 1, Some(fetch));
            (0..SLOTS)
                .filter(|&slot| held[slot] == Some(fetch))
                .for_each(|slot| free_from[slot] = at + 1);
        }
    }
}
