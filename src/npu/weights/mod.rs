//! Weights as the NPU reads them: reordered and compressed.
//!
//! [`order`] lists the weights as the NPU takes them. That list is cut into *windows*. For each,
//! [`palette`] proposes a few ways to number the weights, [`search`] cuts the window into the
//! *slices* that take the fewest bits, and [`stream`] writes them. Every field holds a value that
//! Vela's encoders also write, since only their streams are known to run on silicon.

mod order;
mod palette;
mod search;
mod stream;
#[cfg(test)]
mod tests;

use palette::{Histogram, Palette, Zeros};
use stream::Stream;

use crate::isa::Order;

/// Streams start at a multiple of this many bytes, and are as long as one.
const ALIGNMENT: usize = 16;
/// Below the longest slice that Vela writes, and a whole number of the search's steps.
const WINDOW: usize = 32_760;
/// [`estimate`] looks at about this many weights.
const SAMPLE: usize = 4096;

/// All that decides the order of an operation's weights, besides their shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Arrangement {
    pub traversal: Order,
    /// Of the OFM block, all cores together.
    pub block_depth: usize,
    pub ifm_bytes: usize,
    /// Down and across.
    pub dilation: [usize; 2],
    pub micro_depth: usize,
    pub cores: usize,
}

/// One stream for each core, a multiple of 16 bytes long. An idle core's is empty.
///
/// `filters` is OHWI of `shape`, where I is 1 for depthwise, and each is in -255..=255.
pub(crate) fn encode(
    filters: &[i16],
    shape: [usize; 4],
    arrangement: &Arrangement,
) -> [Vec<u8>; 2] {
    // Padding comes in whole rows of a micro-block, so the search may cut between any two.
    let step = if arrangement.traversal == Order::Depthwise { 4 } else { 8 };
    [0, 1].map(|core| {
        let codes = order::Loops::new(shape, arrangement, core).codes(filters);
        let mut stream = Stream::with_capacity(codes.len());
        for window in codes.chunks(WINDOW) {
            let histogram = Histogram::of(window.iter().copied());
            // Runs double the search's time, and gain next to nothing where zeros are this rare.
            let palettes = histogram.palettes(histogram.zeros() * 24 > window.len());
            for slice in search::slices(window, &palettes, step) {
                stream.write(&window[slice.range], &palettes[slice.palette], slice.coding);
            }
        }
        stream.finish()
    })
}

/// For each core, a record of 10 bytes for each of its `channels`: the bias, the multiplier and
/// the shift. Each stream is padded to a multiple of 16 bytes.
pub(crate) fn encode_scales(channels: &[(i64, u32, u8)], cores: usize) -> [Vec<u8>; 2] {
    let mut streams = [Vec::new(), Vec::new()];
    for (channel, &(bias, multiplier, shift)) in channels.iter().enumerate() {
        debug_assert!(matches!(bias >> 39, 0 | -1) && shift < 64);
        let stream = &mut streams[channel % cores];
        stream.extend(&bias.to_le_bytes()[..5]);
        stream.extend(multiplier.to_le_bytes());
        stream.push(shift);
    }
    for stream in &mut streams {
        stream.resize(stream.len().next_multiple_of(ALIGNMENT), 0);
    }
    streams
}

/// About the bytes that [`encode`] would give for all cores, in a time that hardly grows.
pub(crate) fn estimate(filters: &[i16], shape: [usize; 4], arrangement: &Arrangement) -> usize {
    if filters.is_empty() {
        return 0;
    }
    // A stride that divides a filter's length would see only some taps and inputs.
    let stride = filters.len().div_ceil(SAMPLE);
    let stride = (stride..).find(|&it| num_integer::gcd(it, filters.len() / shape[0]) == 1);
    let sample = filters.iter().step_by(stride.unwrap_or(1));
    let count = sample.len();
    let histogram = Histogram::of(sample.map(|&weight| order::code(weight)));
    let orders = [0, 1].map(|core| order::Loops::new(shape, arrangement, core));
    let padding = orders.iter().map(order::Loops::len).sum::<usize>().saturating_sub(filters.len());
    let gaps: usize = orders.iter().map(order::Loops::gaps).sum();
    let bits = |palette: &Palette| {
        let (index_bits, zero_bits) = histogram.bits(palette);
        let scaled = |bits: usize| (bits as u64 * filters.len() as u64 / count as u64) as usize;
        let zero_bits = match palette.zeros {
            // The padding stays among the weights, or each gap gets a slice of one kind or the other.
            Zeros::Indexed => {
                (padding * zero_bits).min(gaps * 52 + padding).min(gaps * 90 + padding / 8)
            }
            Zeros::InRuns => {
                let zeros = scaled(histogram.zeros());
                let others = filters.len() - zeros;
                let runs = |width: usize| {
                    let short = zeros.saturating_sub(others * ((1 << width) - 1) / 2);
                    others * (1 + width) + ((short + padding) >> width)
                };
                (0..4).map(runs).min().unwrap_or(0)
            }
        };
        scaled(index_bits) + zero_bits + palette.header_bits() + 32
    };
    let bits = histogram.palettes(true).iter().map(bits).min().unwrap_or(0);
    let cores = arrangement.cores.min(shape[0]);
    bits.div_ceil(8 * cores).next_multiple_of(ALIGNMENT) * cores
}
