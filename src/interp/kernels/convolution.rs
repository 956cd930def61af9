//! The convolutions and MATMUL.
//!
//! TOSA requires every partial sum to fit the accumulator. When the operands' magnitudes prove
//! that, which they do in any real int8 model, [`products`] sums the terms unchecked. Otherwise they
//! are summed one at a time, in the pseudocode's order.

use super::products::{self, Filters, LANES, Stretches};
use super::window::for_each_pixel;
use super::{Call, Computed, Failure, limits, walk, wrap, zero_point};
use crate::interp::tensor::is_wide;
use crate::interp::{Data, Tensor};
use crate::ir::DType;

/// CONV2D, CONV3D and TRANSPOSE_CONV2D, whose weights are `[output channel, .., input channel]`.
pub(super) fn dense(call: &Call<'_>) -> Computed {
    let shape = call[1].shape();
    let (kernel, depth) = (&shape[1..shape.len() - 1], shape[shape.len() - 1]);
    let input = centre_in_pairs(call[0].narrow(), &call[3], depth)?;
    let weights = centre_in_pairs(call[1].narrow(), &call[4], depth)?;
    let (depth, terms) = (depth.next_multiple_of(2), weights.len() / shape[0]);
    let mut sums = Sums::new(call, Some(&call[2]), terms, [&input, &weights]);
    let (filters, mut stretches) = (sums.prepare(&weights, terms), Vec::new());
    for_each_pixel(call, kernel, |runs| {
        stretches.clear();
        for run in runs {
            stretches.push((run.kernel * depth, &input[run.input * depth..][..run.length * depth]));
        }
        sums.push_products(&filters, &stretches)
    })?;
    sums.finish()
}

pub(super) fn depthwise(call: &Call<'_>) -> Computed {
    let (shape, channels) = (call[1].shape(), call.shape[3]);
    let input = centre(call[0].narrow(), &call[3])?;
    let weights = centre(call[1].narrow(), &call[4])?;
    let mut sums = Sums::new(call, Some(&call[2]), shape[0] * shape[1], [&input, &weights]);
    let (depth, multiplier) = (shape[2], shape[3]);
    let (mut taps, mut repeated) = (Vec::new(), Vec::new());
    for_each_pixel(call, &shape[..2], |runs| {
        taps.clear();
        for run in runs {
            let tap = |step| [(run.input + step) * depth, (run.kernel + step) * channels];
            taps.extend((0..run.length).map(tap));
        }
        if sums.small_bias.is_none() {
            return (0..channels).try_for_each(|channel| {
                let pair = |&[cell, weight]: &[usize; 2]| {
                    (input[cell + channel / multiplier], weights[weight + channel])
                };
                sums.push_checked(channel, taps.iter().map(pair))
            });
        }
        if multiplier > 1 {
            repeated.clear();
            for [start, _] in &mut taps {
                for &cell in &input[std::mem::replace(start, repeated.len())..][..depth] {
                    repeated.resize(repeated.len() + multiplier, cell);
                }
            }
            repeated.extend([0; LANES]);
        }
        let cells = if multiplier > 1 { &repeated } else { &input };
        let start = sums.narrow.len();
        products::by_channel([cells, &weights], &taps, channels, &mut sums.narrow);
        sums.add_small_bias(start);
        Ok(())
    })?;
    sums.finish()
}

pub(super) fn matmul(call: &Call<'_>) -> Computed {
    let (terms, height, width) = (call[0].shape()[2], call.shape[1], call.shape[2]);
    let mut by_column = walk::axes(call[1].shape());
    by_column.swap(1, 2);
    let a = centre_in_pairs(call[0].narrow(), &call[2], terms)?;
    let b = centre_in_pairs(&walk::read(call[1].narrow(), 0, &by_column), &call[3], terms)?;
    let terms = terms.next_multiple_of(2);
    let mut sums = Sums::new(call, None, terms, [&a, &b]);
    for (rows, columns) in a.chunks(height * terms).zip(b.chunks(width * terms)) {
        let filters = sums.prepare(columns, terms);
        rows.chunks(terms).try_for_each(|row| sums.push_products(&filters, &[(0, row)]))?;
    }
    sums.finish()
}

/// Cells less their zero point, and a vector of zeros. That fits 16 bits, since only int8 has a
/// zero point.
fn centre(cells: &[i32], zp: &Tensor) -> Result<Vec<i16>, Failure> {
    let zp = zero_point(zp)?;
    Ok(cells.iter().map(|&cell| (cell - zp) as i16).chain([0; LANES]).collect())
}

/// Cells less their zero point, with a zero after each row of `length` if that is odd.
fn centre_in_pairs(cells: &[i32], zp: &Tensor, length: usize) -> Result<Vec<i16>, Failure> {
    let mut centred = centre(cells, zp)?;
    centred.truncate(cells.len());
    if length.is_multiple_of(2) {
        return Ok(centred);
    }
    let mut padded = vec![0; cells.len() / length * (length + 1)];
    for (to, from) in padded.chunks_exact_mut(length + 1).zip(centred.chunks_exact(length)) {
        to[..length].copy_from_slice(from);
    }
    Ok(padded)
}

/// Filters, laid out for the way in which they will be summed.
enum Prepared<'w> {
    Unchecked(Filters),
    /// For int48: in parts of this many terms, whose sums fit int32.
    InParts(Filters, usize),
    Checked(std::slice::Chunks<'w, i16>),
}

/// The result so far.
struct Sums<'c> {
    call: &'c Call<'c>,
    /// One for each channel.
    bias: Vec<i64>,
    /// The same, if no order of summing, with the bias or without, can leave int32.
    small_bias: Option<Vec<i32>>,
    /// How many terms always fit int32, if no order of summing can leave int48.
    part: Option<usize>,
    /// The sums are here unless one may need more bits.
    narrow: Vec<i32>,
    wide: Vec<i64>,
}

impl<'c> Sums<'c> {
    fn new(call: &'c Call<'c>, bias: Option<&Tensor>, terms: usize, factors: [&[i16]; 2]) -> Self {
        let channels = 0..call.shape[call.shape.len() - 1];
        let bias: Vec<i64> =
            channels.map(|i| bias.map_or(0, |it| it.cell(i % it.count()))).collect();
        let [a, b] = factors.map(products::greatest_magnitude);
        let offset = bias.iter().fold(0, |most, cell| cell.unsigned_abs().max(most));
        let bound = u128::from(a) * u128::from(b) * terms as u128 + u128::from(offset);
        let small_bias =
            (bound <= i32::MAX as u128).then(|| bias.iter().map(|&it| it as i32).collect());
        let part = (is_wide(call.dtype()) && bound <= limits(call.dtype()).1 as u128)
            .then(|| (i32::MAX as usize / (usize::from(a) * usize::from(b)).max(1)) & !1)
            .filter(|&part| part > 0);
        let (narrow, wide) = match small_bias.is_none() && is_wide(call.dtype()) {
            true => (Vec::new(), Vec::with_capacity(call.count())),
            false => (Vec::with_capacity(call.count() + LANES), Vec::new()),
        };
        Self { call, bias, small_bias, part, narrow, wide }
    }

    /// Each filter in `weights` is `terms` long.
    fn prepare<'w>(&self, weights: &'w [i16], terms: usize) -> Prepared<'w> {
        match (&self.small_bias, self.part) {
            (Some(_), _) => Prepared::Unchecked(Filters::new(weights, terms)),
            (None, Some(part)) => Prepared::InParts(Filters::new(weights, terms), part),
            (None, None) => Prepared::Checked(weights.chunks(terms)),
        }
    }

    /// Adds one pixel: the product of `stretches` with each filter.
    fn push_products(
        &mut self,
        filters: &Prepared<'_>,
        stretches: &Stretches<'_>,
    ) -> Result<(), Failure> {
        match filters {
            Prepared::Unchecked(filters) => {
                let start = self.narrow.len();
                filters.apply(stretches, &mut self.narrow);
                self.add_small_bias(start);
                Ok(())
            }
            &Prepared::InParts(ref filters, part) => {
                let start = self.wide.len();
                self.wide.extend(&self.bias);
                for &(at, cells) in stretches {
                    for stretch in (at..).step_by(part).zip(cells.chunks(part)) {
                        filters.apply(&[stretch], &mut self.narrow);
                        let sums = self.wide[start..].iter_mut().zip(self.narrow.drain(..));
                        sums.for_each(|(sum, term)| *sum += i64::from(term));
                    }
                }
                Ok(())
            }
            Prepared::Checked(filters) => {
                filters.clone().enumerate().try_for_each(|(channel, filter)| {
                    let pairs =
                        stretches.iter().flat_map(|&(at, cells)| cells.iter().zip(&filter[at..]));
                    self.push_checked(channel, pairs.map(|(&a, &b)| (a, b)))
                })
            }
        }
    }

    fn add_small_bias(&mut self, start: usize) {
        let biased = self.narrow[start..].iter_mut().zip(self.small_bias.as_deref().unwrap_or(&[]));
        biased.for_each(|(sum, &bias)| *sum = sum.wrapping_add(bias));
    }

    fn push_checked(
        &mut self,
        channel: usize,
        pairs: impl Iterator<Item = (i16, i16)>,
    ) -> Result<(), Failure> {
        let products = pairs.map(|(a, b)| i64::from(a) * i64::from(b));
        let (dtype, bias) = (self.call.dtype(), self.bias[channel]);
        let sum = match self.call.options.tolerate_bias_overflow {
            true => checked_sum(dtype, products).map(|sum| match (is_wide(dtype), limits(dtype)) {
                (true, (least, greatest)) => (sum + bias).clamp(least, greatest),
                (false, _) => wrap(sum + bias, dtype.bits()),
            }),
            false => checked_sum(dtype, products.chain([bias])),
        };
        let sum = sum.map_err(|reason| Failure::at(self.narrow.len() + self.wide.len(), reason))?;
        match is_wide(dtype) {
            true => self.wide.push(sum),
            false => self.narrow.push(sum as i32),
        }
        Ok(())
    }

    fn finish(self) -> Computed {
        let Self { call, narrow, mut wide, .. } = self;
        if !is_wide(call.dtype()) {
            return call.narrow(narrow);
        }
        wide.extend(narrow.into_iter().map(i64::from));
        Ok(Tensor::new(call.dtype(), call.shape, Data::Wide(wide)))
    }
}

fn checked_sum(dtype: DType, mut terms: impl Iterator<Item = i64>) -> Result<i64, String> {
    let (least, greatest) = limits(dtype);
    terms.try_fold(0, |sum, term| match sum + term {
        next if (least..=greatest).contains(&next) => Ok(next),
        _ => Err(format!("{sum} + {term} overflows the {dtype} accumulator")),
    })
}
