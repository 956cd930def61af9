//! RESIZE_NEAREST_NEIGHBOR and RESIZE_BILINEAR.
//!
//! TOSA samples an axis at `(index * step + offset) / unit`, in integers. The kernels work out the
//! place in floats, or for signed bilinear in 1,024ths, and are followed in that.

use num_integer::gcd;

use super::layout::product;
use super::prelude::*;
use super::scaling::Multiplier;
use crate::edit::{ResizeMode, RoundingMode};

/// TOSA's limits.
const LARGEST_SIDE: i32 = 16383;
const LARGEST_UNIT: i32 = 2048;

const AT_A_TIE: &str = "a result may be one step off LiteRT's where it lies midway between two";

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
    let (mut value, mut dims) = (input.value, input.dims);
    for (place, axis) in (1..).zip(axes) {
        let indices =
            graph.constant(I32, &[axis.to], (0..axis.to).map(|index| axis.nearest(index).into()));
        value = graph.pick(
            value,
            [1, product(&dims[..place]), axis.from, product(&dims[place + 1..])],
            indices,
        );
        dims[place] = axis.to;
    }
    Ok(graph.shaped(value, &dims))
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
    let is_signed = input.is_narrow() && !input.is_unsigned();
    let sampling =
        |axis: Axis| axis.spelled(if is_signed { axis.in_1024ths() } else { axis.exact(centers) });
    let [Some(down), Some(across)] = axes.map(sampling) else {
        return Err(unsupported(format!(
            "resizing {:?} to {}x{}",
            input.dims, axes[0].to, axes[1].to
        )));
    };
    let sums = resize(graph, input.value, ResizeMode::Bilinear, [down, across]);
    if input.dtype == F32 {
        return Ok(sums);
    }

    graph.vela_computes_otherwise = true;
    let (unit, to) = (down.0.unit * across.0.unit, Encoding::plain(input.dtype));
    let places = i64::from(unit.ilog2());
    if !is_signed {
        // Its floats are exact if the weights have few bits, and then a half rounds up.
        if unit.count_ones() > 1 || places > 15 {
            graph.caveat(AT_A_TIE);
        }
        let by = Multiplier::of(1.0 / f64::from(unit))?;
        return Ok(graph.scale_with(RoundingMode::Single, (sums, 0), &[by], to));
    }
    if input.dtype == I16 && places > 14 {
        graph.caveat(AT_A_TIE);
        let by = Multiplier::ONE.reduced().doubled(-places);
        return Ok(graph.scale_with(RoundingMode::Single, (sums, 0), &[by], to));
    }
    let sums = graph.saturated(sums, I32);
    Ok(graph.scale(sums, Multiplier::halving(places), to))
}
