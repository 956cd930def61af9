//! New constants. Small ones are shared; the source's own are never edited or merged.

use smallvec::SmallVec;

use super::rule::{Call, Lowered};
use super::{Emitter, Size};
use crate::ir::{Attr, DType, Dims, Op, OpKind, Value, ValueId};

/// Constants up to this many bytes are made once and shared.
const SHARED_CONSTANT_BYTES: usize = 256;

/// Type, shape and bytes.
pub(super) type Key = (DType, Dims, Vec<u8>);

impl<'a> Emitter<'a> {
    /// A constant tensor. A float is given as its bit pattern.
    pub(in crate::passes::rewrite) fn constant(
        &self,
        dtype: DType,
        dims: &[i32],
        elements: impl IntoIterator<Item = i64>,
    ) -> ValueId {
        let value = Value::tensor("", self.stored(dtype), dims);
        if !self.meter.spend(Size { operators: 0, bytes: value.byte_len().unwrap_or(u64::MAX) }) {
            // The repair is lost already, so the rule just runs on to count the rest.
            return self.add_value(value);
        }
        self.add_constant(value.with_ints(elements))
    }

    /// A constant that stands in for others, and so is not charged to the budget.
    pub(in crate::passes::rewrite) fn folded(
        &self,
        dtype: DType,
        dims: &[i32],
        elements: Vec<i64>,
    ) -> ValueId {
        self.add_constant(Value::tensor("", self.stored(dtype), dims).with_ints(elements))
    }

    /// One element in a tensor of rank `rank`, to be broadcast.
    pub(in crate::passes::rewrite) fn splat(
        &self,
        dtype: DType,
        rank: usize,
        element: i64,
    ) -> ValueId {
        self.constant(dtype, &Dims::from_elem(1, rank), [element])
    }

    /// A zero point, shift, multiplier or padding value: a constant of shape `[1]`.
    pub(in crate::passes::rewrite) fn parameter(&self, dtype: DType, element: i64) -> ValueId {
        self.splat(dtype, 1, element)
    }

    /// A shape operand.
    pub(in crate::passes::rewrite) fn shape(
        &self,
        elements: impl IntoIterator<Item = impl Into<i64>>,
    ) -> ValueId {
        let elements: SmallVec<[i64; 12]> = elements.into_iter().map(Into::into).collect();
        self.add_constant(Value::shape("", &elements))
    }

    /// A constant with the bytes of `value` and another shape. Weights are not copied.
    pub(in crate::passes::rewrite) fn reshaped_constant(
        &self,
        value: ValueId,
        dims: &[i32],
    ) -> ValueId {
        let data = self.draft.borrow().block[value].data.clone();
        self.add_constant(Value { data, ..Value::tensor("", self.dtype(value), dims) })
    }

    /// The constant that `evaluate` makes of `call`, whose operands are constant. The same work on
    /// a large constant is done once.
    pub(in crate::passes::rewrite) fn once(
        &self,
        call: &Call,
        evaluate: impl Fn() -> Lowered,
    ) -> Lowered {
        if !call.inputs.iter().any(|&operand| self.is_large(operand)) {
            return evaluate();
        }
        let likeness = self.likeness(call);
        let known = self.evaluations.borrow().get(&likeness).copied();
        let result = known.map_or_else(evaluate, Ok)?;
        if self.is_constant(result) {
            self.evaluations.borrow_mut().insert(likeness, result);
        }
        Ok(result)
    }

    pub(super) fn is_large(&self, constant: ValueId) -> bool {
        self.draft.borrow().block[constant].data.len() > SHARED_CONSTANT_BYTES
    }

    pub(super) fn add_constant(&self, value: Value<'a>) -> ValueId {
        let key = (value.data.len() <= SHARED_CONSTANT_BYTES)
            .then(|| (value.dtype, value.dims.clone(), value.data.to_vec()));
        if let Some(known) = key.as_ref().and_then(|key| self.constants.borrow().get(key).copied())
        {
            return known;
        }
        let id = self.add_own_constant(value);
        self.constants.borrow_mut().extend(key.map(|key| (key, id)));
        id
    }

    pub(super) fn add_own_constant(&self, value: Value<'a>) -> ValueId {
        let kind = if value.dtype == DType::Shape { OpKind::ConstShape } else { OpKind::Const };
        let id = self.add_value(value);
        self.keep(Op::new(kind, Attr::Empty {}, &[], &[id]));
        id
    }
}
