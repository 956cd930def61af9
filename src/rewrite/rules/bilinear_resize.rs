//! Bilinear RESIZE with any scale, offset and border.
//!
//! TOSA defines the result as an integer sum of four pixels, with no division, so any way of
//! forming that sum is exact. There are three, and the first that applies is the cheapest.
//!
//! 1. The weights repeat with the scale. Each phase of that period is a 2x2 depthwise convolution
//!    of the image, its edges repeated. The NPU takes weights up to 255, enough for a scale of 8.
//! 2. The rows are blended with MUL and ADD while the image is still narrow, into int16. Then the
//!    columns go as in 1.
//! 3. The columns are blended with MUL and ADD as well.

use crate::ir::DType::{I8, I16, I32, I48};
use crate::ir::{Attr, Dims, OpKind, ResizeMode, ValueId};
use crate::ranges::Range;
use crate::rewrite::emitter::Emitter;
use crate::rewrite::rule::{Apply, Call, Lowered, Rule, Tier};
use crate::rewrite::spatial::{
    Convolution, Period, Scale, Slide, Wide, pick, resample, scaled, split, with_rescale,
};
use crate::target::{self, resize::Sampling};

pub(super) const RULE: Rule = Rule {
    name: "bilinear-resize",
    summary: "a depthwise convolution for each phase of the scale, or MUL and ADD",
    tier: Tier::Emulate,
    kinds: &[OpKind::Resize, OpKind::Rescale],
    apply: Apply::Any(apply),
    examples: &[
        "%s: i32[1,6,8,2] = resize %x: i8[1,3,4,2], shape(4, 2, 4, 2), shape(-1, -1), shape(1, 1) {mode = bilinear}
         %y: i8[1,6,8,2] = rescale %s, i32(1073741824), i8(34), i32(0), i8(0)",
        "%s: i32[1,32,32,1] = resize %x: i8[1,2,2,1], shape(32, 2, 32, 2), shape(-15, -15), shape(15, 15) {mode = bilinear}
         %y: i8[1,32,32,1] = rescale %s, i32(1073741824), i8(40), i32(0), i8(0)",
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
    let applies = |op: &Call| {
        op.attr == (Attr::Resize { mode: ResizeMode::Bilinear }) && !e.view(op, target::is_native)
    };
    with_rescale(op, e, applies, resize)
}

fn resize(op: &Call, scale: Option<&Scale>, e: &Emitter<'_>) -> Lowered {
    let [rows, columns] = e.view(op, Sampling::both);
    let phases = [rows, columns].map(Phases::of);
    if suit_convolutions(&phases) {
        return convolve(e, op.inputs[0], &phases, scale);
    }
    let image = blend(e, op.inputs[0], 1, rows);
    let [_, across] = phases;
    let phases = [Phases::identity(rows.output as i32), across];
    if let Some(scale) = scale.and_then(Scale::for_int48)
        && e.range(image).fits(I16)
        && suit_convolutions(&phases)
    {
        return convolve(e, e.to(image, I16), &phases, Some(&scale));
    }
    match scale {
        Some(scale) if !(e.range(image) * Range::exactly(columns.numerator)).fits(I32) && op.dtype == I48 => {
            let ([upper, lower], mut total) = (split(e, image, 16), Wide::zero(e, 4));
            total.add(blend(e, lower, 2, columns), 0);
            total.add(blend(e, upper, 2, columns), 16);
            Ok(total.rescale(scale))
        }
        _ => Ok(scaled(e, blend(e, e.compact(image), 2, columns), scale)),
    }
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
        let Period { outputs, inputs } = Period::of(axis).unwrap_or(Period { outputs: count, inputs: 1 });
        let taps = (0..outputs).map(|phase| {
            let (pixel, share) = locate(axis, phase);
            (pixel, vec![axis.numerator - share, share])
        });
        Self { taps: taps.collect(), periods: (count + outputs - 1) / outputs, stride: inputs, count }
    }

    fn identity(count: i32) -> Self {
        Self { taps: vec![(0, vec![1])], periods: count, stride: 1, count }
    }

    /// The pixels that are read, some of which may lie outside the image.
    fn pixels(&self) -> std::ops::Range<i32> {
        let (last, weights) = &self.taps[self.taps.len() - 1];
        self.taps[0].0..last + (self.periods - 1) * self.stride + weights.len() as i32
    }

    /// Over an image that holds exactly [`Self::pixels`].
    fn slide(&self, pixel: i32, taps: i32) -> Slide {
        let pixels = self.pixels();
        let dense = Slide::dense(pixels.len() as i32, self.periods, taps, pixel - pixels.start);
        Slide { stride: self.stride, ..dense }
    }
}

fn suit_convolutions(phases: &[Phases; 2]) -> bool {
    let greatest = |it: &Phases| it.taps.iter().flat_map(|it| &it.1).copied().max().unwrap_or(0);
    phases.iter().map(greatest).product::<i64>() <= MAX_WEIGHT
        && phases.iter().map(|it| it.taps.len()).product::<usize>() <= MAX_CONVOLUTIONS
}

/// Column phases are joined as channels and row phases along the width, which is the memory order
/// of the result.
fn convolve(e: &Emitter<'_>, image: ValueId, [rows, columns]: &[Phases; 2], scale: Option<&Scale>) -> Lowered {
    let (batch, channels) = (e.dims(image)[0], e.dims(image)[3]);
    let image = pick(e, pick(e, image, 2, columns.pixels()), 1, rows.pixels());
    // With a copy of the image for each column phase, one convolution computes them all, and
    // writes straight into the result. The copies pay if several row phases use them.
    let spread = columns.taps[columns.taps.len() - 1].0 - columns.taps[0].0;
    let together = if rows.taps.len() > 1 && spread <= 2 { columns.taps.len() } else { 1 };
    let input = e.concat(&vec![image; together], 3);
    let phase = |(top, downs): &Taps, group: &[Taps]| {
        let (left, right) = (group[0].0, group[group.len() - 1].0 + 2);
        let across = (left..right).flat_map(|pixel| {
            let weight = move |(first, weights): &Taps| {
                usize::try_from(pixel - first).ok().and_then(|it| weights.get(it).copied())
            };
            group.iter().map(move |taps| weight(taps).unwrap_or(0))
        });
        let weights = downs.iter().flat_map(|down| across.clone().map(move |it| down * it));
        let weights = weights.flat_map(|it| std::iter::repeat_n(it + WEIGHT_ZERO_POINT, channels as usize));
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
