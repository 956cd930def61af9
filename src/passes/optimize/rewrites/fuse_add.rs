//! Respells a quantized ADD or SUB so that Vela makes one NPU operation of it.
//!
//! Vela absorbs one RESCALE on each side if the larger factor is exactly 2^19 (2^14 for int16), or
//! if both are small whole numbers. The TFLite converter emits two RESCALEs in a row, and exporters
//! give equal operands 2^19 each. The new scales round differently inside, so for int8 all 65,536
//! pairs are compared. For int16, each operand has to stay the same for all its values.

use super::Rewrite;
use crate::edit::{Build, Rescale};
use crate::fold::Scale;
use crate::ir::{DType, OpKind, RoundingMode, ValueId};
use crate::optimize::cone::{Cone, Constants};
use crate::optimize::draft::Draft;
use crate::optimize::function::Function;
use crate::optimize::rescaling::Rescaling;
use crate::optimize::trial;
use crate::ranges::Range;
use crate::target::limits::NARROW;

pub(super) const REWRITE: Rewrite = Rewrite {
    name: "fuse-add",
    summary: "RESCALEs round an ADD or SUB merged into the form that Vela fuses",
    is_early: true,
    apply,
};

/// The factor that the NPU's scaled ADD and SUB apply to one of two operands.
fn fixed(dtype: DType) -> f64 {
    f64::from(1 << if dtype == DType::I8 { 19 } else { 14 })
}

/// Changes to the last digits of a multiplier, which can move a rounding that lands on the edge.
const NUDGES: [i64; 9] = [0, 1, -1, 4, -4, 16, -16, 64, -64];

/// An operand that is close to `slope * (x - zero_point)`.
struct Line {
    cone: Cone,
    source: ValueId,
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
    functions: [Function; 2],
    /// The type of both sources.
    narrow: DType,
    sign: i64,
    result: Rescaling,
    dtype: DType,
}

fn apply(draft: &mut Draft<'_>, value: ValueId) -> bool {
    let Some((sum, add)) = Sum::behind(draft, value) else { return false };
    let Some(scales) = sum.candidates().into_iter().find(|scales| sum.equals(scales)) else {
        return false;
    };
    let operands = draft.maker(add).map(|op| [op.inputs[0], op.inputs[1]]);
    trial::best_of(draft, value, operands, |draft, mut operands| {
        for ((operand, line), scale) in operands.iter_mut().zip(&sum.lines).zip(scales.operands) {
            let narrow = draft.shaped_like(line.source, *operand);
            let how =
                Rescale { input_zp: line.zero_point, ..Rescale::by(scale.multiplier, scale.shift) };
            *operand = draft.rescale(narrow, DType::I32, &how);
        }
        let total = draft.repeat(add, &operands);
        Some(draft.rescale(total, sum.dtype, &scales.result.parameters()))
    })
}

impl Line {
    fn behind(draft: &Draft<'_>, value: ValueId) -> Option<Self> {
        let cone = Cone::behind(draft, value, Constants::Uniform);
        let source = cone.sources().find(|&source| NARROW.contains(&draft.dtype(source)))?;
        let Range { lo, hi } = draft.range(source);
        let at = |x| cone.tabulate(draft, source, Range::exactly(x), 0)?[0].map(|y| y as f64);
        let slope = (at(hi)? - at(lo)?) / (hi - lo) as f64;
        let direct = draft.maker(value).filter(|op| op.inputs[0] == source).and_then(Rescaling::of);
        let is_direct = direct.is_some_and(|scaling| {
            // The NPU's double rounding of an operand is not TOSA's, which a cure would pay for.
            scaling.rounding == RoundingMode::Single || scaling.scale.shift <= 31
        });
        // The scale is only known from the ends if they were not rounded.
        let slope = exact_slope(draft, &cone, source)
            .filter(|exact| (exact - slope).abs() * (hi - lo) as f64 <= 2.0)
            .unwrap_or(slope);
        let zero_point = match draft.dtype(source) {
            DType::I8 => (lo as f64 - at(lo)? / slope).round() as i64,
            _ => 0,
        };
        (slope > 0.0 && (-128..=127).contains(&zero_point)).then_some(Self {
            cone,
            source,
            zero_point,
            slope,
            is_direct,
        })
    }
}

/// The product of the factors on the way from `source`.
fn exact_slope(draft: &Draft<'_>, cone: &Cone, source: ValueId) -> Option<f64> {
    let factor = |&value: &ValueId| {
        let op = draft.maker(value)?;
        match op.kind {
            OpKind::Rescale => Rescaling::of(op).map(|scaling| real(scaling.scale)),
            OpKind::LogicalLeftShift => Some((draft.range(op.inputs[1]).single()? as f64).exp2()),
            _ => Some(1.0),
        }
    };
    cone.after(source).iter().map(factor).product()
}

fn real(scale: Scale) -> f64 {
    scale.multiplier as f64 / (1i64 << scale.shift) as f64
}

impl Sum {
    /// The sum that `value` rescales, unless Vela fuses it already.
    fn behind(draft: &Draft<'_>, value: ValueId) -> Option<(Self, ValueId)> {
        let rescale = draft.made_by(value, OpKind::Rescale)?;
        let (result, dtype) = (Rescaling::of(rescale)?, rescale.output().dtype);
        let add = draft.maker(rescale.inputs[0]).filter(|_| dtype.bits() <= 16)?;
        let sign = match add.kind {
            OpKind::Add => 1,
            OpKind::Sub => -1,
            _ => return None,
        };
        let lines = [Line::behind(draft, add.inputs[0])?, Line::behind(draft, add.inputs[1])?];
        let [a, b] = [lines[0].slope, lines[1].slope];
        let narrow = draft.dtype(lines[0].source);
        let has_fusing_scales = if a == b { a < 32768.0 } else { a.max(b) == fixed(narrow) };
        let is_fused = has_fusing_scales && lines.iter().all(|line| line.is_direct);
        let is_hopeless = narrow == DType::I16 && !has_fusing_scales;
        if is_fused || is_hopeless || narrow != draft.dtype(lines[1].source) {
            return None;
        }
        let [a, b] = lines.each_ref().map(|line| Function::of(draft, &line.cone, line.source));
        Some((Self { lines, functions: [a?, b?], narrow, sign, result, dtype }, add.outputs[0]))
    }

    /// The same real function with the larger slope moved to a factor that fuses.
    fn candidates(&self) -> Vec<Scales> {
        let slopes = [self.lines[0].slope, self.lines[1].slope];
        let larger = slopes[0].max(slopes[1]);
        let is_even = slopes[0] == slopes[1];
        let factors: &[f64] = match (self.narrow, is_even) {
            (DType::I16, _) => &[larger],
            (_, true) => &[1.0, 16384.0],
            (_, false) => &[fixed(self.narrow)],
        };
        let mut candidates = Vec::new();
        for nudge in NUDGES {
            for &factor in factors {
                let mut operands = slopes.map(|slope| nearest_scale(slope * factor / larger));
                let exact = real(self.result.scale) * larger / factor;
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
        // The old and the new operand for each value of a source.
        let [a, b] = [0, 1].map(|side| {
            let new = |x| scales.operands[side].apply_32(x - self.lines[side].zero_point, false);
            self.functions[side]
                .cases()
                .map(|(x, old)| Some((old, new(x)?)))
                .collect::<Option<Vec<_>>>()
        });
        let (Some(a), Some(b), Some((lo, hi))) = (a, b, self.dtype.bounds()) else { return false };
        if scales.result.scale == self.result.scale
            && a.iter().chain(&b).all(|(old, new)| old == new)
        {
            return true;
        }
        let finish = |scaling: &Rescaling, sum: i64| {
            i32::try_from(sum).ok()?;
            Some(scaling.apply(sum)?.clamp(lo, hi))
        };
        self.narrow == DType::I8
            && a.iter().all(|&(old_a, new_a)| {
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
