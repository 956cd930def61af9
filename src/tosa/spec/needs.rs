//! The profiles and extensions that an operator needs.

use super::Features;
use crate::ir::{Attr, DType, OpKind, OpView, RoundingMode};

impl Features {
    /// What `op` needs. An operator with illegal types needs nothing that TOSA could name.
    pub(crate) fn of(op: OpView<'_>) -> Self {
        let Some(signature) = super::signature(op.kind).filter(|it| it.accepts_counts(op.op))
        else {
            return Self::empty();
        };
        let by_type = match op.kind {
            OpKind::Cast => Self::of_cast(op.input(0).dtype, op.output().dtype),
            _ => signature.row_of(op).map_or(Self::empty(), |row| row.needs),
        };
        let stateful = op.input_values().chain(op.output_values()).any(|it| it.is_variable());
        let by_state = if stateful { Self::VARIABLE } else { Self::empty() };
        let by_attribute = match op.attr {
            Attr::Rescale { rounding_mode: RoundingMode::Double, .. } => Self::DOUBLEROUND,
            Attr::Rescale { rounding_mode: RoundingMode::Inexact, .. } => Self::INEXACTROUND,
            _ => Self::empty(),
        };
        by_type | by_state | by_attribute
    }

    /// A cast needs the extension of each type that has one, and otherwise a profile.
    fn of_cast(from: DType, to: DType) -> Self {
        let extension = |dtype| match dtype {
            DType::Bf16 => Self::BF16,
            DType::F8E4M3 => Self::FP8E4M3,
            DType::F8E5M2 => Self::FP8E5M2,
            _ => Self::empty(),
        };
        match extension(from) | extension(to) {
            _ if !super::cast_is_legal(from, to) => Self::empty(),
            extensions if !extensions.is_empty() => extensions,
            _ if from.is_float() || to.is_float() => Self::FP,
            _ => Self::INT,
        }
    }
}
