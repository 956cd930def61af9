//! The parameters of a RESCALE exactly as they are written, where Vela's view reduces them.

use crate::edit::Rescale;
use crate::fold::Scale;
use crate::ir::{OpView, RoundingMode};
use crate::spec::typed;

/// A signed RESCALE with one 32-bit scale.
#[derive(Clone, Copy)]
pub(super) struct Rescaling {
    pub scale: Scale,
    pub rounding: RoundingMode,
    pub input_zp: i64,
    pub output_zp: i64,
}

impl Rescaling {
    pub(super) fn of(op: OpView<'_>) -> Option<Self> {
        let op =
            typed::Rescale::of(op).filter(|op| op.is_scale32() && op.unsigned() == [false; 2])?;
        let is_known =
            op.input_values().skip(1).all(|value| value.is_constant() && value.dims[..] == [1]);
        let (scale, rounding) =
            (Scale { multiplier: op.multiplier.scalar(), shift: op.shift.scalar() }, op.rounding());
        let [input_zp, output_zp] = op.zero_points();
        let is_exact = matches!(rounding, RoundingMode::Single | RoundingMode::Double);
        (is_known && is_exact && (2..=62).contains(&scale.shift)).then_some(Self {
            scale,
            rounding,
            input_zp,
            output_zp,
        })
    }

    /// The result before it saturates. `None` where TOSA leaves it undefined.
    pub(super) fn apply(&self, input: i64) -> Option<i64> {
        let scaled =
            self.scale.apply_32(input - self.input_zp, self.rounding == RoundingMode::Double)?;
        Some(scaled + self.output_zp)
    }

    /// As the builder takes it.
    pub(super) fn parameters(self) -> Rescale {
        let Self { scale, rounding, input_zp, output_zp } = self;
        Rescale { rounding, input_zp, output_zp, ..Rescale::by(scale.multiplier, scale.shift) }
    }

    pub(super) fn is_unit(&self) -> bool {
        self.scale.multiplier == 1 << self.scale.shift
    }
}
