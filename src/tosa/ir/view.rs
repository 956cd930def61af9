//! An operator seen together with its operands.

use super::{Block, Op, OpId, Value};

/// An operator and the block that holds its values. It dereferences to the operator.
#[derive(Clone, Copy)]
pub(crate) struct OpView<'m> {
    pub block: &'m Block<'m>,
    pub op: &'m Op<'m>,
}

impl Block<'_> {
    pub(crate) fn view(&self, id: OpId) -> OpView<'_> {
        OpView { block: self, op: &self[id] }
    }
}

impl<'m> OpView<'m> {
    /// Panics if there is no such operand, so check the arity first.
    pub(crate) fn input(self, index: usize) -> &'m Value<'m> {
        &self.block[self.op.inputs[index]]
    }

    /// The first result. Panics if there is none.
    pub(crate) fn output(self) -> &'m Value<'m> {
        &self.block[self.op.outputs[0]]
    }

    pub(crate) fn input_values(self) -> impl ExactSizeIterator<Item = &'m Value<'m>> + Clone {
        self.op.inputs.iter().map(move |&id| &self.block[id])
    }

    pub(crate) fn output_values(self) -> impl ExactSizeIterator<Item = &'m Value<'m>> + Clone {
        self.op.outputs.iter().map(move |&id| &self.block[id])
    }
}

impl<'m> std::ops::Deref for OpView<'m> {
    type Target = Op<'m>;

    fn deref(&self) -> &Op<'m> {
        self.op
    }
}
