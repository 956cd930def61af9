//! The last form: a schedule with addresses, as commands.

use std::ops::Range;

use super::{Fetch, Schedule, Target};
use crate::ir::Site;
use crate::isa::{self, Action, Kernel, Operation, Space, Streams, Transfer};
use crate::npu::graph::View;
use crate::npu::kernel::{Place, kernel};
use crate::npu::plan::constant_operand;
use crate::sim;
use crate::sim::time::{Cause, Timing};

pub(crate) struct Commands {
    /// What the driver takes.
    pub payload: Vec<u8>,
    pub cycles: u64,
    /// One for each job.
    pub usage: Vec<Usage>,
}

/// What one operation takes, with the copies and commands that it waits for.
#[derive(Clone, Debug)]
pub(crate) struct Usage {
    /// The user's operator.
    pub origin: Option<Site>,
    pub cycles: f64,
    /// What most of them go on.
    pub cause: Cause,
    pub multiplications: u64,
    /// The weights and constants that it is the first to read.
    pub flash: u64,
}

impl Schedule {
    /// `addresses` has the offset of each buffer in its region.
    pub fn emit(&self, addresses: &[u64]) -> Commands {
        let (board, mut operations) = (&self.network.board, Vec::<Operation>::new());
        let mut fetches = self.fetches.iter().peekable();
        for at in 0..self.jobs.len() {
            while let Some(fetch) = fetches.next_if(|fetch| fetch.start == at) {
                let (space, address) = self.target(fetch, addresses);
                let Range { start, end } = fetch.source;
                let from = (Space::Weights, start as i64);
                operations
                    .push(Transfer::plain(from, (space, address), (end - start) as i64).into());
            }
            let mut kernel = self.kernel(at, addresses);
            kernel.blockdep = self.highest_blockdep(at, &kernel);
            operations.push(kernel.into());
        }
        let operations = sim::synchronize(board.accelerator, operations);
        let timing = Timing::of(board, &operations);

        let (mut usage, mut pending, mut stored) = (Vec::new(), Vec::new(), 0);
        for (operation, span) in operations.iter().zip(&timing.spans) {
            pending.push(span);
            if let Action::Kernel(_) = operation.0 {
                let job = &self.jobs[usage.len()];
                let end =
                    job.weights.as_ref().map_or(0, |(it, address)| address + it.bytes.len() as u64);
                let longest = pending.iter().max_by(|a, b| a.charged.total_cmp(&b.charged));
                usage.push(Usage {
                    origin: self.network.graph.layers[job.layer].origin,
                    cause: longest.unwrap_or(&span).cause,
                    cycles: pending.drain(..).map(|span| span.charged).sum(),
                    multiplications: self.layer(job).multiplications(),
                    flash: end.saturating_sub(stored),
                });
                stored = stored.max(end);
            }
        }
        Commands {
            payload: isa::encode(board.accelerator, &operations),
            cycles: timing.cycles,
            usage,
        }
    }

    fn target(&self, fetch: &Fetch, addresses: &[u64]) -> (Space, i64) {
        match fetch.target {
            Target::Buffer(id) => (self.spaces[id], addresses[id] as i64),
            Target::Table(slot) => (Space::Shram, self.network.board.chip().table_address(slot)),
        }
    }

    pub(super) fn kernel(&self, at: usize, addresses: &[u64]) -> Kernel {
        let (network, job) = (&*self.network, &self.jobs[at]);
        let (layer, chip) = (self.layer(job), network.board.chip());
        // Where the job finds what is at `address` in flash.
        let constant = |address: u64, is_fetched: bool| match job.fetch.filter(|_| is_fetched) {
            Some(fetch) => {
                let (space, target) = self.target(&self.fetches[fetch], addresses);
                (space, target + address as i64 - self.fetches[fetch].source.start as i64)
            }
            None => (Space::Weights, address as i64),
        };
        let place = |view: &View| {
            let host = network.stores.hosts[view.tensor];
            let (space, address) = match self.constants.get(&host) {
                Some(&address) => {
                    constant(address, constant_operand(network, &layer) == Some(view))
                }
                None => (self.spaces[host], addresses[host] as i64),
            };
            Place {
                space,
                address,
                rows: network.stores.stores[host].rows,
                ring: self.rings.get(&host).copied(),
            }
        };
        let streams = job.weights.as_ref().map_or([Streams::NONE; 2], |(encoded, address)| {
            let (space, address) = constant(*address, true);
            encoded.streams(space, address, chip.cores)
        });
        let slot = match job.table.map(|fetch| self.fetches[fetch].target) {
            Some(Target::Table(slot)) => slot,
            _ => 0,
        };
        let kernel = Kernel { block: job.block, ..kernel(&layer, chip, place, streams, slot) };
        Kernel { buffers: kernel.fit_buffers(chip).expect("the block was chosen to fit"), ..kernel }
    }
}
