//! The form in which an operator's operands and legal types are written down.

use std::ops::RangeInclusive;

use super::Features;
use crate::ir::{Attr, DType, Op, OpView, Value};

/// An operator's operands, results and legal types.
pub(crate) struct Signature {
    pub inputs: &'static [Operand],
    pub outputs: &'static [Operand],
    /// What any further inputs are, if the operator takes a list.
    pub more_inputs: Option<Operand>,
    pub more_outputs: Option<Operand>,
    pub rows: &'static [Row],
}

/// One legal choice of types. An operator that has `acc_type` holds it last.
pub(crate) struct Row {
    pub types: &'static [DType],
    pub needs: Features,
}

pub(crate) struct Operand {
    pub name: &'static str,
    pub dtype: TypeOf,
    /// The ranks that the operator is defined for. The level limits them further.
    pub ranks: RangeInclusive<usize>,
    pub role: Role,
}

/// Where an operand's element type comes from.
#[derive(Clone, Copy)]
pub(crate) enum TypeOf {
    /// This position in the [`Row`].
    Column(usize),
    Always(DType),
    /// int32 or int16, as RESCALE's `scale32` says.
    Multiplier,
    Any,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Data,
    /// Must be known at compile time.
    Constant,
    /// A constant of shape `[1]`.
    Scalar,
    /// A scalar that must be 0 for most types.
    ZeroPoint,
}

impl Signature {
    pub(crate) fn accepts_counts(&self, op: &Op<'_>) -> bool {
        let fits = |count: usize, fixed: &[Operand], more: &Option<Operand>| {
            count == fixed.len() || count > fixed.len() && more.is_some()
        };
        fits(op.inputs.len(), self.inputs, &self.more_inputs)
            && fits(op.outputs.len(), self.outputs, &self.more_outputs)
    }

    /// Each input of `op` with its description.
    pub(crate) fn inputs_of<'m>(
        &self,
        op: OpView<'m>,
    ) -> impl Iterator<Item = (&Operand, &'m Value<'m>)> {
        described(self.inputs, self.more_inputs.as_ref(), op.input_values())
    }

    /// Each result of `op` with its description.
    pub(crate) fn outputs_of<'m>(
        &self,
        op: OpView<'m>,
    ) -> impl Iterator<Item = (&Operand, &'m Value<'m>)> {
        described(self.outputs, self.more_outputs.as_ref(), op.output_values())
    }

    /// The row that `op`'s types match.
    pub(crate) fn row_of(&self, op: OpView<'_>) -> Option<&'static Row> {
        self.rows.iter().find(|row| {
            let fits =
                |(operand, value): (&Operand, &Value<'_>)| row.fits(operand, value, &op.attr);
            self.inputs_of(op).all(fits) && self.outputs_of(op).all(fits) && row.fits_acc(&op.attr)
        })
    }
}

fn described<'s, T>(
    fixed: &'s [Operand],
    more: Option<&'s Operand>,
    values: impl Iterator<Item = T>,
) -> impl Iterator<Item = (&'s Operand, T)> {
    values.enumerate().map_while(move |(index, value)| Some((fixed.get(index).or(more)?, value)))
}

impl Row {
    /// The type that this row gives `operand`, unless any will do.
    pub(crate) fn dtype(&self, operand: &Operand, attr: &Attr) -> Option<DType> {
        match (operand.dtype, attr) {
            (TypeOf::Column(column), _) => Some(self.types[column]),
            (TypeOf::Always(dtype), _) => Some(dtype),
            (TypeOf::Multiplier, Attr::Rescale { scale32: true, .. }) => Some(DType::I32),
            (TypeOf::Multiplier, _) => Some(DType::I16),
            (TypeOf::Any, _) => None,
        }
    }

    pub(crate) fn fits(&self, operand: &Operand, value: &Value<'_>, attr: &Attr) -> bool {
        self.dtype(operand, attr).is_none_or(|dtype| dtype == value.dtype)
    }

    pub(crate) fn fits_acc(&self, attr: &Attr) -> bool {
        attr.acc_type().is_none_or(|acc| Some(&acc) == self.types.last())
    }
}
