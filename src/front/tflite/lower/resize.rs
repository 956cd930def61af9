//! RESIZE_NEAREST_NEIGHBOR and RESIZE_BILINEAR.
//!
//! TOSA samples an axis at `(index * step + offset) / unit`, in integers. The kernels work out the
//! place in floats, or for signed bilinear in 1,024ths, and are followed in that.

use num_integer::gcd;

use super::blend::{self, Tap};
use super::prelude::*;
use super::scaling::Multiplier;
use crate::edit::{ResizeMode, RoundingMode};

/// TOSA's limits.
const LARGEST_SIDE: i32 = 16383;
const LARGEST_UNIT: i32 = 2048;

#[derive(Clone, Copy)]
struct Sampling {
    unit: i32,
    step: i32,
    offset: i32,
}

/// One axis, from `from` places to `to`.
#[derive(Clone, Copy)]
struct Axis {
    from: i32,
    to: i32,
    align_corners: bool,
    half_pixel_centers: bool,
}

impl Axis {
    /// So many places of the input make so many of the output.
    fn ratio(self) -> (i32, i32) {
        if self.align_corners && self.to > 1 {
            (self.from - 1, self.to - 1)
        } else {
            (self.from, self.to)
        }
    }

    fn exact(self, half_pixel_centers: bool) -> Sampling {
        let (from, to) = self.ratio();
        Sampling {
            unit: 2 * to,
            step: 2 * from,
            offset: if half_pixel_centers { from - to } else { 0 },
        }
    }

    fn in_1024ths(self) -> Sampling {
        let (from, to) = self.ratio();
        let step = (1024 * from + to / 2) / to;
        Sampling {
            unit: 1024,
            step,
            offset: if self.half_pixel_centers { step / 2 - 512 } else { 0 },
        }
    }

    /// Where the kernel of floats and uint8 samples.
    fn float_taps(self) -> Vec<Tap> {
        let (from, to) = self.ratio();
        let center = if self.half_pixel_centers { 0.5 } else { 0.0 };
        let place = |index: i32| (index as f32 + center) * (from as f32 / to as f32) - center;
        (0..self.to).map(|index| Tap::at(place(index), self.from)).collect()
    }

    /// Where the kernel of int8 and int16 samples.
    fn integer_taps(self) -> Vec<Tap> {
        let Sampling { unit, step, offset } = self.in_1024ths();
        let place = |index: i32| (index * step + offset) as f32 / unit as f32;
        (0..self.to).map(|index| Tap::at(place(index), self.from)).collect()
    }

    fn nearest(self, index: i32) -> i32 {
        let (from, to) = self.ratio();
        let center = if self.half_pixel_centers { 0.5 } else { 0.0 };
        let place = (index as f32 + center) * (from as f32 / to as f32);
        (if self.align_corners { place.round() } else { place.floor() } as i32).min(self.from - 1)
    }

    /// `sampling` in its lowest terms and with its border, if TOSA allows it.
    fn spelled(self, sampling: Sampling) -> Option<(Sampling, i32)> {
        let Sampling { unit, step, offset } =
            if self.from == 1 { Sampling { unit: self.to, step: 1, offset: 0 } } else { sampling };
        let common = gcd(gcd(unit, step), offset);
        let [unit, step, offset] = [unit, step, offset].map(|term| term / common);
        let border = (self.to - 1) * step + offset - (self.from - 1) * unit;
        let is_legal = unit <= LARGEST_UNIT
            && (1..16 * unit).contains(&step)
            && (-unit..16 * unit).contains(&offset)
            && (-16 * unit..unit).contains(&border);
        is_legal.then_some((Sampling { unit, step, offset }, border))
    }

    /// A sampling that picks the kernel's pixels. The first is the one that the NPU has.
    fn nearest_sampling(self) -> Option<(Sampling, i32)> {
        let plain = self.exact(false);
        let floor = Sampling { offset: -plain.unit / 2, ..plain };
        let candidates = [self.exact(true), plain, floor].into_iter();
        candidates.filter_map(|sampling| self.spelled(sampling)).find(|(sampling, _)| {
            (0..self.to).all(|index| {
                let doubled = 2 * (index * sampling.step + sampling.offset) + sampling.unit;
                doubled.div_euclid(2 * sampling.unit).clamp(0, self.from - 1) == self.nearest(index)
            })
        })
    }
}

fn axes(
    graph: &mut Graph<'_>,
    align_corners: bool,
    half_pixel_centers: bool,
) -> Result<(Operand, [Axis; 2])> {
    let ((input, [_, height, width, _]), size) = (graph.ranked(0)?, graph.sizes(1)?);
    ensure!(size.len() == 2 && size.iter().all(|&side| side > 0), "the size is {size:?}");
    if [height, width, size[0], size[1]].iter().any(|&side| side > LARGEST_SIDE) {
        return Err(unsupported(format!("a side of more than {LARGEST_SIDE}")));
    }
    graph.spend((size[0] + size[1]) as usize)?;
    let axis = |(from, to)| Axis { from, to, align_corners, half_pixel_centers };
    Ok((input, [(height, size[0]), (width, size[1])].map(axis)))
}

/// The result, if no two pixels have to be told apart or blended.
fn trivial(graph: &mut Graph<'_>, input: &Operand, axes: [Axis; 2]) -> Option<ValueId> {
    let dims = [input.dims[0], axes[0].to, axes[1].to, input.dims[3]];
    let keeps =
        |axis: &Axis| axis.from == axis.to && !(axis.align_corners && axis.half_pixel_centers);
    axes.iter().all(|axis| axis.from == 1 || keeps(axis)).then(|| graph.spread(input.value, &dims))
}

fn resize(
    graph: &mut Graph<'_>,
    image: ValueId,
    mode: ResizeMode,
    axes: [(Sampling, i32); 2],
) -> ValueId {
    let [(down, bottom), (across, right)] = axes;
    let scale = [down.unit, down.step, across.unit, across.step];
    graph.resize(image, mode, scale, [down.offset, across.offset], [bottom, right])
}

pub(in crate::front::tflite) fn nearest(graph: &mut Graph<'_>) -> Result<ValueId> {
    let options = graph.operator().builtin_options_as_resize_nearest_neighbor_options();
    let (aligns, centers) =
        options.map_or((false, false), |of| (of.align_corners(), of.half_pixel_centers()));
    let (input, axes) = axes(graph, aligns, centers)?;
    if let Some(result) = trivial(graph, &input, axes) {
        return Ok(result);
    }
    if let [Some(down), Some(across)] = axes.map(Axis::nearest_sampling) {
        return Ok(resize(graph, input.value, ResizeMode::Nearest, [down, across]));
    }
    let pick = |value, (place, axis): (usize, Axis)| {
        graph.take(value, place, (0..axis.to).map(|index| axis.nearest(index)))
    };
    Ok((1..).zip(axes).fold(input.value, pick))
}

pub(in crate::front::tflite) fn bilinear(graph: &mut Graph<'_>) -> Result<ValueId> {
    let options = graph.operator().builtin_options_as_resize_bilinear_options();
    let (aligns, centers) =
        options.map_or((false, false), |of| (of.align_corners(), of.half_pixel_centers()));
    ensure!(!(aligns && centers), "both the corners and the centres are to be aligned");
    let (input, axes) = axes(graph, aligns, centers)?;
    if let Some(result) = trivial(graph, &input, axes) {
        return Ok(result);
    }
    // An axis of one place is the same all along, but for the roundings of floats.
    let is_signed = input.is_narrow() && !input.is_unsigned();
    let dims = [input.dims[0], axes[0].to, axes[1].to, input.dims[3]];
    let short = axes.map(|axis| if axis.from == 1 { Axis { to: 1, ..axis } } else { axis });
    let blended = match by_resize(graph, &input, short) {
        Some(blended) if !input.is_unsigned() || floats_agree(axes) => blended,
        _ if is_signed => blend::integers(graph, &input, short.map(Axis::integer_taps)),
        _ => blend::floats(graph, &input, axes.map(Axis::float_taps)),
    };
    Ok(graph.spread(blended, &dims))
}

/// Whether the floats of the uint8 kernel round every pixel as the exact fractions do.
fn floats_agree(axes: [Axis; 2]) -> bool {
    let units = axes.map(|axis| {
        let Sampling { unit, step, offset } = axis.exact(axis.half_pixel_centers);
        i64::from(unit / gcd(gcd(unit, step), offset))
    });
    let unit = units[0] * units[1];
    // The floats are exact if the weights have few bits. With an odd unit there is no tie, and
    // they are safe if their error is less than the way to one.
    let error = 255 * i64::from(axes[0].from + axes[1].from + 8);
    unit.count_ones() == 1 && unit <= 1 << 15 || unit % 2 == 1 && 2 * unit * error < 1 << 22
}

/// TOSA's own RESIZE, where it can spell the sampling and hold the sums.
fn by_resize(graph: &mut Graph<'_>, input: &Operand, axes: [Axis; 2]) -> Option<ValueId> {
    let is_signed = input.is_narrow() && !input.is_unsigned();
    let [down, across] = axes.map(|axis| {
        axis.spelled(if is_signed {
            axis.in_1024ths()
        } else {
            axis.exact(axis.half_pixel_centers)
        })
    });
    let (unit, to) = (down?.0.unit * across?.0.unit, Encoding::plain(input.dtype));
    if input.dtype == I16 && unit > 1 << 14 {
        return None;
    }
    let sums = resize(graph, input.value, ResizeMode::Bilinear, [down?, across?]);
    Some(match input.dtype {
        F32 => sums,
        _ if is_signed => {
            let sums = graph.saturated(sums, I32);
            graph.scale(sums, Multiplier::halving(unit.ilog2().into()), to)
        }
        _ => {
            let by = Multiplier::of(1.0 / f64::from(unit)).ok()?;
            graph.scale_with(RoundingMode::Single, (sums, 0), &[by], to)
        }
    })
}
