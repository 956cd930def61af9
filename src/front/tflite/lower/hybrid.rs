//! Layers with float activations and int8 weights, from dynamic-range quantization.
//!
//! In each run the kernel quantizes every image or row of its input by its own range, multiplies
//! integers, and scales the sums back to floats.

use super::layout::product;
use super::prelude::*;
use super::steps::bits;

const FLOATS: &str = "only its weights are quantized, so the NPU is idle while the CPU works on the \
    floats around it; convert the model with a representative dataset to move that work there";

/// An input as integers, and what a step of those is worth.
pub(super) struct Quantized {
    /// In the input's shape, without a zero point: an int8, or an int16 if it is asymmetric.
    pub levels: Operand,
    /// One for each group, as `[groups, 1, 1]`.
    scale: ValueId,
}

impl Quantized {
    /// Gives each of so many equal `groups` of the input's elements a scale.
    pub(super) fn of(
        graph: &mut Graph<'_>,
        input: &Operand,
        groups: i32,
        asymmetric: bool,
    ) -> Self {
        graph.caveat(FLOATS);
        let floats = graph.shaped(input.value, &[groups, 1, product(&input.dims) / groups]);
        let (levels, scale) =
            if asymmetric { around_zero(graph, floats) } else { about_zero(graph, floats) };
        let encoding = Encoding::plain(graph.dtype(levels));
        let value = graph.shaped(levels, &input.dims);
        Self { levels: Operand { value, dims: input.dims.clone(), encoding }, scale }
    }

    /// The floats that `sums` stand for, with `bias` added.
    pub(super) fn restore(
        &self,
        graph: &mut Graph<'_>,
        sums: ValueId,
        weight_scales: &[f32],
        bias: ValueId,
    ) -> ValueId {
        let (dims, channels) = (graph.dims(sums), weight_scales.len() as i32);
        let groups = product(&graph.dims(self.scale)).max(1);
        let sums = graph.saturated(sums, I32);
        let sums = graph.shaped(sums, &[groups, product(&dims) / groups / channels, channels]);
        let weight_scales = graph.floats(&[1, 1, channels], weight_scales.iter().copied());
        let scales = graph.mul(self.scale, weight_scales, 0);
        let bias = graph.shaped(bias, &[1, 1, channels]);
        let floats = graph.cast(sums, F32);
        let floats = graph.mul(floats, scales, 0);
        let floats = graph.add(floats, bias);
        graph.shaped(floats, &dims)
    }
}

/// Levels from -127 to 127.
fn about_zero(graph: &mut Graph<'_>, floats: ValueId) -> (ValueId, ValueId) {
    let [below, above] = extents(graph, floats);
    let range = graph.maximum(below, above);
    let range = graph.at_least(range, bits(TINY));
    let most = graph.scalar_like(range, bits(127.0));
    let (scale, gain) = (graph.divide_floats(range, most), graph.divide_floats(most, range));
    let levels = graph.mul(floats, gain, 0);
    let levels = rounded(graph, levels);
    (graph.cast(levels, I8), scale)
}

/// A range of zero gives levels of zero, whatever the scale.
const TINY: f32 = 1e-30;

/// 256 levels from the least to the largest.
fn around_zero(graph: &mut Graph<'_>, floats: ValueId) -> (ValueId, ValueId) {
    let [below, above] = extents(graph, floats);
    let (larger, smaller) = (graph.maximum(below, above), graph.minimum(below, above));
    let larger = graph.at_least(larger, bits(TINY));
    let range = graph.add(larger, smaller);
    // The kernel divides in doubles, so what the sum and the quotient lose is put back.
    let kept = graph.sub(range, larger);
    let lost = graph.sub(smaller, kept);
    let estimate = graph.times(range, bits(1.0 / 255.0));
    let whole = graph.times(estimate, bits(256.0));
    let rest = graph.sub(range, whole);
    let rest = graph.add(rest, estimate);
    let rest = graph.add(rest, lost);
    let correction = graph.times(rest, bits(1.0 / 255.0));
    let scale = graph.add(estimate, correction);

    let share = graph.divide_floats(below, range);
    let zero_point = graph.times(share, bits(255.0));
    let zero_point = graph.plus(zero_point, bits(-128.0));
    let zero_point = rounded(graph, zero_point);
    let gain = graph.reciprocal(scale);
    let levels = graph.mul(floats, gain, 0);
    let levels = graph.add(levels, zero_point);
    let levels = rounded(graph, levels);
    let levels = graph.clamp(levels, bits(-128.0), bits(127.0));
    let levels = graph.sub(levels, zero_point);
    (graph.cast(levels, I16), scale)
}

/// How far each group reaches below zero, and above.
fn extents(graph: &mut Graph<'_>, floats: ValueId) -> [ValueId; 2] {
    let (least, largest) = (graph.reduce_min(floats, 2), graph.reduce_max(floats, 2));
    [graph.negate(least, [0, 0]), largest].map(|extent| graph.at_least(extent, 0))
}

/// The nearest whole number, a half away from zero.
fn rounded(graph: &mut Graph<'_>, floats: ValueId) -> ValueId {
    // Adding a whole half would also lift the float just below one.
    let almost_half = 0.5f32.next_down();
    let [raised, lowered] = [almost_half, -almost_half].map(|half| graph.plus(floats, bits(half)));
    let (up, down, zero) = (graph.floor(raised), graph.ceil(lowered), graph.scalar_like(floats, 0));
    let is_negative = graph.greater(zero, floats);
    graph.select(is_negative, down, up)
}
