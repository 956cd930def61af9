//! Puts decoded weights back in a plain order, and keeps them for later stripes and runs.
//!
//! The NPU takes weights in the order in which it uses them: by *block* of OFM channels, by block
//! of IFM channels, by *piece* of the kernel, and within that by *micro-block* of 4 or 8 OFM
//! channels times 8 IFM channels. Whatever does not fill a micro-block is padded with zeros.
//! `EthosUWeightOrdering` in Vela's `ethos_u55_weight_encoder.cpp` defines the order.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use super::codec;
use super::fault::FaultKind;
use super::maps::MAX_ELEMENTS;
use super::memory::Bus;
use crate::isa::{Kernel, Order, Weights, Window};

/// The IFM channels in a micro-block.
const MICRO_INPUTS: usize = 8;
/// A filter is padded to a multiple of this, so that a dot product has no tail to do slowly.
const LANES: usize = 16;
/// The cache stops growing at this many weights.
const MAX_CACHED: usize = 1 << 29;

/// Everything besides the stream itself that decides which weight is which.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Layout {
    order: Order,
    size: [usize; 2],
    /// The taps in a piece of the kernel, down and across.
    piece: [usize; 2],
    /// 1 for a depthwise convolution.
    inputs: usize,
    outputs: usize,
    block_depth: usize,
    micro_depth: usize,
    is_16_bit: bool,
    cores: usize,
}

impl Layout {
    pub fn of(kernel: &Kernel, window: &Window, weights: &Weights, micro_depth: usize) -> Self {
        Self {
            order: weights.order,
            size: window.size,
            piece: window.dilation.map(|dilation| weights.piece / dilation),
            inputs: if weights.order == Order::Depthwise { 1 } else { kernel.ifm.shape[2] },
            outputs: kernel.ofm.shape[2],
            block_depth: kernel.block[2],
            micro_depth,
            is_16_bit: kernel.ifm.element.bytes == 2,
            cores: weights.streams.cores,
        }
    }

    /// The weights for one output channel, with padding.
    pub fn filter_length(&self) -> usize {
        let terms = self.size[0] * self.size[1] * self.inputs;
        if self.order == Order::Depthwise { terms } else { terms.next_multiple_of(LANES) }
    }

    /// Calls `visit` for each micro-block of a core that has `outputs` channels: with its tap,
    /// which is `None` for padding, and its first output and input channel.
    fn for_each_micro_block(
        &self,
        outputs: usize,
        block_depth: usize,
        mut visit: impl FnMut(Option<usize>, usize, usize),
    ) {
        let (input_block, tap_multiple) = match (self.order, self.is_16_bit) {
            (Order::DepthFirst, false) => (32, 1),
            (Order::DepthFirst, true) => (16, 1),
            (Order::KernelFirst, true) => (16, 2),
            (Order::KernelFirst, false) | (Order::Depthwise, _) => (16, 4),
        };
        let mut pieces: Vec<Vec<Option<usize>>> = Vec::new();
        for rows in cut(0..self.size[0], self.piece[0]) {
            for columns in cut(0..self.size[1], self.piece[1]) {
                let row = |y| columns.clone().map(move |x| Some(y * self.size[1] + x));
                let mut taps: Vec<_> = rows.clone().flat_map(row).collect();
                taps.resize(taps.len().next_multiple_of(tap_multiple), None);
                pieces.push(taps);
            }
        }
        // Depth first, a whole block of inputs passes for each tap. Otherwise one micro-block does.
        let per_tap = if self.order == Order::DepthFirst { input_block } else { MICRO_INPUTS };
        for block in cut(0..outputs, block_depth) {
            for inputs in cut(0..self.inputs, input_block) {
                for taps in &pieces {
                    for first_input in inputs.clone().step_by(per_tap) {
                        for output in block.clone().step_by(self.micro_depth) {
                            for &tap in taps {
                                for input in (0..per_tap).step_by(MICRO_INPUTS) {
                                    visit(tap, output, first_input + input);
                                }
                            }
                        }
                    }
                }
            }
        }
    }

    /// The weights by output channel, tap and input channel, or by tap and channel if depthwise.
    fn decode(&self, streams: &[&[u8]]) -> Result<Vec<i16>, FaultKind> {
        let length = self.filter_length();
        if length.saturating_mul(self.outputs) > MAX_ELEMENTS {
            return Err(FaultKind::TooLarge(MAX_ELEMENTS));
        }
        let is_depthwise = self.order == Order::Depthwise;
        let row_length = if is_depthwise { 1 } else { MICRO_INPUTS };
        let [per_output, per_tap] =
            if is_depthwise { [1, self.outputs] } else { [length, self.inputs] };
        let mut filters = vec![0; length * self.outputs];
        for (core, stream) in streams.iter().enumerate() {
            let share = |channels: usize| (channels + self.cores - 1 - core) / self.cores;
            let (outputs, block_depth) = (share(self.outputs), share(self.block_depth).max(1));
            let mut count = 0;
            self.for_each_micro_block(outputs, block_depth, |_, _, _| count += 1);
            let weights = codec::decode(stream, count * self.micro_depth * row_length)?;
            let mut micro_blocks = weights.chunks(self.micro_depth * row_length);
            self.for_each_micro_block(outputs, block_depth, |tap, output, input| {
                let (Some(micro_block), Some(tap)) = (micro_blocks.next(), tap) else { return };
                let used = self.inputs.saturating_sub(input).min(row_length);
                for (output, row) in (output..outputs).zip(micro_block.chunks(row_length)) {
                    if used > 0 {
                        let start =
                            (output * self.cores + core) * per_output + tap * per_tap + input;
                        filters[start..start + used].copy_from_slice(&row[..used]);
                    }
                }
            });
        }
        Ok(filters)
    }
}

/// `range` in parts of at most `length`.
fn cut(range: Range<usize>, length: usize) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(length).map(move |start| start..range.end.min(start + length))
}

/// Decoded weights. They are found by the stream's bytes and not by its address, since a stream
/// is often copied to a buffer that other streams use too.
#[derive(Debug, Default)]
pub(super) struct Cache(Mutex<Entries>);

/// The weights of an operation, with each core's stream.
type Encoded = (Layout, Vec<Vec<u8>>);

#[derive(Debug, Default)]
struct Entries {
    filters: foldhash::HashMap<Encoded, Arc<Vec<i16>>>,
    weights: usize,
}

impl Cache {
    pub fn filters(
        &self,
        bus: &Bus<'_>,
        layout: Layout,
        weights: &Weights,
    ) -> Result<Arc<Vec<i16>>, FaultKind> {
        let view = bus.view(weights.streams.space);
        let ranges = weights.streams.in_use().iter().take(layout.outputs);
        let streams =
            ranges.map(|range| view.read(range.clone())).collect::<Result<Vec<_>, _>>()?;
        let key = (layout, streams.iter().map(|stream| stream.to_vec()).collect());
        let entries = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(filters) = entries().filters.get(&key) {
            return Ok(filters.clone());
        }
        let filters = Arc::new(layout.decode(&streams)?);
        let mut entries = entries();
        if entries.weights < MAX_CACHED {
            entries.weights +=
                filters.len() + streams.iter().map(|bytes| bytes.len()).sum::<usize>();
            entries.filters.insert(key, filters.clone());
        }
        Ok(filters)
    }
}

/// The weights of `streams` as [`Layout::decode`] gives them, and the length of a filter.
#[cfg(test)]
pub(crate) fn decode_alone(
    streams: &[&[u8]],
    order: Order,
    [outputs, height, width, inputs]: [usize; 4],
    piece: [usize; 2],
    [block_depth, micro_depth, ifm_bytes, cores]: [usize; 4],
) -> Result<(Vec<i16>, usize), FaultKind> {
    let (size, is_16_bit) = ([height, width], ifm_bytes == 2);
    let layout =
        Layout { order, size, piece, inputs, outputs, block_depth, micro_depth, is_16_bit, cores };
    Ok((layout.decode(streams)?, layout.filter_length()))
}
