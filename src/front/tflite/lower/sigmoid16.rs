//! LOGISTIC and TANH of int16.
//!
//! The kernels scale the input to a *position* of 18 or 17 bits, and interpolate in a table of the
//! sigmoid. TOSA's TABLE interpolates over 16 bits only, so here two lookups give the ends of the
//! position's segment. They share one table, which is mirrored for negative positions, since the
//! NPU holds only one at a time.

use super::layout::same_type;
use super::prelude::*;
use super::scaling::Multiplier;
use crate::edit::RoundingMode;

/// The sigmoid from 0 in steps of 1/24, times 65,536. These are the numbers that TensorFlow Lite
/// (Apache-2.0) defines its kernels by; they are tuned, and no formula gives them.
#[rustfmt::skip]
const SIGMOID: [u16; 256] = [
    32768, 33451, 34133, 34813, 35493, 36169, 36843, 37513, 38180, 38841, 39498, 40149, 40794,
    41432, 42064, 42688, 43304, 43912, 44511, 45102, 45683, 46255, 46817, 47369, 47911, 48443,
    48964, 49475, 49975, 50464, 50942, 51409, 51865, 52311, 52745, 53169, 53581, 53983, 54374,
    54755, 55125, 55485, 55834, 56174, 56503, 56823, 57133, 57433, 57724, 58007, 58280, 58544,
    58800, 59048, 59288, 59519, 59743, 59959, 60168, 60370, 60565, 60753, 60935, 61110, 61279,
    61441, 61599, 61750, 61896, 62036, 62172, 62302, 62428, 62549, 62666, 62778, 62886, 62990,
    63090, 63186, 63279, 63368, 63454, 63536, 63615, 63691, 63765, 63835, 63903, 63968, 64030,
    64090, 64148, 64204, 64257, 64308, 64357, 64405, 64450, 64494, 64536, 64576, 64614, 64652,
    64687, 64721, 64754, 64786, 64816, 64845, 64873, 64900, 64926, 64950, 64974, 64997, 65019,
    65039, 65060, 65079, 65097, 65115, 65132, 65149, 65164, 65179, 65194, 65208, 65221, 65234,
    65246, 65258, 65269, 65280, 65291, 65301, 65310, 65319, 65328, 65337, 65345, 65352, 65360,
    65367, 65374, 65381, 65387, 65393, 65399, 65404, 65410, 65415, 65420, 65425, 65429, 65433,
    65438, 65442, 65445, 65449, 65453, 65456, 65459, 65462, 65465, 65468, 65471, 65474, 65476,
    65479, 65481, 65483, 65485, 65488, 65489, 65491, 65493, 65495, 65497, 65498, 65500, 65501,
    65503, 65504, 65505, 65507, 65508, 65509, 65510, 65511, 65512, 65513, 65514, 65515, 65516,
    65517, 65517, 65518, 65519, 65520, 65520, 65521, 65522, 65522, 65523, 65523, 65524, 65524,
    65525, 65525, 65526, 65526, 65526, 65527, 65527, 65528, 65528, 65528, 65529, 65529, 65529,
    65529, 65530, 65530, 65530, 65530, 65531, 65531, 65531, 65531, 65531, 65532, 65532, 65532,
    65532, 65532, 65532, 65533, 65533, 65533, 65533, 65533, 65533, 65533, 65533, 65534, 65534,
    65534, 65534, 65534, 65534, 65534, 65534, 65534, 65534, 65535,
];

pub(super) fn logistic(graph: &mut Graph<'_>) -> Result<ValueId> {
    position(graph, 0).map(|position| logistic_at(graph, position))
}

pub(super) fn logistic_at(graph: &mut Graph<'_>, position: ValueId) -> ValueId {
    let height = curve(graph, position, 9);
    let rounded = graph.scale(height, Multiplier::halving(10), Encoding::plain(I16));
    let wide = graph.widened(rounded);
    let raised = graph.plus(wide, 1 << 14);
    let narrow = graph.saturated(raised, I16);
    // The kernel stops short of the table's last number.
    graph.clamp(narrow, 1, i16::MAX.into())
}

pub(super) fn tanh(graph: &mut Graph<'_>) -> Result<ValueId> {
    position(graph, 1).map(|position| tanh_at(graph, position))
}

pub(super) fn tanh_at(graph: &mut Graph<'_>, position: ValueId) -> ValueId {
    let height = curve(graph, position, 8);
    graph.scale(height, Multiplier::halving(8), Encoding::plain(I16))
}

/// The input in units of 1/12,288. Scales near `2^-12` up to `2^(most_doublings - 12)` count as
/// those powers of two.
fn position(graph: &mut Graph<'_>, most_doublings: i64) -> Result<ValueId> {
    let input = graph.operand(0)?;
    same_type(&input, &graph.result()?)?;
    ensure!(
        input.scale > 0.0 && input.zero_point == 0,
        "the input needs a scale and no zero point"
    );
    let log = libm::log2f(input.scale);
    let doublings = log.round() as i64 + 12;
    let (mut factor, mut shift) = (f64::from(input.scale) * 12288.0, 0);
    if (log - log.round()).abs() < 1e-3 && (0..=most_doublings).contains(&doublings) {
        factor = f64::from(3 << doublings);
    } else {
        while factor <= 32767.0 / 2.0 && shift <= 30 {
            (factor, shift) = (factor * 2.0, shift + 1);
        }
    }
    ensure!(factor < f64::from(1 << 30), "the input's scale is {}", input.scale);
    let (level, factor) = (graph.widened(input.value), factor as i64);
    if factor < 1 << 16 {
        return Ok(graph.times_fraction(level, factor, shift));
    }
    // At scales above 5.3 the kernel's product wraps. This wraps alike, without overflowing, and
    // stops short only of positions that saturate anyway.
    let high_factor = (factor + (1 << 14)) >> 15;
    let (high, low) =
        (graph.times(level, high_factor), graph.times(level, factor - (high_factor << 15)));
    let carry = graph.shift_down(low, 15);
    let top = graph.add(high, carry);
    let wraps = graph.shift_rounded(top, 17);
    let lost = graph.times(wraps, 1 << 17);
    let high = graph.sub(high, lost);
    let high = graph.between(high, -(1 << 14) - 16, (1 << 14) + 16);
    let high = graph.times(high, 1 << 15);
    Ok(graph.add(high, low))
}

/// The sigmoid less a half, with `16 + fraction_bits` bits of fraction.
fn curve(graph: &mut Graph<'_>, position: ValueId, fraction_bits: i64) -> ValueId {
    let lowered = graph.plus(position, -(1 << fraction_bits) / 2);
    let (once, down) = (RoundingMode::Single, Multiplier::ONE.doubled(-fraction_bits));
    let segment = graph.scale_with(once, (lowered, 0), &[down], Encoding::plain(I32));
    let places = graph.scalar_like(segment, fraction_bits);
    let start = graph.logical_left_shift(segment, places);
    let fraction = graph.sub(position, start);
    let fraction = graph.saturated(fraction, I16);

    // The index saturates only where the table is flat.
    let to_index = Multiplier::halving(fraction_bits - 7);
    let index = graph.scale_with(once, (start, 0), &[to_index], Encoding::plain(I16));
    let next = graph.times(index, 1);
    let next = graph.plus(next, 1 << 7);
    let height =
        |knot: i64| knot.signum() * (i64::from(SIGMOID[knot.abs().min(255) as usize]) - 32768);
    let [low, high] = [index, graph.saturated(next, I16)]
        .map(|index| graph.interpolate(index, (-256..=256).map(height).collect()));
    let [from, to] = [low, high].map(|end| graph.times(end, 1));
    let slope = graph.sub(to, from);
    let slope = graph.saturated(slope, I16);
    let (rise, base) = (graph.mul(slope, fraction, 0), graph.times(low, 1 << fraction_bits));
    graph.add(base, rise)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tflite::lower::lstm_step::tests::on_every_int16;

    /// The kernels' sigmoid of a magnitude, with `16 + bits` bits of fraction.
    fn interpolated(position: i64, bits: i64) -> Option<i64> {
        let (segment, rest) = ((position >> bits) as usize, position & ((1 << bits) - 1));
        let [low, high] = [*SIGMOID.get(segment)?, *SIGMOID.get(segment + 1)?].map(i64::from);
        Some((low << bits) + rest * (high - low))
    }

    #[test]
    fn the_curves_are_those_of_the_kernels_at_every_position() {
        let logistic = |position: i64| {
            let height = interpolated(position.abs(), 9).unwrap_or(0x7fff << 10);
            (if position >= 0 { height + 512 } else { (1 << 25) - height + 511 }) >> 10
        };
        let tanh = |position: i64| {
            let height = interpolated(position.abs(), 8).unwrap_or(0xffff << 8) - (1 << 23);
            (if position >= 0 { height + 128 } else { 127 - height }) >> 8
        };
        type Lowering = fn(&mut Graph<'_>, ValueId) -> ValueId;
        let curves: [(Lowering, &dyn Fn(i64) -> i64); 2] =
            [(logistic_at, &logistic), (tanh_at, &tanh)];
        for ((lowering, kernel), phase) in itertools::iproduct!(curves, 0..5) {
            let found = on_every_int16(|graph, input| {
                let position = graph.times(input, 5);
                let position = graph.plus(position, phase);
                lowering(graph, position)
            });
            let positions = (-32768..).map(|level| 5 * level + phase);
            assert_eq!(positions.zip(found).find(|&(at, found)| found != kernel(at)), None);
        }
    }
}
