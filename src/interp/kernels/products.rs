//! Sums of products of 16-bit factors that cannot overflow, which are most of a network's work.
//!
//! They are written in vectors, since the compiler finds half of the speed at best by itself.

use wide::{i16x8, i32x4, i32x8};

/// Stretches of input, each with the offset in a filter of the weights that it meets.
pub(super) type Stretches<'i> = [(usize, &'i [i16])];

/// The filters in a vector, with two consecutive weights of each.
const PER_VECTOR: usize = 4;
/// The vectors of sums that stay in registers.
const TILE: usize = 8;

/// Filters, interleaved so that a pair of inputs meets many of them at once.
pub(super) struct Filters {
    /// By tile of filters, by pair of terms, and by vector.
    vectors: Vec<i16x8>,
    count: usize,
    pairs: usize,
}

/// The vectors in each tile of `filters` filters. The last tiles are narrower.
fn tiles(filters: usize) -> impl Iterator<Item = usize> {
    let vectors = filters.div_ceil(PER_VECTOR);
    let narrow = [4, 2, 1].into_iter().filter(move |width| vectors & width != 0);
    std::iter::repeat_n(TILE, vectors / TILE).chain(narrow)
}

impl Filters {
    /// Each filter in `weights` has an even number of `terms`.
    pub fn new(weights: &[i16], terms: usize) -> Self {
        let (count, pairs) = (weights.len() / terms, terms / 2);
        let mut vectors = vec![i16x8::ZERO; count.div_ceil(PER_VECTOR) * pairs];
        let (mut filters, mut start) = (weights.as_chunks::<2>().0.chunks_exact(pairs), 0);
        for width in tiles(count) {
            for vector in 0..width {
                // The sums of the filters that fill the last vector are dropped.
                let first = filters.next().unwrap_or_default();
                let [b, c, d] = [(); 3].map(|()| filters.next().unwrap_or(first));
                let targets = vectors[start + vector..].iter_mut().step_by(width);
                for ((((a, b), c), d), target) in first.iter().zip(b).zip(c).zip(d).zip(targets) {
                    *target = i16x8::new([a[0], a[1], b[0], b[1], c[0], c[1], d[0], d[1]]);
                }
            }
            start += width * pairs;
        }
        Self { vectors, count, pairs }
    }

    /// Appends the product of `stretches` with each filter. Their offsets and lengths are even.
    pub fn apply(&self, stretches: &Stretches<'_>, sums: &mut Vec<i32>) {
        let (start, mut rest) = (sums.len(), &self.vectors[..]);
        for width in tiles(self.count) {
            let tile;
            (tile, rest) = rest.split_at(width * self.pairs);
            match width {
                1 => apply_tile::<1>(tile, stretches, sums),
                2 => apply_tile::<2>(tile, stretches, sums),
                4 => apply_tile::<4>(tile, stretches, sums),
                _ => apply_tile::<TILE>(tile, stretches, sums),
            }
        }
        sums.truncate(start + self.count);
    }
}

#[inline(always)]
fn apply_tile<const WIDTH: usize>(tile: &[i16x8], stretches: &Stretches<'_>, sums: &mut Vec<i32>) {
    let (tile, mut totals) = (tile.as_chunks::<WIDTH>().0, [i32x4::ZERO; WIDTH]);
    for &(offset, cells) in stretches {
        for (&[a, b], weights) in cells.as_chunks::<2>().0.iter().zip(&tile[offset / 2..]) {
            let pair = i16x8::new([a, b, a, b, a, b, a, b]);
            for vector in 0..WIDTH {
                totals[vector] += pair.dot(weights[vector]);
            }
        }
    }
    sums.extend_from_slice(totals.map(i32x4::to_array).as_flattened());
}

/// The channels in a vector. [`by_channel`] may read all but one of them past the last channel.
pub(super) const LANES: usize = 8;

/// Appends, for each channel, the sum of the products at each of `taps`: the positions of the
/// first channel in the input and in the weights.
pub(super) fn by_channel(
    factors: [&[i16]; 2],
    taps: &[[usize; 2]],
    channels: usize,
    sums: &mut Vec<i32>,
) {
    let start = sums.len();
    while let done = sums.len() - start
        && done < channels
    {
        // Without a tap there may be nothing to read.
        let rest = factors.map(|cells| cells.get(done..).unwrap_or_default());
        match (channels - done).div_ceil(LANES) {
            1 => some_channels::<1>(rest, taps, sums),
            2 | 3 => some_channels::<2>(rest, taps, sums),
            _ => some_channels::<4>(rest, taps, sums),
        }
    }
    sums.truncate(start + channels);
}

#[inline(always)]
fn some_channels<const WIDTH: usize>(
    [input, weights]: [&[i16]; 2],
    taps: &[[usize; 2]],
    sums: &mut Vec<i32>,
) {
    let mut totals = [i32x8::ZERO; WIDTH];
    for &[cell, weight] in taps {
        let cells = input[cell..cell + WIDTH * LANES].as_chunks().0;
        let weights = weights[weight..weight + WIDTH * LANES].as_chunks().0;
        for vector in 0..WIDTH {
            totals[vector] += i16x8::new(cells[vector]).widening_mul(i16x8::new(weights[vector]));
        }
    }
    sums.extend_from_slice(totals.map(i32x8::to_array).as_flattened());
}

pub(super) fn greatest_magnitude(cells: &[i16]) -> u16 {
    let (vectors, rest) = cells.as_chunks::<LANES>();
    let (mut least, mut greatest) = (i16x8::ZERO, i16x8::ZERO);
    for &vector in vectors {
        (least, greatest) = (least.min(i16x8::new(vector)), greatest.max(i16x8::new(vector)));
    }
    let ends = [least.to_array(), greatest.to_array()];
    ends.as_flattened().iter().chain(rest).fold(0, |most, cell| cell.unsigned_abs().max(most))
}
