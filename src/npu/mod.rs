//! The back end: from checked TOSA to command streams.
//!
//! [`lower`] turns operators into a [`Graph`] of layers on strided views. [`plan`] chooses stripes,
//! blocks and copies for each of a range of budgets, and each plan becomes a [`Schedule`] whose
//! SRAM and cycles are known. The linker picks one, places its buffers with [`memory`], and has
//! it emit its commands and prove their addresses.

mod backend;
mod build;
mod graph;
mod kernel;
mod lower;
pub(crate) mod memory;
mod plan;
mod schedule;
#[cfg(test)]
mod tests;
mod weights;

use std::sync::Arc;

pub(crate) use backend::Own;
pub(crate) use schedule::{Commands, Schedule, Usage};

use self::plan::{Network, Planner};
use self::schedule::Encodings;
use crate::ir::Block;
use crate::isa::Board;

/// Each budget is so much larger than the one before, unless that would make too many.
const GROWTH: f64 = 1.05;
const MAX_BUDGETS: usize = 24;
/// The largest has this much more than the layers need one by one, for copies of weights.
const SPARE_BYTES: u64 = 4096;

/// Why there is no schedule.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{0}")]
    Unfit(String),
    /// A fault of ours.
    #[error("{0}")]
    Internal(String),
}

/// What the rest of the program means to do with a graph's ports.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ports {
    pub inputs: Vec<Input>,
    /// For each output: the offset of the variable whose next value it is.
    pub outputs: Vec<Option<u64>>,
    /// The bytes at the start of the scratch that hold no tensor.
    pub reserved: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Input {
    /// Whether nothing needs it after the call.
    pub is_spent: bool,
    /// The offset of the variable that it is.
    pub state: Option<u64>,
}

impl Ports {
    /// Each input that is a variable, with the output that is its next value.
    fn states(&self) -> Vec<[usize; 2]> {
        let next = |(at, input): (usize, &Input)| {
            Some([
                at,
                self.outputs.iter().position(|state| state.is_some() && *state == input.state)?,
            ])
        };
        self.inputs.iter().enumerate().filter_map(next).collect()
    }
}

/// Schedules for `block`, from the smallest to the fastest. Each is faster than all before it.
pub(crate) fn compile(
    block: &Block<'_>,
    board: &Board,
    ports: Ports,
) -> Result<Vec<Schedule>, Error> {
    let graph = lower::lower(block, board.chip(), &|op| block[op].origin, &ports.states())?;
    graph.check().map_err(Error::Internal)?;
    let mut network = Network::new(graph, board, ports);
    tracing::trace!("layers:\n{}", network.graph);
    let mut planner = Planner::new(&network);
    // An SRAM of the NPU's own is only a cache: what does not fit stays in the scratch.
    let cache = board.arena_cache_size.filter(|_| board.has_dedicated_sram()).unwrap_or(u64::MAX);
    while planner.least_bytes() > cache - cache / 8 && network.largest_near > 0 {
        network.largest_near = network.largest_near.min(2 * cache) / 4;
        planner = Planner::new(&network);
    }

    let least = planner.least_bytes().max(1);
    let state = network
        .ports
        .states()
        .into_iter()
        .map(|[at, _]| network.graph.tensors[network.graph.inputs[at]].size);
    let (plain, state) = (planner.plain_bytes, state.sum());
    let most = (plain + SPARE_BYTES.min(plain.saturating_sub(state) / 6)).min(cache).max(least);
    let range = most as f64 / least as f64;
    let steps = (range.log(GROWTH).ceil() as usize).clamp(1, MAX_BUDGETS - 1);
    let mut budgets: Vec<u64> = (0..=steps)
        .map(|step| (least as f64 * range.powf(step as f64 / steps as f64)).ceil() as u64)
        .collect();
    budgets.dedup();
    let (network, encodings) = (Arc::new(network), Encodings::default());
    let mut schedules = Vec::new();
    for budget in budgets {
        let mut tried = Vec::new();
        for plan in [false, true].into_iter().filter_map(|is_wary| planner.plan(budget, is_wary)) {
            if plan == tried {
                break;
            }
            let schedule = Schedule::new(&network, &plan, budget, &encodings);
            let Schedule { sram, cycles, .. } = schedule;
            tracing::debug!(budget, sram, cycles, flash = schedule.flash(), "scheduled");
            tracing::trace!("schedule:\n{schedule}");
            schedules.push(schedule);
            if sram <= budget + budget / 64 {
                break;
            }
            tried = plan;
        }
    }
    schedules.sort_by_key(|schedule| (schedule.sram, schedule.cycles));
    let mut fewest = u64::MAX;
    schedules.retain(|schedule| {
        let is_better = schedule.cycles < fewest && (schedule.sram <= cache || fewest == u64::MAX);
        fewest = fewest.min(schedule.cycles);
        is_better
    });
    Ok(schedules)
}
