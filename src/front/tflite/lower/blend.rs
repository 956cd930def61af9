//! RESIZE_BILINEAR step by step as the kernels do it, for where TOSA's RESIZE cannot.

use super::convert::to_floats;
use super::prelude::*;
use super::steps::bits;

/// Where one place of the result lies along an axis of the input.
#[derive(Clone, Copy)]
pub(super) struct Tap {
    neighbours: [i32; 2],
    /// The weight of the second.
    share: f32,
}

impl Tap {
    pub(super) fn at(place: f32, size: i32) -> Self {
        let neighbours = [place.floor(), place.ceil()].map(|it| (it as i32).clamp(0, size - 1));
        Self { neighbours, share: place - neighbours[0] as f32 }
    }

    fn weight(self, side: usize) -> f32 {
        [1.0 - self.share, self.share][side]
    }
}

fn neighbours(graph: &mut Graph<'_>, image: ValueId, axis: usize, taps: &[Tap]) -> [ValueId; 2] {
    [0, 1].map(|side| graph.take(image, axis, taps.iter().map(|tap| tap.neighbours[side])))
}

/// `value` times the weights of one side. Integers have theirs in 1,024ths.
fn weighted(
    graph: &mut Graph<'_>,
    value: ValueId,
    axis: usize,
    taps: &[Tap],
    side: usize,
) -> ValueId {
    let (dtype, mut dims) = (graph.dtype(value), [1; 4]);
    dims[axis] = taps.len() as i32;
    let encode = |weight: f32| if dtype == F32 { bits(weight) } else { (weight * 1024.0) as i64 };
    let weights = graph.constant(dtype, &dims, taps.iter().map(|tap| encode(tap.weight(side))));
    graph.mul(value, weights, 0)
}

/// Of float32 or uint8. The order of the products and sums decides the ties.
pub(super) fn floats(
    graph: &mut Graph<'_>,
    input: &Operand,
    [down, across]: [Vec<Tap>; 2],
) -> ValueId {
    let pixels =
        neighbours(graph, input.value, 1, &down).map(|rows| neighbours(graph, rows, 2, &across));
    let mut sum = None;
    for (row, column) in [(0, 0), (1, 0), (0, 1), (1, 1)] {
        let pixel = pixels[row][column];
        let pixel = if input.dtype == F32 { pixel } else { to_floats(graph, pixel, -128, 1.0) };
        let term = weighted(graph, pixel, 1, &down, row);
        let term = weighted(graph, term, 2, &across, column);
        sum = Some(sum.map_or(term, |sum| graph.add(sum, term)));
    }
    let sum = sum.expect("there are four terms");
    if input.dtype == F32 {
        return sum;
    }
    let raised = graph.plus(sum, bits(0.5));
    let level = graph.floor(raised);
    let level = graph.plus(level, bits(-128.0));
    graph.cast(level, I8)
}

/// Of int8 or int16. The sum has up to 36 bits, so its last ten are kept apart.
pub(super) fn integers(
    graph: &mut Graph<'_>,
    input: &Operand,
    [down, across]: [Vec<Tap>; 2],
) -> ValueId {
    let blend = |graph: &mut Graph<'_>, value: ValueId, axis: usize, taps: &[Tap]| {
        let pair = neighbours(graph, value, axis, taps).map(|side| graph.widened(side));
        let [first, second] = [0, 1].map(|side| weighted(graph, pair[side], axis, taps, side));
        graph.add(first, second)
    };
    let rows = blend(graph, input.value, 1, &down);
    let [high, low] = graph.split(rows, 10).map(|part| blend(graph, part, 2, &across));
    let coarse = |graph: &mut Graph<'_>, low: ValueId| {
        let carry = graph.floored_shift(low, 10);
        graph.add(high, carry)
    };
    // A half rounds away from zero, so a negative sum is lowered by its last bit.
    let sum = coarse(graph, low);
    let minus_one_if_negative = graph.between(sum, -1, 0);
    let low = graph.add(low, minus_one_if_negative);
    let sum = coarse(graph, low);
    let level = graph.shift_rounded(sum, 10);
    graph.saturated(level, input.dtype)
}
