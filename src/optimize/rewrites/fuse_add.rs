//! Respells a quantized int8 ADD or SUB so that Vela makes one NPU operation of it.
//!
//! Vela absorbs one RESCALE on each side if the larger factor is exactly 2^19, or if both are small
//! whole numbers. The TFLite converter emits two RESCALEs in a row, and exporters give equal
//! operands 2^19 each. The new scales round differently inside, so all 65,536 pairs are compared.

use super::Rewrite;
use crate::fold::Scale;
use crate::ir::{DType, OpKind, RoundingMode, ValueId};
use crate::optimize::cone::Cone;
use crate::optimize::function::Function;
use crate::optimize::graph::Graph;
use crate::optimize::rescaling::Rescaling;
use crate::optimize::trial;

pub(super) const REWRITE: Rewrite = Rewrite {
    name: "fuse-add",
    summary: "RESCALEs round an int8 ADD or SUB merged into the form that Vela fuses",
    apply,
};

/// The factor that the NPU's scaled ADD and SUB apply to one of two int8 operands.
const FIXED: f64 = (1 << 19) as f64;
/// Changes to the last digits of a multiplier, which can move a rounding that lands on the edge.
const NUDGES: [i64; 9] = [0, 1, -1, 4, -4, 16, -16, 64, -64];

/// An operand that is close to `slope * (x - zero_point)`.
struct Line {
    function: Function,
    zero_point: i64,
    slope: f64,
    /// Whether a single RESCALE computes it.
    is_direct: bool,
}

#[derive(Clone, Copy)]
struct Scales {
    operands: [Scale; 2],
    result: Rescaling,
}

struct Sum {
    lines: [Line; 2],
    sign: i64,
    result: Rescaling,
    dtype: DType,
}

fn apply(graph: &mut Graph<'_>, value: ValueId) -> bool {
    let Some((sum, add)) = Sum::behind(graph, value) else { return false };
    let Some(scales) = sum.candidates().into_iter().find(|it| sum.equals(it)) else { return false };
    let operands = graph.producer(add).map(|op| [op.inputs[0], op.inputs[1]]);
    trial::best_of(graph, value, operands, |emit, mut operands| {
        for ((operand, line), scale) in operands.iter_mut().zip(&sum.lines).zip(scales.operands) {
            let bytes = emit.reshape(line.function.source, &emit.dims(*operand));
            let zero_points = [line.zero_point, 0];
            *operand = emit.rescale(bytes, DType::I32, scale, zero_points, RoundingMode::Single);
        }
        let total = emit.repeat(add, &operands, &emit.dims(add), None)?;
        let Rescaling { scale, rounding, output_zp, .. } = scales.result;
        Some(emit.rescale(total, sum.dtype, scale, [0, output_zp], rounding))
    })
}

impl Line {
    fn behind(graph: &Graph<'_>, value: ValueId) -> Option<Self> {
        let cone = Cone::behind(graph, value);
        let direct = graph.made_by(value, OpKind::Rescale).map(|op| op.inputs[0]);
        let source = cone.sources().find(|&it| graph.block[it].dtype == DType::I8)?;
        let function = Function::of(graph, &cone, source)?;
        let (lo, hi) = (function.domain.lo, function.domain.hi);
        let slope = (function.at(hi) - function.at(lo)) as f64 / (hi - lo) as f64;
        let zero_point = (lo as f64 - function.at(lo) as f64 / slope).round();
        let is_direct = direct == Some(source);
        (slope > 0.0 && (-128.0..=127.0).contains(&zero_point)).then_some(Self {
            function,
            zero_point: zero_point as i64,
            slope,
            is_direct,
        })
    }

    /// The old and the new operand for each value of the source.
    fn with(&self, scale: Scale) -> Option<Vec<(i64, i64)>> {
        let both = |(x, old)| Some((old, scale.apply_32(x - self.zero_point, false)?));
        self.function.cases().map(both).collect()
    }
}

impl Sum {
    /// The sum that `value` rescales, unless Vela fuses it already.
    fn behind(graph: &Graph<'_>, value: ValueId) -> Option<(Self, ValueId)> {
        let rescale = graph.made_by(value, OpKind::Rescale)?;
        let (result, dtype) = (Rescaling::of(rescale)?, rescale.output().dtype);
        let add = graph.producer(rescale.inputs[0]).filter(|_| dtype.bits() <= 16)?;
        let sign = match add.kind {
            OpKind::Add => 1,
            OpKind::Sub => -1,
            _ => return None,
        };
        let lines = [Line::behind(graph, add.inputs[0])?, Line::behind(graph, add.inputs[1])?];
        let [a, b] = [lines[0].slope, lines[1].slope];
        let has_fusing_scales = if a == b { a < 32768.0 } else { a.max(b) == FIXED };
        let is_fused = has_fusing_scales && lines.iter().all(|line| line.is_direct);
        (!is_fused).then_some((Self { lines, sign, result, dtype }, add.outputs[0]))
    }

    /// The same real function with the larger slope moved to a factor that fuses.
    fn candidates(&self) -> Vec<Scales> {
        let slopes = [self.lines[0].slope, self.lines[1].slope];
        let larger = slopes[0].max(slopes[1]);
        let is_even = slopes[0] == slopes[1];
        let Scale { multiplier, shift } = self.result.scale;
        let factors: &[f64] = if is_even { &[1.0, 16384.0] } else { &[FIXED] };
        let mut candidates = Vec::new();
        for nudge in NUDGES {
            for &factor in factors {
                let mut operands = slopes.map(|slope| nearest_scale(slope * factor / larger));
                let exact = multiplier as f64 / (1i64 << shift) as f64 * larger / factor;
                let mut scale =
                    if larger == factor { self.result.scale } else { nearest_scale(exact) };
                let smaller = &mut operands[usize::from(slopes[1] < slopes[0])];
                let nudged = if is_even { &mut scale } else { smaller };
                nudged.multiplier = (nudged.multiplier + nudge).min(i32::MAX.into());
                candidates.push(Scales { operands, result: Rescaling { scale, ..self.result } });
            }
        }
        candidates
    }

    /// Whether `scales` gives the old result for every pair on which that is defined.
    fn equals(&self, scales: &Scales) -> bool {
        let [a, b] = [0, 1].map(|side| self.lines[side].with(scales.operands[side]));
        let (Some(a), Some(b), Some((lo, hi))) = (a, b, self.dtype.bounds()) else { return false };
        let finish = |scaling: &Rescaling, sum: i64| {
            i32::try_from(sum).ok()?;
            let scaled = scaling.scale.apply_32(sum, scaling.rounding == RoundingMode::Double)?;
            Some((scaled + scaling.output_zp).clamp(lo, hi))
        };
        a.iter().all(|&(old_a, new_a)| {
            b.iter().all(|&(old_b, new_b)| {
                let old = finish(&self.result, old_a + self.sign * old_b);
                old.is_none() || old == finish(&scales.result, new_a + self.sign * new_b)
            })
        })
    }
}

/// With a 31-bit multiplier. A number out of reach gets a shift that `apply_32` refuses.
fn nearest_scale(number: f64) -> Scale {
    let exponent = ((number.to_bits() >> 52) & 0x7ff) as i64 - 1023;
    let shift = 30 - exponent;
    let multiplier = (number * (1i64 << shift.clamp(0, 62)) as f64).round() as i64;
    Scale { multiplier: multiplier.min(i32::MAX.into()), shift }
}
