//! AVG_POOL2D and MAX_POOL2D.

use super::integer::overflow;
use super::rescale::Scale;
use super::window::{Run, for_each_pixel};
use super::{Call, Computed, Failure, floating, limits, zero_point};
use crate::interp::float::store;
use crate::ir::NanMode;

pub(super) fn average(call: &Call<'_>) -> Computed {
    let (input_zp, output_zp) = (zero_point(&call[1])?, zero_point(&call[2])?);
    let (least, greatest) = limits(call.dtype());
    pool(call, 0, |runs, sums| {
        for pixel in pixels(call, runs) {
            for (channel, (sum, &cell)) in sums.iter_mut().zip(pixel).enumerate() {
                let term = cell - input_zp;
                *sum = sum.checked_add(term).ok_or_else(|| (channel, overflow(*sum, '+', term)))?;
            }
        }
        // Padding is narrower than the kernel and does not count, so this is at least one.
        let scale = Scale::reciprocal(runs.iter().map(|run| run.length).sum());
        for (channel, sum) in sums.iter_mut().enumerate() {
            let mean = scale.apply_32((*sum).into()).map_err(|reason| (channel, reason))?;
            *sum = (mean + output_zp).clamp(least as i32, greatest as i32);
        }
        Ok(())
    })
}

pub(super) fn maximum(call: &Call<'_>) -> Computed {
    fold(call, limits(call.dtype()).0 as i32, i32::max)
}

pub(super) fn float_maximum(call: &Call<'_>) -> Computed {
    let ignores_nan = call.op.attr.nan_mode() == Some(NanMode::Ignore);
    let initial = if ignores_nan { f64::NAN } else { f64::NEG_INFINITY };
    fold(call, store(initial), floating::greater(call))
}

fn fold(call: &Call<'_>, initial: i32, greater: impl Fn(i32, i32) -> i32) -> Computed {
    pool(call, initial, |runs, maxima| {
        for pixel in pixels(call, runs) {
            maxima.iter_mut().zip(pixel).for_each(|(best, &cell)| *best = greater(*best, cell));
        }
        Ok(())
    })
}

/// `combine` turns one pixel's channels from `initial` into the result, or blames a channel.
fn pool(
    call: &Call<'_>,
    initial: i32,
    combine: impl Fn(&[Run], &mut [i32]) -> Result<(), (usize, String)>,
) -> Computed {
    let kernel = [0, 1].map(|axis| call.op.attr.kernel()[axis] as usize);
    let mut cells = Vec::with_capacity(call.count());
    for_each_pixel(call, &kernel, |runs| {
        let start = cells.len();
        cells.resize(start + call.shape[3], initial);
        combine(runs, &mut cells[start..]).map_err(|(at, reason)| Failure::at(start + at, reason))
    })?;
    call.narrow(cells)
}

fn pixels<'c>(call: &'c Call<'_>, runs: &'c [Run]) -> impl Iterator<Item = &'c [i32]> {
    let (input, channels) = (call[0].narrow(), call.shape[3]);
    runs.iter().flat_map(move |run| input[run.input * channels..].chunks(channels).take(run.length))
}
