//! The convolutions and MATMUL.
//!
//! TOSA requires every partial sum to fit the accumulator. When the operands' magnitudes prove
//! that, which they do in any real int8 model, terms are summed unchecked so that the compiler can
//! vectorise them. Otherwise they are summed one at a time, in the pseudocode's order.

use super::window::{Run, for_each_pixel};
use super::{Call, Computed, Failure, limits, walk, wrap, zero_point};
use crate::interp::tensor::is_wide;
use crate::interp::{Data, Tensor};
use crate::ir::DType;

/// CONV2D, CONV3D and TRANSPOSE_CONV2D, whose weights are `[output channel, .., input channel]`.
pub(super) fn dense(call: &Call<'_>) -> Computed {
    let input = centre(call[0].narrow(), &call[3])?;
    let weights = centre(call[1].narrow(), &call[4])?;
    let shape = call[1].shape();
    let (kernel, depth) = (&shape[1..shape.len() - 1], shape[shape.len() - 1]);
    let terms = weights.len() / shape[0];
    let mut sums = Sums::new(call, Some(&call[2]), terms, [&input, &weights]);
    let mut patch = vec![0; terms];
    for_each_pixel(call, kernel, |runs| {
        let stretch = |run: &Run| &input[run.input * depth..][..run.length * depth];
        if runs.len() > 1 && runs.len() * 32 > terms {
            // One long product with zeros for the padding beats many short ones.
            patch.fill(0);
            for run in runs {
                patch[run.kernel * depth..][..run.length * depth].copy_from_slice(stretch(run));
            }
            return sums.push_products(&weights, terms, &[(0, &patch)]);
        }
        let stretches: Stretches<'_> =
            runs.iter().map(|it| (it.kernel * depth, stretch(it))).collect();
        sums.push_products(&weights, terms, &stretches)
    })?;
    sums.finish()
}

pub(super) fn depthwise(call: &Call<'_>) -> Computed {
    let (shape, channels) = (call[1].shape(), call.shape[3]);
    let input = centre(call[0].narrow(), &call[3])?;
    let weights = centre(call[1].narrow(), &call[4])?;
    let mut sums = Sums::new(call, Some(&call[2]), shape[0] * shape[1], [&input, &weights]);
    let (depth, multiplier) = (shape[2], shape[3]);
    let mut totals = vec![0i32; channels];
    for_each_pixel(call, &shape[..2], |runs| {
        let taps = runs.iter().flat_map(|run| {
            let pixels = input[run.input * depth..].chunks(depth);
            pixels.zip(weights[run.kernel * channels..].chunks(channels)).take(run.length)
        });
        if sums.cannot_overflow {
            totals.fill(0);
            for (pixel, weights) in taps {
                if multiplier > 1 {
                    let groups = totals.chunks_mut(multiplier).zip(weights.chunks(multiplier));
                    for ((totals, weights), &a) in groups.zip(pixel) {
                        for (total, &b) in totals.iter_mut().zip(weights) {
                            *total = total.wrapping_add(i32::from(a) * i32::from(b));
                        }
                    }
                    continue;
                }
                for (total, (&a, &b)) in totals.iter_mut().zip(pixel.iter().zip(weights)) {
                    *total = total.wrapping_add(i32::from(a) * i32::from(b));
                }
            }
            sums.push_unchecked(&totals);
            return Ok(());
        }
        (0..channels).try_for_each(|channel| {
            let pairs = taps.clone().map(|(a, b)| (a[channel / multiplier], b[channel]));
            sums.push_checked(channel, pairs)
        })
    })?;
    sums.finish()
}

pub(super) fn matmul(call: &Call<'_>) -> Computed {
    let (terms, height, width) = (call[0].shape()[2], call.shape[1], call.shape[2]);
    let mut by_column = walk::axes(call[1].shape());
    by_column.swap(1, 2);
    let a = centre(call[0].narrow(), &call[2])?;
    let b = centre(&walk::read(call[1].narrow(), 0, &by_column), &call[3])?;
    let mut sums = Sums::new(call, None, terms, [&a, &b]);
    for (rows, columns) in a.chunks(height * terms).zip(b.chunks(width * terms)) {
        rows.chunks(terms).try_for_each(|row| sums.push_products(columns, terms, &[(0, row)]))?;
    }
    sums.finish()
}

/// Cells less their zero point. That fits 16 bits, since only int8 has a zero point.
fn centre(cells: &[i32], zp: &Tensor) -> Result<Vec<i16>, Failure> {
    let zp = zero_point(zp)?;
    Ok(cells.iter().map(|&cell| (cell - zp) as i16).collect())
}

/// Stretches of input, each with the offset in a filter of the weights that it meets.
type Stretches<'i> = smallvec::SmallVec<[(usize, &'i [i16]); 8]>;

/// The result so far.
struct Sums<'c> {
    call: &'c Call<'c>,
    /// One for each channel.
    bias: Vec<i64>,
    /// No order of summing, with the bias or without, can leave int32.
    cannot_overflow: bool,
    data: Data,
    totals: Vec<i32>,
}

impl<'c> Sums<'c> {
    fn new(call: &'c Call<'c>, bias: Option<&Tensor>, terms: usize, factors: [&[i16]; 2]) -> Self {
        let channels = 0..call.shape[call.shape.len() - 1];
        let bias: Vec<i64> =
            channels.map(|i| bias.map_or(0, |it| it.cell(i % it.count()))).collect();
        let [a, b] =
            factors.map(|it| it.iter().fold(0, |most, cell| cell.unsigned_abs().max(most)));
        let offset = bias.iter().fold(0, |most, cell| cell.unsigned_abs().max(most));
        let bound = u128::from(a) * u128::from(b) * terms as u128 + u128::from(offset);
        let data = match is_wide(call.dtype()) {
            true => Data::Wide(Vec::with_capacity(call.count())),
            false => Data::Narrow(Vec::with_capacity(call.count())),
        };
        Self { call, bias, cannot_overflow: bound <= i32::MAX as u128, data, totals: Vec::new() }
    }

    /// Adds one pixel: the product of `stretches` with each filter, which is `terms` long.
    fn push_products(
        &mut self,
        filters: &[i16],
        terms: usize,
        stretches: &[(usize, &[i16])],
    ) -> Result<(), Failure> {
        if !self.cannot_overflow {
            return filters.chunks(terms).enumerate().try_for_each(|(channel, filter)| {
                let pairs =
                    stretches.iter().flat_map(|&(at, cells)| cells.iter().zip(&filter[at..]));
                self.push_checked(channel, pairs.map(|(&a, &b)| (a, b)))
            });
        }
        let mut totals = std::mem::take(&mut self.totals);
        totals.clear();
        totals.resize(self.bias.len(), 0);
        for &(at, cells) in stretches {
            let (fours, rest) = totals.as_chunks_mut::<4>();
            let mut filters =
                filters.chunks_exact(terms).map(|filter| &filter[at..][..cells.len()]);
            let mut next = || filters.next().unwrap_or_default();
            fours
                .iter_mut()
                .for_each(|totals| dots(totals, cells, std::array::from_fn(|_| next())));
            rest.iter_mut().for_each(|total| dots(std::array::from_mut(total), cells, [next()]));
        }
        self.push_unchecked(&totals);
        self.totals = totals;
        Ok(())
    }

    fn push_unchecked(&mut self, totals: &[i32]) {
        let biased = totals.iter().zip(&self.bias).map(|(&total, &bias)| total + bias as i32);
        match &mut self.data {
            Data::Narrow(cells) => cells.extend(biased),
            Data::Wide(cells) => cells.extend(biased.map(i64::from)),
        }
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
        match &mut self.data {
            Data::Narrow(cells) => {
                cells.push(sum.map_err(|it| Failure::at(cells.len(), it))? as i32)
            }
            Data::Wide(cells) => cells.push(sum.map_err(|it| Failure::at(cells.len(), it))?),
        }
        Ok(())
    }

    fn finish(self) -> Computed {
        Ok(Tensor::new(self.call.dtype(), self.call.shape, self.data))
    }
}

fn checked_sum(dtype: DType, mut terms: impl Iterator<Item = i64>) -> Result<i64, String> {
    let (least, greatest) = limits(dtype);
    terms.try_fold(0, |sum, term| match sum + term {
        next if (least..=greatest).contains(&next) => Ok(next),
        _ => Err(format!("{sum} + {term} overflows the {dtype} accumulator")),
    })
}

/// Adds the product of `cells` with each filter. Several at a time share the loads and the loop.
#[inline(always)]
fn dots<const N: usize>(totals: &mut [i32; N], cells: &[i16], filters: [&[i16]; N]) {
    let (filters, mut sums) = (filters.map(|filter| &filter[..cells.len()]), [0i32; N]);
    for (at, &cell) in cells.iter().enumerate() {
        for (sum, filter) in sums.iter_mut().zip(filters) {
            *sum = sum.wrapping_add(i32::from(cell) * i32::from(filter[at]));
        }
    }
    totals.iter_mut().zip(sums).for_each(|(total, sum)| *total += sum);
}
