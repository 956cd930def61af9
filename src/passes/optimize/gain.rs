//! Recognises the product of an int8 tensor with a constant for each channel.

use super::cone;
use super::draft::Draft;
use super::rescaling::Rescaling;
use crate::edit::Build;
use crate::ir::{DType, OpKind, ValueId};
use crate::spec::typed::Mul;

/// `(source - zero_point) * weights`, along the last axis.
pub(super) struct Gain {
    pub source: ValueId,
    pub zero_point: i64,
    pub weights: Vec<i64>,
}

impl Gain {
    pub(super) fn of(draft: &Draft<'_>, product: ValueId) -> Option<Self> {
        let op = Mul::of(draft.maker(product)?).filter(|op| op.shift.int(0) == Some(0))?;
        [[op.left.id, op.right.id], [op.right.id, op.left.id]].into_iter().find_map(
            |[tensor, vector]| {
                let (source, offset) = draft.before_widening(tensor);
                let is_whole =
                    draft[source].dims == op.output.dims && draft.dtype(source) == DType::I8;
                let weights = is_whole.then(|| cone::per_channel(draft, vector, product))??;
                Some(Self { source, zero_point: -offset, weights })
            },
        )
    }
}

impl Draft<'_> {
    /// The narrower tensor that `value` is a copy of, or else `value`, and what was added to it.
    pub(super) fn before_widening(&self, value: ValueId) -> (ValueId, i64) {
        let widens =
            |from: DType| matches!(from, DType::I8 | DType::I16) && self.dtype(value) == DType::I32;
        let op = self
            .maker(value)
            .filter(|op| op.input_values().next().is_some_and(|input| widens(input.dtype)));
        let offset = op.and_then(|op| match op.kind {
            OpKind::Cast if op.attr == op.kind.blank_attr() => Some(0),
            _ => Rescaling::of(op).filter(Rescaling::is_unit).map(|unit| -unit.input_zp),
        });
        op.zip(offset).map_or((value, 0), |(op, offset)| (op.inputs[0], offset))
    }
}
