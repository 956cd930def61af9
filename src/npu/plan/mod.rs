//! Decides how the layers run: their order, which form *stretches* that run in stripes, how high
//! the stripes are, the blocks, and which weights are copied to SRAM.
//!
//! Each layer has a [`menu`] of settings. A price of SRAM in cycles picks one from every menu, so
//! a few prices give a few ways to run any stretch, whose memory [`stripes`] works out. For a
//! budget, dynamic programming then finds the fastest way to cut the order into stretches.

mod blocks;
mod menu;
mod network;
mod order;
mod price;
mod stores;
mod stripes;

use std::ops::Range;

use itertools::Itertools;
use menu::{COMMAND_BYTES, Dish, Menu};
pub(super) use menu::{Fetching, Setting, constant_operand};
pub(super) use network::Network;
pub(super) use price::price;
pub(super) use stores::Rows;

use super::graph::LayerId;
use crate::isa::Space;
use crate::parallel;

/// What a byte of SRAM may cost, in cycles for each thousand that a layer takes on average.
const PRICES: [f64; 8] = [0.0004, 0.0015, 0.005, 0.015, 0.05, 0.15, 0.6, 4.0];
const LONGEST_STRETCH: usize = 48;
/// A tenth more flash has to save this share of the cycles.
const FLASH_WORTH: f64 = 0.02;
/// What a cycle of the flash costs even while a layer hides it, since no copy can have it.
const FLASH_TIME_WORTH: f64 = 0.1;

/// Layers whose operations alternate, with a setting for each. One layer alone is a stretch too.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Stretch {
    pub layers: Range<LayerId>,
    pub settings: Vec<Setting>,
}

/// A way to run the layers from `start` up to where it is listed.
#[derive(Clone, Copy)]
struct Way {
    start: LayerId,
    dishes: Dishes,
    bytes: u64,
    /// How far its result has to lie below the operand that it moves into, if it does.
    drift: u64,
    /// The bytes that this saves.
    overlap: u64,
    cycles: f64,
    flash_busy: f64,
    command_bytes: f64,
    /// The bytes that are copied to SRAM: all, and those without which it cannot start.
    fetched: u64,
    first: u64,
}

#[derive(Clone, Copy)]
enum Dishes {
    Whole(Setting),
    /// Those that this one of the [`PRICES`] picks.
    Priced(usize),
}

/// The best way to a point in the order.
#[derive(Clone, Copy)]
struct Arrival {
    score: f64,
    /// The bytes of later weights that could have been copied by then.
    credit: f64,
    /// The SRAM that the latest run of stretches spans, which each move into their operand.
    drift: u64,
    way: usize,
}

pub(super) struct Planner {
    /// By the layer that they end with.
    ways: Vec<Vec<Way>>,
    /// By layer and price.
    picks: Vec<Vec<Dish>>,
    /// Of the constants' memory.
    bytes_per_cycle: f64,
    /// What a byte of commands is worth in cycles, for the flash that it takes.
    command_price: f64,
    /// The SRAM that the layers need one by one.
    pub plain_bytes: u64,
}

impl Planner {
    pub fn new(network: &Network) -> Self {
        let count = network.graph.layers.len();
        let work = 64 * count;
        let menus = parallel::map(work, 0..count, |id| Menu::of(network, id));
        let crossing = network.crossing();
        let own =
            |id| crossing[id] + network.born_in(id).map_or(0, |host| network.near_bytes(host));
        let alone = |id: LayerId| {
            let way = |dish: Dish| Way {
                start: id,
                dishes: Dishes::Whole(dish.setting),
                bytes: own(id) + (2 * dish.slice).min(dish.fetched.next_multiple_of(16)),
                drift: 0,
                overlap: 0,
                cycles: dish.cycles,
                flash_busy: dish.flash_busy,
                command_bytes: dish.command_bytes,
                fetched: dish.fetched,
                first: dish.slice,
            };
            menus[id].whole().into_iter().map(way).collect_vec()
        };
        let ways = parallel::map(work, 0..count, alone);

        let bytes_per_cycle = network.board.memory(Space::Weights).bytes_per_cycle;
        let fastest = |ways: &Vec<Way>| {
            let cycles =
                ways.iter().map(|way| way.cycles.max(way.fetched as f64 / bytes_per_cycle));
            cycles.fold(f64::INFINITY, f64::min)
        };
        let cycles: f64 = ways.iter().map(fastest).sum();
        let flash: f64 = menus.iter().map(|menu| menu.constants as f64 + COMMAND_BYTES).sum();
        let command_price = 10.0 * FLASH_WORTH * cycles / flash;

        // Stripes can only help where more is alive than at the ports.
        let floor = crossing[0].max(crossing[count]);
        let is_crowded = (0..count).map(|id| own(id) > floor && !network.is_flat(id)).collect_vec();
        let is_near_crowd =
            |id: usize| is_crowded[id.saturating_sub(3)..count.min(id + 4)].contains(&true);
        let pick = |id: LayerId| {
            let dishes = if is_near_crowd(id) { menus[id].striped() } else { Vec::new() };
            let best = |price: &f64| {
                let price = price * (cycles / count as f64).sqrt() / 4.0;
                let score = |dish: &Dish| {
                    dish.cycles
                        + command_price * dish.command_bytes
                        + price * menus[id].bytes(dish)
                        + dish.fetched as f64 / bytes_per_cycle
                };
                dishes.iter().min_by(|a, b| score(a).total_cmp(&score(b))).copied()
            };
            PRICES.iter().filter_map(best).collect_vec()
        };
        let picks = parallel::map(work, 0..count, pick);
        let plain_bytes = (0..count).map(own).max().unwrap_or(0);
        let mut planner = Self { ways, picks, bytes_per_cycle, command_price, plain_bytes };
        let striped =
            parallel::map(work, 0..count, |last| planner.stretches(network, &crossing, last));
        planner.ways.iter_mut().zip(striped).for_each(|(ways, more)| ways.extend(more));
        planner
    }

    /// The ways to run in stripes that end with the layer `last`.
    fn stretches(&self, network: &Network, crossing: &[u64], last: LayerId) -> Vec<Way> {
        // A stretch has no reason to start or end where more is alive than on either side, unless
        // it cannot go on.
        let is_cut = |at: usize| {
            at == 0
                || at + 2 == crossing.len()
                || network.is_flat(at - 1)
                || network.is_flat(at)
                || crossing[at] <= crossing[at - 1].max(crossing[at + 1])
                    && !network.is_band(at - 1)
        };
        let mut ways = Vec::new();
        let starts =
            (0..=last).rev().take(LONGEST_STRETCH).take_while(|&id| !self.picks[id].is_empty());
        let mut flat = 0;
        for start in starts.filter(|_| is_cut(last + 1)) {
            // Nothing rolls through a run of layers that have one row.
            flat = if network.is_flat(start) { flat + 1 } else { 0 };
            if flat > 2 {
                break;
            }
            let (layers, mut previous) = (start..last + 1, Vec::new());
            for price in (0..PRICES.len()).filter(|_| is_cut(start) && flat == 0 || start == 0) {
                let dishes = layers.clone().map(|id| self.picks[id][price]).collect_vec();
                let settings = dishes.iter().map(|dish| dish.setting).collect_vec();
                if settings != previous {
                    ways.push(Self::way(network, crossing, layers.clone(), price, &dishes));
                }
                previous = settings;
            }
        }
        ways
    }

    fn way(
        network: &Network,
        crossing: &[u64],
        layers: Range<LayerId>,
        price: usize,
        dishes: &[Dish],
    ) -> Way {
        let heights = dishes.iter().map(|dish| dish.setting.rows).collect_vec();
        let rolling = network.stripes(layers.clone(), &heights, |_, _| {});
        let stored = |host| {
            let ring = rolling.rings.iter().find(|ring| ring.0 == host);
            ring.map_or(network.near_bytes(host), |ring| ring.1.next_multiple_of(16))
        };
        let born: u64 = layers.clone().filter_map(|id| network.born_in(id)).map(stored).sum();
        let slices = |fetching| {
            dishes.iter().filter(move |it| it.setting.fetching == fetching).map(|it| it.slice)
        };
        let fetched: u64 = slices(Fetching::Once).sum();
        let in_turns: u64 = slices(Fetching::EachStripe).k_largest(2).sum();
        // Nothing in the stretch can hide the first copy of its first layer.
        let is_unhidden = dishes[0].setting.fetching == Fetching::EachStripe;
        let opening = if is_unhidden { dishes[0].slice } else { 0 };
        let sum = |of: fn(&Dish) -> f64| dishes.iter().map(of).sum();
        Way {
            start: layers.start,
            dishes: Dishes::Priced(price),
            bytes: crossing[layers.start] + born + fetched + in_turns - rolling.overlap,
            drift: rolling.drift,
            overlap: rolling.overlap,
            cycles: sum(|dish| dish.cycles),
            flash_busy: sum(|dish| dish.flash_busy),
            command_bytes: sum(|dish| dish.command_bytes),
            fetched: fetched + opening,
            first: (fetched * 3 / 4).max(dishes[0].slice),
        }
    }

    /// The smallest budget for which there is a plan.
    pub fn least_bytes(&self) -> u64 {
        let mut least = vec![0];
        for ways in &self.ways {
            least.push(ways.iter().map(|way| way.bytes.max(least[way.start])).min().unwrap_or(0));
        }
        least[self.ways.len()]
    }

    /// The fastest plan that we estimate to fit `budget`.
    ///
    /// When stretch after stretch moves its result down into its operand, the distances add up,
    /// unless a later one has room to start afresh. With `is_wary` they are counted.
    pub fn plan(&self, budget: u64, is_wary: bool) -> Option<Vec<Stretch>> {
        let mut arrivals = vec![Some(Arrival { score: 0.0, credit: 0.0, drift: 0, way: 0 })];
        for ways in &self.ways {
            let arrive = |(at, way): (usize, &Way)| {
                let (from, spare) = (arrivals[way.start]?, budget.checked_sub(way.bytes)?);
                // What the first of them leaves is all that the rest can move down by.
                let drift = match spare >= way.overlap || !is_wary {
                    true => 0,
                    false if from.drift == 0 => 1 + budget - spare,
                    false => Some(from.drift + way.drift).filter(|&total| total <= budget)?,
                };
                Some(Arrival { drift, ..self.follow(from, way, at, spare) })
            };
            let worth =
                |it: &Arrival| it.score - it.credit.min(4096.0) / self.bytes_per_cycle / 8.0;
            let best = ways
                .iter()
                .enumerate()
                .filter_map(arrive)
                .min_by(|a, b| worth(a).total_cmp(&worth(b)));
            arrivals.push(best);
        }
        let (mut end, mut stretches) = (self.ways.len(), Vec::new());
        while end > 0 {
            let way = &self.ways[end - 1][arrivals[end]?.way];
            let settings = match way.dishes {
                Dishes::Whole(setting) => vec![setting],
                Dishes::Priced(price) => {
                    (way.start..end).map(|id| self.picks[id][price].setting).collect()
                }
            };
            stretches.push(Stretch { layers: way.start..end, settings });
            end = way.start;
        }
        stretches.reverse();
        Some(stretches)
    }

    /// Weights are copied while earlier layers leave the flash idle, as far as SRAM is `spare`.
    fn follow(&self, from: Arrival, way: &Way, at: usize, spare: u64) -> Arrival {
        let (fetched, first, rate) = (way.fetched as f64, way.first as f64, self.bytes_per_cycle);
        let early = from.credit.min(fetched).min(first + spare as f64);
        let busy = way.flash_busy + (fetched - early) / rate;
        let last_slice = if fetched > early { way.cycles * first / fetched } else { 0.0 };
        let cycles = (way.cycles + (first - early).max(0.0) / rate)
            .max(busy + last_slice.min(way.cycles - way.flash_busy));
        let flash_time = way.flash_busy + fetched / rate;
        let besides = FLASH_TIME_WORTH * flash_time + self.command_price * way.command_bytes;
        Arrival {
            score: from.score + cycles + besides,
            credit: (from.credit - early + (cycles - busy).max(0.0) * rate).min(spare as f64),
            drift: 0,
            way: at,
        }
    }
}
