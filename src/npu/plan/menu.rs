//! The ways in which one layer can run, and what each costs.

use super::blocks;
use super::network::Network;
use crate::isa::{BRICK, Kernel, SCALE_BYTES, Space, Streams};
use crate::npu::graph::{Layer, LayerId, View};
use crate::npu::kernel::{Place, arrangement, kernel};
use crate::npu::weights;

/// About the bytes of commands for an operation that has little in common with the one before.
pub(super) const COMMAND_BYTES: f64 = 110.0;
/// The same for another slice of the same layer, or for a copy with its waits.
const SHORT_COMMAND_BYTES: f64 = 40.0;
/// No layer is cut into more stripes.
const MAX_STRIPES: usize = 160;

/// When a layer's weights, or its constant operand, are copied to SRAM.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::npu) enum Fetching {
    Never,
    Once,
    EachStripe,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::npu) struct Setting {
    /// Of the result, in one operation.
    pub rows: usize,
    pub channels: usize,
    pub block: [usize; 3],
    pub fetching: Fetching,
}

/// A setting with its cost, for all the layer's operations.
#[derive(Clone, Copy, Debug)]
pub(super) struct Dish {
    pub setting: Setting,
    pub cycles: f64,
    /// For how many of them the constants' memory is busy, copies that can come earlier aside.
    pub flash_busy: f64,
    pub command_bytes: f64,
    /// The bytes that are copied for one operation, and for all.
    pub slice: u64,
    pub fetched: u64,
}

/// The constant operand that is worth copying to SRAM, of a layer without weights.
pub(in crate::npu) fn constant_operand<'l>(
    network: &Network,
    layer: &'l Layer,
) -> Option<&'l View> {
    layer.reads().filter(|view| network.graph.is_constant(view) && layer.filters().is_none()).last()
}

pub(super) struct Menu<'n> {
    network: &'n Network,
    layer: &'n Layer,
    /// About the bytes of its weights and scales, or of its constant operand.
    pub constants: u64,
}

impl<'n> Menu<'n> {
    pub fn of(network: &'n Network, id: LayerId) -> Self {
        let layer = &network.graph.layers[id];
        let constants = match layer.filters() {
            Some(filters) => {
                let arrangement = arrangement(layer, network.board.chip(), 2 * BRICK);
                let scales = SCALE_BYTES * filters.shape[0];
                (weights::estimate(&filters.weights, filters.shape, &arrangement) + scales) as u64
            }
            None => constant_operand(network, layer).map_or(0, |view| view.span().count() as u64),
        };
        Self { network, layer, constants }
    }

    fn can_fetch(&self) -> bool {
        let [from, to] =
            [Space::Weights, self.network.near()].map(|it| self.network.board.memory(it));
        self.constants > 0 && from.kind != to.kind
    }

    /// In one piece, with its constants in SRAM.
    pub fn plain(&self) -> Dish {
        let [rows, _, depth] = self.layer.output.shape;
        self.dish(rows, depth, if self.can_fetch() { Fetching::Once } else { Fetching::Never })
    }

    /// In one piece, or in slices of channels whose weights take turns in SRAM.
    pub fn whole(&self) -> Vec<Dish> {
        let [rows, _, depth] = self.layer.output.shape;
        let mut dishes = vec![self.dish(rows, depth, Fetching::Never)];
        if self.can_fetch() {
            dishes.push(self.dish(rows, depth, Fetching::Once));
            let slices = (0..).map(|doublings| BRICK << doublings).take_while(|&it| it < depth);
            let is_worthwhile = |&channels: &usize| {
                self.layer.filters().is_some() && self.constants as usize * channels / depth >= 400
            };
            dishes
                .extend(slices.filter(is_worthwhile).map(|it| self.dish(rows, it, Fetching::Once)));
        }
        dishes
    }

    /// In stripes of each height, the whole included.
    pub fn striped(&self) -> Vec<Dish> {
        let [rows, _, depth] = self.layer.output.shape;
        let least = rows.div_ceil(MAX_STRIPES).max(1 + usize::from(self.layer.upscales()));
        let heights = (0..).map(|doublings| 1 << doublings).take_while(|&height| height < rows);
        let mut dishes = Vec::new();
        for height in heights.filter(|&height| height >= least).chain([rows]) {
            dishes.push(self.dish(height, depth, Fetching::Never));
            if self.can_fetch() {
                let once = self.dish(height, depth, Fetching::Once);
                let count = rows.div_ceil(height) as u64;
                let flash_busy = once.flash_busy + self.fetch_cycles(count * once.slice, count);
                dishes.push(once);
                dishes.extend((count > 1 && self.layer.filters().is_some()).then_some(Dish {
                    setting: Setting { fetching: Fetching::EachStripe, ..once.setting },
                    // Some of a copy is hidden by other layers, and some by none.
                    cycles: once.cycles.max(flash_busy) + flash_busy / 8.0,
                    flash_busy,
                    command_bytes: once.command_bytes + count as f64 * SHORT_COMMAND_BYTES,
                    fetched: 0,
                    ..once
                }));
            }
        }
        dishes
    }

    /// About the SRAM that a dish adds to a stretch.
    pub fn bytes(&self, dish: &Dish) -> f64 {
        // Layers that each take a part of a row share what it costs.
        let own = |view: &View| view.bytes() / view.shape[0] as u64;
        let stride = self.layer.window().map_or(1, |window| window.stride[0] as u64);
        let row = (stride * own(&self.layer.input) + own(&self.layer.output)) as f64 / 2.0;
        let share = if dish.setting.fetching == Fetching::EachStripe { 0.4 } else { 1.0 };
        row * dish.setting.rows as f64 + share * dish.slice as f64
    }

    fn fetch_cycles(&self, bytes: u64, copies: u64) -> f64 {
        let flash = self.network.board.memory(Space::Weights);
        let bytes = bytes as f64 + copies as f64 * SHORT_COMMAND_BYTES;
        bytes / flash.bytes_per_cycle + copies as f64 * f64::from(flash.read_latency)
    }

    fn dish(&self, rows: usize, channels: usize, fetching: Fetching) -> Dish {
        let (board, [height, _, depth]) = (&self.network.board, self.layer.output.shape);
        let slice = (self.constants * channels as u64).div_ceil(depth as u64).next_multiple_of(16);
        let mut kernel = self.kernel(rows, channels, slice, fetching);
        let (price, length) = blocks::choose(board, &mut kernel);
        let count = (height.div_ceil(rows) * depth.div_ceil(channels)) as f64;
        let share = (height * depth) as f64 / (rows * channels) as f64;

        let flash = board.memory(Space::Weights);
        let each = if channels < depth { 2.0 * SHORT_COMMAND_BYTES } else { COMMAND_BYTES };
        let command_bytes = COMMAND_BYTES + (count - 1.0) * each;
        let reading =
            if board.has_weights_in_sram() { 0.0 } else { price.busy[flash.kind as usize] };
        let flash_busy = count * reading + command_bytes / flash.bytes_per_cycle;
        let ends = (length - price.body.max(reading)).max(0.0);
        let mut cycles = (share * price.body + count * ends).max(share * (length - ends));
        cycles = cycles.max(flash_busy + 32.0 * count).max(command_bytes / 4.0);
        if let Some(table) =
            self.layer.finish.table.as_ref().filter(|_| board.chip().shares_table_memory())
        {
            cycles += height.div_ceil(rows) as f64 * self.fetch_cycles(table.len() as u64, 1);
        }
        let (slice, fetched) =
            if fetching == Fetching::Never { (0, 0) } else { (slice, self.constants) };
        let setting = Setting { rows, channels, block: kernel.block, fetching };
        Dish { setting, cycles, flash_busy, command_bytes, slice, fetched }
    }

    /// One of the layer's operations, with all that its price depends on.
    fn kernel(&self, rows: usize, channels: usize, bytes: u64, fetching: Fetching) -> Kernel {
        let (network, start) = (self.network, (self.layer.height() - rows) / 4 * 2);
        let constants = if fetching == Fetching::Never { Space::Weights } else { network.near() };
        let fetched = constant_operand(network, self.layer).map(|view| view.tensor);
        let place = |view: &View| {
            let host = network.stores.hosts[view.tensor];
            let space = if fetched == Some(host) { constants } else { network.space(host) };
            Place { space, address: 0, rows: network.stores.stores[host].rows, ring: None }
        };
        let scales = (SCALE_BYTES * channels) as i64;
        let streams = |bytes: i64| match self.layer.filters() {
            Some(_) => Streams { space: constants, ranges: [0..bytes, 0..0], cores: 1 },
            None => Streams::NONE,
        };
        let part = self.layer.part(start..start + rows, 0..channels);
        let streams = [streams((bytes as i64 - scales).max(16)), streams(scales)];
        kernel(&part, network.board.chip(), place, streams, 0)
    }
}
