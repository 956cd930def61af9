//! Bilinear RESIZE with any scale, offset and border.
//!
//! TOSA defines the result as an integer sum of four pixels, with no division, so any way of
//! forming that sum is exact. There are three, and the first that applies is the cheapest.
//!
//! 1. The weights repeat with the scale. Each phase of that period is a 2x2 depthwise convolution
//!    of the image, its edges repeated. The NPU takes weights up to 255, enough for a scale of 8.
//! 2. One axis at a time in the same way, with int16 in between. That reaches a scale of 255, and
//!    the aligned corners of an image up to 256 wide, whose weights never repeat.
//! 3. An axis with larger weights still is blended with MUL and ADD.

use num_integer::gcd;

use crate::ir::DType::{I8, I16, I32};
use crate::ir::{Attr, Dims, OpKind, ResizeMode, ValueId};
use crate::ranges::Range;
use crate::rewrite::emitter::{Apply, Call, Emitter, Lowered, Rule, When};
use crate::rewrite::spatial::{
    Convolution, Period, Scale, Slide, Wide, pick, resample, scaled, split, with_rescale,
};
use crate::target::resize::Sampling;

pub(super) const RULE: Rule = Rule {
    name: "bilinear-resize",
    summary: "a depthwise convolution for each phase of the scale, or MUL and ADD",
    when: When::Emulating,
    kinds: &[OpKind::Resize, OpKind::Rescale],
    apply: Apply::Any(apply),
    examples: &[
        "%s: i32[1,6,8,2] = resize %x: i8[1,3,4,2], shape(4, 2, 4, 2), shape(-1, -1), shape(1, 1) {mode = bilinear}
         %y: i8[1,6,8,2] = rescale %s, i32(1073741824), i8(34), i32(0), i8(0)",
        "%s: i32[1,32,32,1] = resize %x: i8[1,2,2,1], shape(32, 2, 32, 2), shape(-15, -15), shape(15, 15) {mode = bilinear}
         %y: i8[1,32,32,1] = rescale %s, i32(1073741824), i8(40), i32(0), i8(0)",
        "%s: i32[1,18,18,1] = resize %x: i8[1,3,3,1], shape(34, 4, 34, 4), shape(0, 0), shape(0, 0) {mode = bilinear}
         %y: i8[1,18,18,1] = rescale %s, i32(1902269252), i8(41), i32(0), i8(0)",
        "%y: i32[1,4,4,2] = resize %x: i8[1,2,3,2], shape(600, 200, 300, 200), shape(0, 0), shape(0, 0) {mode = bilinear}",
        "%s: i48[1,4,4,2] = resize %x: i16[1,2,3,2], shape(1800, 600, 900, 600), shape(0, 0), shape(0, 0) {mode = bilinear}
         %y: i16[1,4,4,2] = rescale %s, i16(21210), i8(35), i48(0), i16(0) {scale32 = false}",
    ],
};

/// With this zero point an int8 weight stands for 0 to 255.
const WEIGHT_ZERO_POINT: i64 = -128;
const MAX_WEIGHT: i64 = 255;
/// Each costs a few hundred bytes of commands, weights and scales.
const MAX_CONVOLUTIONS: usize = 512;

fn apply(op: &Call, e: &Emitter<'_>) -> Lowered {
    let applies =
        |op: &Call| op.attr == (Attr::Resize { mode: ResizeMode::Bilinear }) && !e.is_native(op);
    with_rescale(op, e, applies, resize)
}

fn resize(op: &Call, scale: Option<&Scale>, e: &Emitter<'_>) -> Lowered {
    let (input, axes) = (op.inputs[0], e.view(op, Sampling::both));
    let phases = axes.map(Phases::of);
    if suit_convolutions(&phases) {
        return convolve(e, input, &phases, scale);
    }
    // Exporters do not give the scale in lowest terms. What the weights lose, the RESCALE gains.
    let [rows, columns] = axes.map(in_lowest_terms);
    let factor = axes[0].numerator / rows.numerator * (axes[1].numerator / columns.numerator);
    let fused = scale.and_then(|scale| scale.times(factor));
    let phases = [rows, columns].map(Phases::of);
    if fused.is_some() && suit_convolutions(&phases) {
        return convolve(e, input, &phases, fused.as_ref());
    }

    let [down, across] = phases;
    let down = [down, Phases::identity(columns.input as i32)];
    let across = [Phases::identity(rows.output as i32), across];
    let bounds = e.range(input) * Range::exactly(rows.numerator);
    let image = match bounds.fits(I16) && suit_convolutions(&down) {
        true => e.assume(convolve(e, input, &down, Some(&Scale::by_one(I16)))?, bounds),
        false => e.compact(blend(e, input, 1, rows)),
    };
    let fits = (bounds * Range::exactly(columns.numerator * factor)).fits(I32);
    if bounds.fits(I16) && suit_convolutions(&across) {
        if fused.is_some() {
            return convolve(e, e.to(image, I16), &across, fused.as_ref());
        } else if fits {
            let sums = convolve(e, e.to(image, I16), &across, Some(&Scale::by_one(I32)))?;
            // Even by 1, this MUL is the cheapest way to keep the RESCALE apart from the CONCAT.
            let operands = [sums, e.splat(I32, 4, factor), e.parameter(I8, 0)];
            return Ok(scaled(e, e.plain(OpKind::Mul, &operands, I32), scale));
        }
    }
    // With the rows' factor and the columns' own weights, the sum is TOSA's again.
    let image = e.mul(image, axes[0].numerator / rows.numerator);
    match scale {
        Some(scale) if !fits => {
            let ([upper, lower], mut total) = (split(e, image, 16), Wide::zero(e, 4));
            total.add(blend(e, lower, 2, axes[1]), 0);
            total.add(blend(e, upper, 2, axes[1]), 16);
            Ok(total.rescale(scale))
        }
        _ => Ok(scaled(e, blend(e, image, 2, axes[1]), scale)),
    }
}

fn in_lowest_terms(axis: Sampling) -> Sampling {
    let common = gcd(gcd(axis.numerator, axis.denominator), axis.offset.abs());
    let [numerator, denominator, offset] =
        [axis.numerator, axis.denominator, axis.offset].map(|it| it / common);
    Sampling { numerator, denominator, offset, ..axis }
}

/// The pixel at or before an output, which may be one outside the image, and the next one's weight.
fn locate(axis: Sampling, output: i32) -> (i32, i64) {
    let position = i64::from(output) * axis.denominator + axis.offset;
    (position.div_euclid(axis.numerator) as i32, position.rem_euclid(axis.numerator))
}

/// Interpolates along one axis with MUL and ADD.
fn blend(e: &Emitter<'_>, image: ValueId, axis: usize, sampling: Sampling) -> ValueId {
    let (count, unit) = (sampling.output as i32, sampling.numerator);
    let mut dims = Dims::from_elem(1, 4);
    dims[axis] = count;
    let terms = [0, 1].into_iter().filter_map(|side| {
        let shares = (0..count).map(|output| locate(sampling, output).1);
        let weights: Vec<i64> = shares.map(|it| if side == 0 { unit - it } else { it }).collect();
        weights.iter().any(|&weight| weight != 0).then(|| {
            let pixel = |output| locate(sampling, output).0 + side;
            let pixels = resample(e, image, axis, (count, Period::of(sampling)), pixel);
            e.mul(pixels, e.constant(I16, &dims, weights))
        })
    });
    let sum = terms.reduce(|a, b| e.add(a, b)).unwrap_or(image);
    e.assume(sum, e.range(image) * Range::exactly(unit))
}

/// The first pixel of an output, and the weights from there on.
type Taps = (i32, Vec<i64>);

/// The outputs along one axis, as `periods` repeats of the same few.
struct Phases {
    /// For each phase.
    taps: Vec<Taps>,
    periods: i32,
    /// How many pixels further on each period starts.
    stride: i32,
    /// The last period may be cut short.
    count: i32,
}

impl Phases {
    fn of(axis: Sampling) -> Self {
        let count = axis.output as i32;
        let period = Period::of(axis);
        let Period { outputs, inputs } = period.unwrap_or(Period { outputs: count, inputs: 1 });
        let last = axis.input as i32 - 1;
        let taps = (0..outputs).map(|phase| match locate(axis, phase) {
            // An output that is computed by itself needs no repeated edge.
            (pixel, _) if period.is_none() && !(0..last).contains(&pixel) => {
                (pixel.clamp(0, last), vec![axis.numerator])
            }
            (pixel, 0) => (pixel, vec![axis.numerator]),
            (pixel, share) => (pixel, vec![axis.numerator - share, share]),
        });
        let periods = (count + outputs - 1) / outputs;
        Self { taps: taps.collect(), periods, stride: inputs, count }
    }

    fn identity(count: i32) -> Self {
        Self { taps: vec![(0, vec![1])], periods: count, stride: 1, count }
    }

    /// The pixels that are read, some of which may lie outside the image.
    fn pixels(&self) -> std::ops::Range<i32> {
        let first = extent(&self.taps);
        first.start..first.end + (self.periods - 1) * self.stride
    }

    /// Over an image that holds exactly [`Self::pixels`].
    fn slide(&self, pixel: i32, taps: i32) -> Slide {
        let pixels = self.pixels();
        let dense = Slide::dense(pixels.len() as i32, self.periods, taps, pixel - pixels.start);
        Slide { stride: self.stride, ..dense }
    }
}

/// The pixels that some of `phases` read.
fn extent(phases: &[Taps]) -> std::ops::Range<i32> {
    let ends = phases.iter().map(|(first, weights)| first + weights.len() as i32);
    phases[0].0..ends.max().unwrap_or(0)
}

fn suit_convolutions(phases: &[Phases; 2]) -> bool {
    let greatest = |it: &Phases| it.taps.iter().flat_map(|it| &it.1).copied().max().unwrap_or(0);
    phases.iter().map(greatest).product::<i64>() <= MAX_WEIGHT
        && phases.iter().map(|it| it.taps.len()).product::<usize>() <= MAX_CONVOLUTIONS
}

/// Column phases are joined as channels and row phases along the width, which is the memory order
/// of the result.
fn convolve(
    e: &Emitter<'_>,
    image: ValueId,
    [rows, columns]: &[Phases; 2],
    scale: Option<&Scale>,
) -> Lowered {
    let (batch, channels) = (e.dims(image)[0], e.dims(image)[3]);
    let image = pick(e, pick(e, image, 2, columns.pixels()), 1, rows.pixels());
    // With a copy of the image for each column phase, one convolution computes them all, and
    // writes straight into the result. The copies pay if several row phases use them.
    let is_compact = extent(&columns.taps).len() <= 4;
    let together = if rows.taps.len() > 1 && is_compact { columns.taps.len() } else { 1 };
    let input = e.concat(&vec![image; together], 3);
    let phase = |(top, downs): &Taps, group: &[Taps]| {
        let std::ops::Range { start: left, end: right } = extent(group);
        let across = (left..right).flat_map(|pixel| {
            let weight = move |(first, weights): &Taps| {
                usize::try_from(pixel - first).ok().and_then(|it| weights.get(it).copied())
            };
            group.iter().map(move |taps| weight(taps).unwrap_or(0))
        });
        let weights = downs.iter().flat_map(|down| across.clone().map(move |it| down * it));
        let weights =
            weights.flat_map(|it| std::iter::repeat_n(it + WEIGHT_ZERO_POINT, channels as usize));
        let dims = [1, downs.len() as i32, right - left, together as i32 * channels];
        Convolution {
            input,
            weights: e.constant(I8, &dims, weights),
            depthwise: true,
            zero_points: [0, WEIGHT_ZERO_POINT],
            bias: &[0],
            slides: vec![rows.slide(*top, dims[1]), columns.slide(left, dims[2])],
            scale,
        }
        .emit(e)
    };
    let mut lines = Vec::new();
    for row in &rows.taps {
        let parts = columns.taps.chunks(together).map(|group| phase(row, group));
        lines.push(e.concat(&parts.collect::<Result<Vec<_>, _>>()?, 3));
    }
    let [height, width] = [rows, columns].map(|it| it.periods * it.taps.len() as i32);
    let whole = e.reshape(e.concat(&lines, 2), &[batch, height, width, channels]);
    Ok(e.slice(e.slice(whole, 1, 0, rows.count), 2, 0, columns.count))
}
