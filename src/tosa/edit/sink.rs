//! What the builder's methods need from whatever receives their operators.

use crate::ir::{Attr, Block, DType, Dims, NanMode, Op, OpKind, OpView, Value, ValueId};
use crate::spec;

/// Whatever implements this has all of [`Build`](super::Build).
pub(crate) trait Sink<'a> {
    fn type_of(&self, value: ValueId) -> (DType, Dims);

    /// Any operator with one result of type `dtype`, whose shape is [`inferred`].
    fn op(&mut self, kind: OpKind, attr: Attr, inputs: &[ValueId], dtype: DType) -> ValueId;

    /// A CONST or CONST_SHAPE of `value`, which has its data and needs no name.
    fn literal(&mut self, value: Value<'a>) -> ValueId;

    /// An operator whose attribute is empty or holds only a NaN mode.
    fn plain(&mut self, kind: OpKind, inputs: &[ValueId], dtype: DType) -> ValueId {
        let attr = match kind.blank_attr() {
            Attr::Nan { .. } => Attr::Nan { nan_mode: NanMode::Propagate },
            other => other,
        };
        self.op(kind, attr, inputs, dtype)
    }

    /// An operator that works along `axis`.
    fn along(&mut self, kind: OpKind, inputs: &[ValueId], axis: usize, dtype: DType) -> ValueId {
        let axis = i32::try_from(axis).unwrap_or(i32::MAX);
        let attr = match kind.blank_attr() {
            Attr::AxisNan { .. } => Attr::AxisNan { axis, nan_mode: NanMode::Propagate },
            _ => Attr::Axis { axis },
        };
        self.op(kind, attr, inputs, dtype)
    }
}

/// The shape of the results of `op`. Operands that give none give a scalar, which `check` reports.
pub(crate) fn inferred(block: &Block<'_>, op: &Op<'_>) -> Dims {
    let extents = spec::result_dims(OpView { block, op }).into_iter().flatten();
    extents.map(|extent| i32::try_from(extent).unwrap_or(i32::MAX)).collect()
}
