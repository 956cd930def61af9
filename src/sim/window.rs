//! The operations that slide a window over the IFM: convolutions and pools.
//!
//! The IFM comes less its zero point, so padding is zero. A *tap* is one position in the window.

use wide::{i16x8, i32x4};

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
        match self.narrow_ifm().filter(|_| self.safe_terms() >= 8) {
            Some(ifm) => self.convolve_as(&ifm, filters, length, ofm, narrow_products),
            None => self.convolve_as(self.ifm, filters, length, ofm, |values, filters| {
                filters.map(|it| {
                    values
                        .iter()
                        .zip(it)
                        .fold(0, |sum: i32, (a, &b)| sum.wrapping_add(a.wrapping_mul(b.into())))
                })
            }),
        }
    }

    /// The IFM in 16 bits, if it fits them. Their products vectorise several times better.
    fn narrow_ifm(&self) -> Option<Vec<i16>> {
        let fits = |all, &value: &i32| all & (value == i32::from(value as i16));
        self.ifm.iter().fold(true, fits).then(|| self.ifm.iter().map(|&it| it as i16).collect())
    }

    fn convolve_as<T: Copy + Default>(
        &self,
        ifm: &[T],
        filters: &[i16],
        length: usize,
        ofm: &mut [i32],
        products: impl Fn(&[T], [&[i16]; 4]) -> [i32; 4],
    ) -> Result<(), FaultKind> {
        let (depth, safe) = (self.kernel.ifm.shape[2], self.safe_terms());
        // Whole vectors, as a filter's length is. Only 32-bit values allow fewer terms.
        let safe = if safe < 8 { safe } else { safe & !7 };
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
                // The last filter stands in for those that are missing from the last four.
                let last = sums.len() - 1;
                let filter = |channel: usize| &filters[channel.min(last) * length + part * safe..];
                for (first, sums) in (0..).step_by(4).zip(sums.chunks_mut(4)) {
                    let four =
                        [filter(first), filter(first + 1), filter(first + 2), filter(first + 3)];
                    for (sum, product) in sums.iter_mut().zip(products(values, four)) {
                        *sum += i64::from(product);
                    }
                }
            }
        })
    }

    /// `filters` is ordered by tap and channel.
    pub fn depthwise(&self, filters: &[i16], ofm: &mut [i32]) -> Result<(), FaultKind> {
        match self.narrow_ifm() {
            Some(ifm) => self.depthwise_as(&ifm, filters, ofm),
            None => self.depthwise_as(self.ifm, filters, ofm),
        }
    }

    fn depthwise_as<T: Copy + Into<i32>>(
        &self,
        ifm: &[T],
        filters: &[i16],
        ofm: &mut [i32],
    ) -> Result<(), FaultKind> {
        let (depth, safe) = (self.kernel.ofm.shape[2], self.safe_terms());
        let mut partial = vec![0i32; depth];
        self.accumulate(ofm, |taps, sums| {
            sums.fill(0);
            for taps in taps.chunks(safe) {
                partial.fill(0);
                for tap in taps {
                    let pairs = ifm[tap.pixel..].iter().zip(&filters[tap.index * depth..]);
                    for (sum, (&value, &weight)) in partial.iter_mut().zip(pairs) {
                        *sum = sum.wrapping_add(value.into().wrapping_mul(weight.into()));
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

/// The dot product of `values`, which are whole vectors, with each filter. They share the loads.
#[inline(always)]
fn narrow_products(values: &[i16], filters: [&[i16]; 4]) -> [i32; 4] {
    let values = values.as_chunks::<8>().0;
    let [a, b, c, d] = filters;
    let vectors = |filter| <[i16]>::as_chunks::<8>(filter).0[..values.len()].iter();
    let mut sums = [i32x4::ZERO; 4];
    for ((((&value, &a), &b), &c), &d) in
        values.iter().zip(vectors(a)).zip(vectors(b)).zip(vectors(c)).zip(vectors(d))
    {
        let dot = |weights| i16x8::new(value).dot(i16x8::new(weights));
        sums = [sums[0] + dot(a), sums[1] + dot(b), sums[2] + dot(c), sums[3] + dot(d)];
    }
    let [a, b, c, d] = i32x4::transpose(sums);
    (a + b + c + d).to_array()
}
