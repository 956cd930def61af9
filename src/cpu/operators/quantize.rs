//! Finds TFLite's QUANTIZE in a chain, and makes it one step.
//!
//! TOSA cannot divide, so the importer spells `round(real / scale)` in some 17 operators. The CPU
//! can. Only that very spelling is taken, since another would round otherwise next to a tie.

use crate::cpu::expr::Expr;
use crate::cpu::helpers::Helper;
use crate::cpu::word::float;
use crate::ir::{Attr, DType, NanMode, OpKind, OpView, ValueId, data};

/// With these, no step of the spelling or of the Helium form overflows or meets a subnormal.
const SCALES: std::ops::Range<f32> = 1e-20..1e20;

pub(super) struct Quantize {
    pub real: ValueId,
    scale: f32,
    zero_point: i64,
    dtype: DType,
}

/// The operators of a chain, searched from their results.
#[derive(Clone, Copy)]
struct Chain<'c, 'm>(&'c [OpView<'m>]);

impl<'m> Chain<'_, 'm> {
    fn maker(self, value: ValueId, kind: OpKind) -> Option<OpView<'m>> {
        let op = self.0.iter().copied().find(|op| op.outputs[0] == value)?;
        (op.kind == kind && op.input(0).dtype == DType::F32).then_some(op)
    }

    fn operands(self, value: ValueId, kind: OpKind) -> Option<(ValueId, ValueId)> {
        self.maker(value, kind).map(|op| (op.inputs[0], op.inputs[1]))
    }

    /// The first operand, and the second, which is one number.
    fn with_number(self, value: ValueId, kind: OpKind) -> Option<(ValueId, f32)> {
        let op = self.maker(value, kind)?;
        let number = op.input(1);
        let is_number = number.is_constant() && number.element_count() == Some(1);
        Some((op.inputs[0], float(number.ints().next().filter(|_| is_number)?)))
    }

    fn clamped(self, value: ValueId) -> Option<(ValueId, [f32; 2])> {
        let op = self.maker(value, OpKind::Clamp)?;
        let Attr::Clamp { min_val, max_val, nan_mode: NanMode::Propagate } = &op.attr else {
            return None;
        };
        let bound = |bytes| data::element(DType::F32, bytes, 0).map(float);
        Some((op.inputs[0], [bound(min_val)?, bound(max_val)?]))
    }
}

impl Quantize {
    /// The step that ends with `cast`, which is one of `ops`.
    pub(super) fn ending(cast: OpView<'_>, ops: &[OpView<'_>]) -> Option<Self> {
        use OpKind::{Add, Cast, Floor, Mul, Sub};
        let (chain, dtype) = (Chain(ops), cast.output().dtype);
        if cast.kind != Cast || !matches!(dtype, DType::I8 | DType::I16) {
            return None;
        }
        let moved = cast.inputs[0];
        let (rounded, zero_point) = chain.with_number(moved, Add).unwrap_or((moved, 0.0));
        let (tie, direction) = chain.operands(rounded, Add)?;
        let (direction, halves) = chain.clamped(direction)?;
        let (excess, second_tie) = chain.operands(direction, Add)?;
        let (excess, weight) = chain.with_number(excess, Mul)?;
        let (quotient, third_tie) = chain.operands(excess, Sub)?;
        let (fourth_tie, distance) = chain.operands(quotient, Add)?;
        let (mut distance, reciprocal) = chain.with_number(distance, Mul)?;
        let (below, half) = chain.with_number(tie, Add)?;
        let (held, first_reciprocal) =
            chain.with_number(chain.maker(below, Floor)?.inputs[0], Mul)?;
        let (real, ends) = chain.clamped(held)?;
        let mut pieces = Vec::new();
        while distance != held {
            let (before, part) = chain.operands(distance, Sub)?;
            let (_, piece) = chain.with_number(part, Mul).filter(|&(factor, _)| factor == tie)?;
            pieces.insert(0, piece);
            distance = before;
        }

        let scale: f32 = pieces.iter().rev().sum();
        let left = pieces.iter().try_fold(scale, |rest, &piece| {
            (piece.to_bits() == rest.to_bits() & u32::MAX << (dtype.bits() + 1))
                .then_some(rest - piece)
        });
        let step = Self { real, scale, zero_point: zero_point as i64, dtype };
        let [least, most] = step.bounds();
        let is_it = [second_tie, third_tie, fourth_tie] == [tie; 3]
            && (halves, half, weight) == ([-0.5, 0.5], 0.5, 2f32.powi(30))
            && (SCALES.contains(&scale) && left == Some(0.0))
            && [reciprocal, first_reciprocal] == [1.0 / scale; 2]
            && (zero_point.fract() == 0.0 && least <= 0 && most >= 0)
            && ends == [least, most].map(|end| end as f32 * scale);
        is_it.then_some(step)
    }

    /// In steps from the zero point.
    fn bounds(&self) -> [i64; 2] {
        let (least, most) = self.dtype.bounds().unwrap_or_default();
        [least, most].map(|end| end.saturating_sub(self.zero_point))
    }

    pub(super) fn of(&self, real: Expr) -> Expr {
        let [least, most] = self.bounds().map(Expr::from);
        Expr::call(Helper::Quantize, [real, Expr::float(self.scale), least, most]) + self.zero_point
    }
}
