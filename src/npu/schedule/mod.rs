//! The second form: every operation in order, with its block, its copies, and the lives of all
//! buffers. Their offsets here show that they fit, and the linker has the last word on them.

mod blockdep;
mod constants;
mod copies;
mod emit;
mod proof;
mod tables;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

pub(super) use constants::Encodings;
use constants::{Encoded, Flash};
pub(crate) use emit::{Commands, Usage};

use super::graph::{Layer, LayerId, TensorId, View};
use super::memory::{self, Buffer, Time};
use super::plan::{Fetching, Network, Stretch, constant_operand};
use crate::ir::{HashMap, Site};
use crate::isa::Space;
use crate::parallel;

/// A copy in SRAM serves a later layer too, if that comes within so many operations.
const REUSE: usize = 6;

/// One operation: a stripe of a layer, or a slice of its channels, or all of it.
#[derive(Clone)]
struct Job {
    layer: LayerId,
    rows: Range<usize>,
    channels: Range<usize>,
    block: [usize; 3],
    /// With their address in flash.
    weights: Option<(Arc<Encoded>, u64)>,
    /// The copies that it reads: of its weights or constant operand, and of its table.
    fetch: Option<usize>,
    table: Option<usize>,
}

/// A copy from flash.
#[derive(Clone, Debug)]
struct Fetch {
    source: Range<u64>,
    target: Target,
    /// From the first job that reads it to the last.
    jobs: Range<usize>,
    /// The first job that it may run beside, or the first that reads it if there is none.
    earliest: usize,
    /// The job that it is started before.
    start: usize,
}

#[derive(Clone, Copy, Debug)]
enum Target {
    Buffer(usize),
    /// The first slot of SHRAM.
    Table(usize),
}

#[derive(Clone)]
pub(crate) struct Schedule {
    network: Arc<Network>,
    jobs: Vec<Job>,
    /// In the order in which they start.
    fetches: Vec<Fetch>,
    flash: Flash,
    /// By constant tensor: its address in flash.
    constants: HashMap<TensorId, u64>,
    /// By host: the rows that it keeps, if it rolls.
    rings: HashMap<TensorId, i64>,
    /// Those of the stores, by host, and then those of the copies. Job `n` runs at time `n + 1`.
    pub buffers: Vec<Buffer>,
    spaces: Vec<Space>,
    offsets: Vec<u64>,
    /// The bytes of SRAM that it takes, of the fast scratch if the board has one.
    pub sram: u64,
    pub cycles: u64,
    pub command_bytes: u64,
}

impl Schedule {
    /// Memory that stands idle within `budget` is used to copy weights early.
    pub(super) fn new(
        network: &Arc<Network>,
        plan: &[Stretch],
        budget: u64,
        encodings: &Encodings,
    ) -> Self {
        let hosts = 0..network.graph.tensors.len();
        let mut schedule = Self {
            network: network.clone(),
            jobs: Vec::new(),
            fetches: Vec::new(),
            flash: Flash::default(),
            constants: HashMap::default(),
            rings: HashMap::default(),
            buffers: hosts
                .clone()
                .map(|host| Buffer::new(network.stores.stores[host].size))
                .collect(),
            spaces: hosts.map(|host| network.space(host)).collect(),
            offsets: Vec::new(),
            sram: 0,
            cycles: 0,
            command_bytes: 0,
        };
        let fetchings = schedule.add_jobs(plan);
        schedule.add_constants(&fetchings, encodings);
        schedule.add_tables();
        schedule.add_lives();
        schedule.allocate();
        schedule.time_copies(budget);
        let near = schedule.only(network.near());
        schedule.sram = memory::extent(&near, &schedule.offsets);
        let commands = schedule.emit(&schedule.offsets);
        (schedule.cycles, schedule.command_bytes) =
            (commands.cycles, commands.payload.len() as u64);
        schedule
    }

    fn layer(&self, job: &Job) -> Layer {
        self.network.graph.layers[job.layer].part(job.rows.clone(), job.channels.clone())
    }

    /// Returns for each job when its constants are copied.
    fn add_jobs(&mut self, plan: &[Stretch]) -> Vec<Fetching> {
        let (network, mut fetchings) = (self.network.clone(), Vec::new());
        for Stretch { layers, settings } in plan {
            let heights: Vec<usize> = settings.iter().map(|setting| setting.rows).collect();
            let rolling = network.stripes(layers.clone(), &heights, |layer, rows| {
                let setting = settings[layer - layers.start];
                let depth = network.graph.layers[layer].output.shape[2];
                for start in (0..depth).step_by(setting.channels) {
                    let (rows, channels) =
                        (rows.clone(), start..depth.min(start + setting.channels));
                    let (block, weights, fetch, table) = (setting.block, None, None, None);
                    self.jobs.push(Job { layer, rows, channels, block, weights, fetch, table });
                    fetchings.push(setting.fetching);
                }
            });
            for (host, bytes) in rolling.rings {
                let pitch = network.stores.stores[host].rows.map_or(1, |rows| rows.pitch);
                self.rings.insert(host, bytes as i64 / pitch);
                (self.buffers[host].size, self.spaces[host]) = (bytes, network.near());
            }
        }
        fetchings
    }

    fn add_constants(&mut self, fetchings: &[Fetching], encodings: &Encodings) {
        let network = self.network.clone();
        let (graph, chip) = (&network.graph, network.board.chip());
        let encode = |job: &Job| {
            encodings.get(&graph.layers[job.layer], job.channels.clone(), job.block[2], chip)
        };
        let encoded = parallel::map(64 * self.jobs.len(), self.jobs.iter(), encode);
        let mut latest = HashMap::<Range<u64>, usize>::default();
        for (at, encoded) in encoded.into_iter().enumerate() {
            let layer = &graph.layers[self.jobs[at].layer];
            for view in layer.reads() {
                let data = graph.tensors[view.tensor].data.as_ref();
                self.constants.extend(data.map(|data| (view.tensor, self.flash.add(data))));
            }
            self.jobs[at].weights = encoded.map(|it| (it.clone(), self.flash.add(&it.bytes)));
            let source = match (&self.jobs[at].weights, constant_operand(&network, layer)) {
                _ if fetchings[at] == Fetching::Never => continue,
                (Some((encoded, address)), _) => *address..address + encoded.bytes.len() as u64,
                (None, Some(view)) => {
                    let (address, span) = (self.constants[&view.tensor], view.span());
                    let size = graph.tensors[view.tensor].size as usize;
                    Flash::to_copy(address + span.start as u64..address + span.end as u64, size)
                }
                (None, None) => continue,
            };
            let is_later = self.jobs[at].rows.start > 0;
            let serves = |&fetch: &usize| match fetchings[at] {
                Fetching::Once => is_later || self.fetches[fetch].jobs.end + REUSE > at,
                _ => self.fetches[fetch].jobs.end == at,
            };
            let fetch = latest.get(&source).copied().filter(serves).unwrap_or_else(|| {
                // One slice or stripe is copied while the one before it is at work.
                let earliest = at - usize::from(is_later || self.jobs[at].channels.start > 0);
                let target = Target::Buffer(self.buffers.len());
                self.buffers.push(Buffer::new(source.end - source.start));
                self.spaces.push(network.near());
                self.fetches.push(Fetch {
                    source: source.clone(),
                    target,
                    jobs: at..at,
                    earliest,
                    start: at,
                });
                self.fetches.len() - 1
            });
            latest.insert(source, fetch);
            (self.fetches[fetch].jobs.end, self.jobs[at].fetch) = (at + 1, Some(fetch));
        }
    }

    /// When the call is over.
    pub fn end(&self) -> Time {
        self.jobs.len() as Time + 1
    }

    /// The buffers of the inputs, and those of the outputs. An output may have an input's.
    pub fn ports(&self) -> [Vec<usize>; 2] {
        let Network { graph, stores, .. } = &*self.network;
        [&graph.inputs, &graph.outputs]
            .map(|ports| ports.iter().map(|&it| stores.hosts[it]).collect())
    }

    fn add_lives(&mut self) {
        let (network, end) = (self.network.clone(), self.end());
        for at in 0..self.jobs.len() {
            for view in
                self.layer(&self.jobs[at]).views().filter(|it| !network.graph.is_constant(it))
            {
                self.touch(view, at as Time + 1);
            }
        }
        for fetch in &self.fetches {
            if let Target::Buffer(id) = fetch.target {
                self.buffers[id].touch(fetch.earliest as Time + 1);
                self.buffers[id].touch(fetch.jobs.end as Time);
            }
        }
        let [inputs, outputs] = self.ports();
        for (&id, port) in inputs.iter().zip(&network.ports.inputs) {
            if self.buffers[id].is_used() || port.state.is_some() {
                self.buffers[id].touch(0);
                self.buffers[id].touch(if port.is_spent { 0 } else { end });
                self.buffers[id].pinned = port.state;
            }
        }
        for (&id, &state) in outputs.iter().zip(&network.ports.outputs) {
            self.buffers[id].touch(end);
            let is_free = |&input: &usize| {
                let old = &self.buffers[input];
                input != id && (old.pinned != state || !old.clashes(&self.buffers[id], 0))
            };
            if state.is_some() && inputs.iter().all(is_free) {
                self.buffers[id].pinned = state;
            }
        }
    }

    fn touch(&mut self, view: &View, time: Time) {
        let (host, span) = (self.network.stores.hosts[view.tensor], self.network.stores.span(view));
        let buffer = &mut self.buffers[host];
        let (start, length) = (span.start as u64 % buffer.size, (span.end - span.start) as u64);
        buffer.touch_bytes(start..buffer.size.min(start + length), time);
        if start + length > buffer.size {
            buffer.touch_bytes(0..start + length - buffer.size, time);
        }
    }

    /// The buffers, of which those in another space are unused.
    pub fn only(&self, space: Space) -> Vec<Buffer> {
        let pick = |(buffer, &own): (&Buffer, &Space)| {
            if own == space { buffer.clone() } else { Buffer::default() }
        };
        self.buffers.iter().zip(&self.spaces).map(pick).collect()
    }

    pub fn layers(&self) -> &impl fmt::Display {
        &self.network.graph
    }

    /// Each buffer that a layer writes, with the user's operator.
    pub fn makers(&self) -> impl Iterator<Item = (usize, Option<Site>)> {
        let Network { graph, stores, .. } = &*self.network;
        graph.layers.iter().map(|layer| (stores.hosts[layer.output.tensor], layer.origin))
    }

    /// Where each buffer fitted, in its space.
    pub fn offsets(&self) -> &[u64] {
        &self.offsets
    }

    fn floor(&self, space: Space) -> u64 {
        if space == Space::Scratch { self.network.ports.reserved } else { 0 }
    }

    fn allocate(&mut self) {
        let [slow, fast] = [Space::Scratch, Space::FastScratch]
            .map(|it| memory::allocate(&self.only(it), self.floor(it)));
        let pick = |(id, &space): (usize, &Space)| {
            if space == Space::FastScratch { fast[id] } else { slow[id] }
        };
        self.offsets = self.spaces.iter().enumerate().map(pick).collect();
    }

    pub fn fast_scratch_size(&self) -> u64 {
        if self.network.board.has_dedicated_sram() { self.sram } else { 0 }
    }

    /// Region 0.
    pub fn weights(&self) -> Vec<u8> {
        self.flash.bytes()
    }

    pub fn flash(&self) -> u64 {
        self.flash.size + self.command_bytes
    }
}

/// A line for each copy and each operation.
impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fetches = self.fetches.iter().peekable();
        for ((at, job), usage) in self.jobs.iter().enumerate().zip(self.emit(&self.offsets).usage) {
            while let Some(Fetch { source, target, jobs, .. }) =
                fetches.next_if(|it| it.start == at)
            {
                writeln!(
                    f,
                    "      copy {} bytes to {target:?} for job {}",
                    source.end - source.start,
                    jobs.start
                )?;
            }
            let (layer, [height, width, depth]) = (self.layer(job), job.block);
            let Usage { cycles, cause, .. } = usage;
            write!(
                f,
                "{at:5} {layer}, block {height}x{width}x{depth}, {cycles:.0} cycles ({cause})"
            )?;
            match self.rings.get(&self.network.stores.hosts[layer.output.tensor]) {
                Some(rows) => writeln!(f, ", rolls in {rows} rows")?,
                None => writeln!(f)?,
            }
        }
        Ok(())
    }
}
