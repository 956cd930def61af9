//! A graph in its final order, with all that planning asks of it again and again.

use std::ops::Range;

use super::order;
use super::stores::{Rows, Stores};
use crate::isa::{Board, Space};
use crate::npu::Ports;
use crate::npu::graph::{Graph, LayerId, TensorId};

/// The operand number of a layer's result.
pub(super) const RESULT: usize = 2;

pub(in crate::npu) struct Network {
    pub graph: Graph,
    pub board: Board,
    pub ports: Ports,
    pub stores: Stores,
    /// By layer: each operand with a layer that writes into it.
    pub(super) sources: Vec<Vec<(usize, LayerId)>>,
    /// By layer, for its operands and its result.
    pub(super) walks: Vec<[Walk; 3]>,
    /// By host: each layer that touches it, and as what.
    pub(super) users: Vec<Vec<(LayerId, usize)>>,
    /// By host: the layers during which it is alive. A port's reach past the first or the last.
    pub(super) lives: Vec<Range<isize>>,
    /// Where the NPU has an SRAM of its own, a larger tensor stays outside it unless it rolls.
    pub largest_near: u64,
}

/// How a view goes through the stored bytes of its tensor, row by row.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Walk {
    pub host: TensorId,
    start: i64,
    /// 0 if the rows do not go upwards, so that any of them stands for all.
    pitch: i64,
    /// From the start of a row to its end.
    length: i64,
}

impl Walk {
    pub fn start_of(&self, row: usize) -> i64 {
        self.start + row as i64 * self.pitch
    }

    /// Where the first `rows` rows end.
    pub fn end_of(&self, rows: usize) -> i64 {
        self.start_of(rows - 1) + self.length
    }

    /// How many of its rows start below `end`, at least.
    pub fn rows_below(&self, end: i64) -> usize {
        match (end - self.start, self.pitch) {
            (..=0, _) => 0,
            (_, 0) => usize::MAX,
            (distance, pitch) => ((distance + pitch - 1) / pitch) as usize,
        }
    }
}

impl Network {
    pub fn new(mut graph: Graph, board: &Board, ports: Ports) -> Self {
        let stores = Stores::of(&graph, &ports);
        order::improve(&mut graph, &stores, &ports.states());
        let mut users = vec![Vec::new(); graph.tensors.len()];
        let mut walks = vec![[Walk::default(); 3]; graph.layers.len()];
        for (id, layer) in graph.layers.iter().enumerate() {
            for (operand, view) in layer.reads().enumerate().chain([(RESULT, &layer.output)]) {
                let (host, all) = (stores.hosts[view.tensor], stores.span(view));
                let first =
                    if view.steps()[0] > 0 { stores.span(&view.cut(0, 0..1)) } else { all.clone() };
                let pitch = (all.end - first.end) / (view.shape[0] as i64 - 1).max(1);
                walks[id][operand] =
                    Walk { host, start: first.start, pitch, length: first.end - first.start };
                users[host].push((id, operand));
            }
        }
        let life = |users: &Vec<(LayerId, usize)>| match (users.first(), users.last()) {
            (Some(first), Some(last)) => first.0 as isize..last.0 as isize + 1,
            _ => 0..0,
        };
        let (mut lives, beyond): (Vec<_>, _) =
            (users.iter().map(life).collect(), walks.len() as isize + 1);
        for (&input, port) in graph.inputs.iter().zip(&ports.inputs) {
            lives[input] = -1..if port.is_spent { lives[input].end } else { beyond };
        }
        graph.outputs.iter().for_each(|&output| lives[stores.hosts[output]].end = beyond);
        let (sources, board, largest_near) = (order::sources(&graph), board.clone(), u64::MAX);
        Self { graph, board, ports, stores, sources, walks, users, lives, largest_near }
    }

    /// Where a store lies that has all its rows.
    pub fn space(&self, host: TensorId) -> Space {
        let store = &self.stores.stores[host];
        match self.graph.tensors[host].data {
            Some(_) => Space::Weights,
            None if store.is_port || store.size > self.largest_near => Space::Scratch,
            None => self.near(),
        }
    }

    /// The SRAM that planning is to be sparing with.
    pub fn near(&self) -> Space {
        if self.board.has_dedicated_sram() { Space::FastScratch } else { Space::Scratch }
    }

    /// What a store with all its rows takes of it.
    pub(super) fn near_bytes(&self, host: TensorId) -> u64 {
        if self.space(host) == self.near() {
            self.stores.stores[host].size.next_multiple_of(16)
        } else {
            0
        }
    }

    /// The bytes that are alive just before each layer, and after the last.
    pub(super) fn crossing(&self) -> Vec<u64> {
        let mut changes = vec![0; self.walks.len() + 2];
        for (host, life) in
            self.lives.iter().enumerate().filter(|(_, life)| life.start + 1 < life.end)
        {
            changes[(life.start + 1) as usize] += self.near_bytes(host) as i64;
            changes[life.end as usize] -= self.near_bytes(host) as i64;
        }
        let sums = changes.into_iter().scan(0, |sum, change| {
            *sum += change;
            Some(*sum as u64)
        });
        sums.collect()
    }

    /// Whether `layer` has one row, which is several to those that read it.
    pub(super) fn is_band(&self, layer: LayerId) -> bool {
        let output = &self.graph.layers[layer].output;
        let store = self.stores.of_view(output);
        let fills = |rows: Rows| rows.is_divided && rows.length as u64 == output.bytes();
        output.shape[0] == 1 && output.bytes() < store.size && store.rows.is_some_and(fills)
    }

    /// Whether nothing can roll through `layer`.
    pub(super) fn is_flat(&self, layer: LayerId) -> bool {
        self.graph.layers[layer].height() == 1 && !self.is_band(layer)
    }

    /// The store that `layer` is the first to touch.
    pub(super) fn born_in(&self, layer: LayerId) -> Option<TensorId> {
        Some(self.walks[layer][RESULT].host)
            .filter(|&host| self.lives[host].start == layer as isize)
    }
}
