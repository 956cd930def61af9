//! The operations that slide a window over the IFM: convolutions and pools.
//!
//! The IFM comes less its zero point, so padding is zero. A *tap* is one position in the window.

use super::fault::FaultKind;
use super::output::{Channel, Clamp};
use crate::isa::{Kernel, Pool, Upscale, Window};

/// No weight has a greater magnitude.
const MAX_WEIGHT: usize = 255;

/// One operation, with its operands at hand.
pub(super) struct Slide<'k> {
    pub kernel: &'k Kernel,
    pub window: &'k Window,
    pub accumulator_bits: u32,
    pub channels: &'k [Channel],
    pub ifm: &'k [i32],
}

/// A tap that is not in the padding, and the position in the IFM of the pixel under it.
#[derive(Clone, Copy)]
struct Tap {
    index: usize,
    pixel: usize,
}

impl Slide<'_> {
    /// Each of `filters` is `length` long, and ordered by tap and input channel.
    pub fn convolve(
        &self,
        filters: &[i16],
        length: usize,
        ofm: &mut [i32],
    ) -> Result<(), FaultKind> {
        // Products of 16-bit factors vectorise several times better.
        if self.ifm.iter().fold(true, |fits, &value| fits & (value == i32::from(value as i16))) {
            let narrow: Vec<i16> = self.ifm.iter().map(|&value| value as i16).collect();
            return self.convolve_as(&narrow, filters, length, ofm);
        }
        self.convolve_as(self.ifm, filters, length, ofm)
    }

    fn convolve_as<T: Copy + Default + Into<i32>>(
        &self,
        ifm: &[T],
        filters: &[i16],
        length: usize,
        ofm: &mut [i32],
    ) -> Result<(), FaultKind> {
        let (depth, safe) = (self.kernel.ifm.shape[2], self.safe_terms());
        let all_taps = self.window.size[0] * self.window.size[1];
        let mut patch = vec![T::default(); length];
        self.accumulate(ofm, |taps, sums| {
            if taps.len() < all_taps {
                patch.fill(T::default());
            }
            for tap in taps {
                patch[tap.index * depth..][..depth].copy_from_slice(&ifm[tap.pixel..][..depth]);
            }
            sums.fill(0);
            for (part, values) in patch.chunks(safe).enumerate() {
                let filter = |channel: usize| &filters[channel * length + part * safe..];
                let (fours, rest) = sums.as_chunks_mut::<4>();
                for (group, sums) in fours.iter_mut().enumerate() {
                    add_products(sums, values, [0, 1, 2, 3].map(|n| filter(4 * group + n)));
                }
                for (n, sum) in rest.iter_mut().enumerate() {
                    add_products(std::array::from_mut(sum), values, [filter(4 * fours.len() + n)]);
                }
            }
        })
    }

    /// `filters` is ordered by tap and channel.
    pub fn depthwise(&self, filters: &[i16], ofm: &mut [i32]) -> Result<(), FaultKind> {
        let (depth, safe) = (self.kernel.ofm.shape[2], self.safe_terms());
        let mut partial = vec![0i32; depth];
        self.accumulate(ofm, |taps, sums| {
            sums.fill(0);
            for taps in taps.chunks(safe) {
                partial.fill(0);
                for tap in taps {
                    let pairs = self.ifm[tap.pixel..].iter().zip(&filters[tap.index * depth..]);
                    for (sum, (&value, &weight)) in partial.iter_mut().zip(pairs) {
                        *sum = sum.wrapping_add(value.wrapping_mul(weight.into()));
                    }
                }
                sums.iter_mut().zip(&partial).for_each(|(sum, &part)| *sum += i64::from(part));
            }
        })
    }

    pub fn pool(&self, mode: Pool, ofm: &mut [i32]) -> Result<(), FaultKind> {
        let depth = self.kernel.ifm.shape[2];
        let pixel =
            |tap: &Tap| self.ifm[tap.pixel..][..depth].iter().map(|&value| i64::from(value));
        let clamp = Clamp::of(self.kernel);
        let is_pointwise = self.window.size == [1, 1]
            && self.window.upscale == Upscale::None
            && self.kernel.ifm.shape == self.kernel.ofm.shape;
        if mode == Pool::Average && is_pointwise && !self.window.is_padded() {
            // This is how Vela copies, casts and rescales, so it is worth a loop of its own.
            let operands = self.ifm.iter().zip(self.channels.iter().cycle());
            for (out, (&value, channel)) in ofm.iter_mut().zip(operands) {
                *out = clamp.apply(channel.scale.apply(i64::from(value) + channel.bias));
            }
            return Ok(());
        }
        let add_up = |taps: &[Tap], sums: &mut [i64]| {
            sums.fill(0);
            for tap in taps {
                sums.iter_mut().zip(pixel(tap)).for_each(|(sum, value)| *sum += value);
            }
        };
        match mode {
            Pool::Max => self.slide(ofm, |taps, greatest, ofm| {
                greatest.fill(i32::MIN.into());
                for tap in taps {
                    greatest.iter_mut().zip(pixel(tap)).for_each(|(a, b)| *a = b.max(*a));
                }
                ofm.iter_mut().zip(greatest).for_each(|(out, value)| *out = clamp.apply(*value));
                Ok(())
            }),
            // With padding the NPU divides by the taps that count, and rounds away from zero.
            Pool::Average if self.window.is_padded() => self.slide(ofm, |taps, sums, ofm| {
                if taps.is_empty() || self.window.size.iter().any(|&size| size > 8) {
                    return Err(FaultKind::Unknown("a padded average of nothing, or past 8 by 8"));
                }
                add_up(taps, sums);
                let count = taps.len() as i64;
                for (out, sum) in ofm.iter_mut().zip(sums) {
                    *out = clamp.apply((2 * *sum + sum.signum() * count) / (2 * count));
                }
                Ok(())
            }),
            Pool::Average => self.accumulate(ofm, add_up),
            Pool::ReduceSum if self.kernel.ofm.shape[2] > 1 => {
                Err(FaultKind::Unknown("a sum over the depth with several output channels"))
            }
            Pool::ReduceSum => self.accumulate(ofm, |taps, sums| {
                sums[0] = taps.iter().map(|tap| pixel(tap).sum::<i64>()).sum();
            }),
        }
    }

    /// How many products can be summed in an `i32`, whatever their values.
    fn safe_terms(&self) -> usize {
        let (least, greatest) = self.kernel.ifm.element.limits();
        let zero_point = self.kernel.ifm.zero_point;
        let magnitude = least.abs_diff(zero_point).max(greatest.abs_diff(zero_point)) as usize;
        (i32::MAX as usize / MAX_WEIGHT / magnitude).max(1)
    }

    /// Has `sum` work out the accumulators of each pixel, and passes them to the output stage.
    #[inline]
    fn accumulate(
        &self,
        ofm: &mut [i32],
        mut sum: impl FnMut(&[Tap], &mut [i64]),
    ) -> Result<(), FaultKind> {
        let (clamp, half_range) = (Clamp::of(self.kernel), 1i64 << (self.accumulator_bits - 1));
        self.slide(ofm, |taps, sums, ofm| {
            sum(taps, sums);
            let mut offset_bits = 0;
            for ((out, &sum), channel) in ofm.iter_mut().zip(&*sums).zip(self.channels) {
                offset_bits |= sum + half_range;
                *out = clamp.apply(channel.scale.apply(sum + channel.bias));
            }
            if offset_bits >> self.accumulator_bits != 0 {
                return Err(FaultKind::Unknown("a sum that overflows the accumulator"));
            }
            Ok(())
        })
    }

    /// Calls `compute` for each pixel of `ofm`: with its taps, room for a sum for each channel,
    /// and the pixel.
    #[inline]
    fn slide(
        &self,
        ofm: &mut [i32],
        mut compute: impl FnMut(&[Tap], &mut [i64], &mut [i32]) -> Result<(), FaultKind>,
    ) -> Result<(), FaultKind> {
        let [_, width, depth] = self.kernel.ofm.shape;
        let [_, ifm_width, ifm_depth] = self.kernel.ifm.shape;
        let (mut taps, mut sums) = (Vec::new(), vec![0; depth]);
        let (mut rows, mut columns) = (Vec::new(), Vec::new());
        for (y, ofm) in ofm.chunks_mut(width * depth).enumerate() {
            self.taps_along(0, y, &mut rows);
            for (x, ofm) in ofm.chunks_mut(depth).enumerate() {
                self.taps_along(1, x, &mut columns);
                taps.clear();
                for row in &rows {
                    taps.extend(columns.iter().map(|column| Tap {
                        index: row.index * self.window.size[1] + column.index,
                        pixel: (row.pixel * ifm_width + column.pixel) * ifm_depth,
                    }));
                }
                compute(&taps, &mut sums, ofm)?;
            }
        }
        Ok(())
    }

    /// Replaces `taps` by those along one axis that meet the IFM, for one position in the OFM.
    #[inline]
    fn taps_along(&self, axis: usize, position: usize, taps: &mut Vec<Tap>) {
        let Window { size, stride, dilation, pad_before, extent, upscale, .. } = self.window;
        taps.clear();
        for index in 0..size[axis] {
            let at =
                (position * stride[axis] + index * dilation[axis]).wrapping_sub(pad_before[axis]);
            match upscale {
                _ if at >= extent[axis] => {}
                Upscale::None => taps.push(Tap { index, pixel: at }),
                Upscale::Zeros if at % 2 == 1 => {}
                Upscale::Nearest | Upscale::Zeros => taps.push(Tap { index, pixel: at / 2 }),
            }
        }
    }
}

/// Adds the dot product of `values` with each filter to its sum. The filters share the loads.
#[inline(always)]
fn add_products<T: Copy + Into<i32>, const N: usize>(
    sums: &mut [i64; N],
    values: &[T],
    filters: [&[i16]; N],
) {
    let filters = filters.map(|filter| &filter[..values.len()]);
    let mut products = [0i32; N];
    for term in 0..values.len() {
        for n in 0..N {
            let product = values[term].into().wrapping_mul(filters[n][term].into());
            products[n] = products[n].wrapping_add(product);
        }
    }
    for n in 0..N {
        sums[n] += i64::from(products[n]);
    }
}
