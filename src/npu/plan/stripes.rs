//! Runs a stretch of layers in stripes, and finds how many rows each tensor within it has to keep.
//!
//! The layers that nothing in the stretch reads take turns to make a stripe. Each first has its
//! sources make the rows that it lacks, and so on back. That serves any branching, and no row is
//! computed twice.

use std::ops::Range;

use num_integer::gcd;

use super::network::{Network, RESULT};
use crate::npu::graph::{LayerId, TensorId};

/// What the stripes of a stretch need.
#[derive(Default)]
pub(in crate::npu) struct Rolling {
    /// Each store that needs fewer than all its rows at once, with the bytes of those.
    pub rings: Vec<(TensorId, u64)>,
    /// The bytes by which the largest result can overlap the largest operand that is used up.
    pub(super) overlap: u64,
    /// How far below that operand it then starts.
    pub(super) drift: u64,
}

struct Stripes<'n, F> {
    network: &'n Network,
    layers: Range<LayerId>,
    /// The rest are by layer of the stretch.
    heights: &'n [usize],
    done: Vec<usize>,
    /// Which of `windows` its result is in.
    slots: Vec<Option<usize>>,
    windows: Vec<Window>,
    emit: F,
}

/// How far the writing of one store gets ahead of the use of another, or of the same.
struct Window {
    written: TensorId,
    used: TensorId,
    end: i64,
    widest: i64,
}

impl Network {
    /// Calls `emit` with each stripe in order. `heights` has the rows of each layer's stripes.
    pub(in crate::npu) fn stripes(
        &self,
        layers: Range<LayerId>,
        heights: &[usize],
        emit: impl FnMut(LayerId, Range<usize>),
    ) -> Rolling {
        let size = |host: TensorId| self.stores.stores[host].size;
        let ends_inside = |host: TensorId| self.lives[host].end <= layers.end as isize;
        let born = layers.clone().filter_map(|layer| self.born_in(layer));
        let can_roll =
            |host: TensorId| ends_inside(host) && self.stores.stores[host].rows.is_some();
        let window = |written, used| Window { written, used, end: 0, widest: 0 };
        let mut windows: Vec<_> =
            born.clone().filter(|&it| can_roll(it)).map(|it| window(it, it)).collect();
        let result =
            born.filter(|&host| !ends_inside(host)).max_by_key(|&host| self.near_bytes(host));
        let operands = layers.clone().flat_map(|layer| self.sourced(layer));
        let operands =
            operands.filter(|&it| self.lives[it].start < layers.start as isize && ends_inside(it));
        let pair = result.zip(operands.max_by_key(|&host| self.near_bytes(host)));
        windows.extend(pair.map(|(result, operand)| window(result, operand)));

        let slot = |layer: LayerId| {
            windows.iter().position(|it| it.written == self.walks[layer][RESULT].host)
        };
        let slots = layers.clone().map(slot).collect();
        let mut is_read = vec![false; layers.len()];
        for &(_, source) in layers.clone().flat_map(|layer| &self.sources[layer]) {
            source.checked_sub(layers.start).into_iter().for_each(|at| is_read[at] = true);
        }
        let done = vec![0; layers.len()];
        let mut run =
            Stripes { network: self, layers: layers.clone(), heights, done, slots, windows, emit };
        let sinks: Vec<LayerId> =
            layers.clone().filter(|layer| !is_read[layer - layers.start]).collect();
        while let Some(sink) = run.least_advanced(&sinks) {
            run.make(sink, run.done[sink - layers.start] + heights[sink - layers.start], 1);
        }
        layers.for_each(|layer| run.make(layer, usize::MAX, 1));

        let mut rolling = Rolling::default();
        for Window { written, used, widest, .. } in run.windows {
            let widest = widest as u64;
            if written != used {
                let (result, operand) = (self.near_bytes(written), self.near_bytes(used));
                rolling.overlap = result.saturating_sub(widest).min(operand);
                rolling.drift = widest;
            } else if let Some(rows) = self.stores.stores[written].rows {
                let bytes = widest.next_multiple_of(rows.pitch as u64);
                rolling.rings.extend((bytes < size(written)).then_some((written, bytes)));
            }
        }
        rolling
    }

    /// The stores that `layer` reads.
    fn sourced(&self, layer: LayerId) -> impl Iterator<Item = TensorId> {
        self.graph.layers[layer].reads().map(|view| self.stores.hosts[view.tensor])
    }
}

impl<F: FnMut(LayerId, Range<usize>)> Stripes<'_, F> {
    fn least_advanced(&self, layers: &[LayerId]) -> Option<LayerId> {
        let share = |&layer: &LayerId| {
            let (done, all) =
                (self.done[layer - self.layers.start], self.network.graph.layers[layer].height());
            (done < all).then_some(((done << 20) / all, layer))
        };
        layers.iter().filter_map(share).min().map(|(_, layer)| layer)
    }

    /// Has `id` make at least its first `wanted` rows, for a reader that goes on by `step` rows.
    fn make(&mut self, id: LayerId, wanted: usize, step: usize) {
        let (network, at) = (self.network, id - self.layers.start);
        let (layer, height) = (&network.graph.layers[id], self.heights[at]);
        let wanted = wanted.min(layer.height());
        while self.done[at] < wanted {
            // The first stripe is cut so that the others end where the reader needs them to.
            let is_short = self.done[at] == 0 && height < layer.height();
            let period = if is_short { gcd(step, height) } else { 1 };
            let count = height - (wanted.next_multiple_of(period) - wanted);
            let count = count.next_multiple_of(1 + usize::from(layer.upscales()));
            let rows = self.done[at]..layer.height().min(self.done[at] + count);
            for &(operand, source) in &network.sources[id] {
                if source >= self.layers.start {
                    let needed = |rows: usize| {
                        let read = layer.rows_read(operand, 0..rows.min(layer.height()));
                        let end = network.walks[id][operand].end_of(read.end);
                        network.walks[source][RESULT].rows_below(end)
                    };
                    let now = needed(rows.end);
                    let is_first = self.done[source - self.layers.start] == 0;
                    let step = if is_first { needed(rows.end + height) - now } else { 1 };
                    self.make(source, now, step);
                }
            }
            if let Some(slot) = self.slots[at] {
                let needed = self.lowest_needed(self.windows[slot].used);
                let window = &mut self.windows[slot];
                window.end = window.end.max(network.walks[id][RESULT].end_of(rows.end));
                window.widest = window.widest.max(window.end.saturating_sub(needed));
            }
            self.done[at] = rows.end;
            (self.emit)(id, rows);
        }
    }

    /// The lowest byte of a store that the stretch is still to touch.
    fn lowest_needed(&self, host: TensorId) -> i64 {
        let users = &self.network.users[host];
        let inside = users[users.partition_point(|user| user.0 < self.layers.start)..].iter();
        let next = inside.filter_map(|&(id, operand)| {
            let (layer, done) = (&self.network.graph.layers[id], self.done[id - self.layers.start]);
            let row = || {
                if operand == RESULT {
                    done
                } else {
                    layer.rows_read(operand, done..done + 1).start
                }
            };
            (done < layer.height()).then(|| self.network.walks[id][operand].start_of(row()))
        });
        next.min().unwrap_or(i64::MAX)
    }
}
