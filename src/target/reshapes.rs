//! Operators that go wrong next to a RESHAPE.
//!
//! Vela erases a RESHAPE by letting both sides share one tensor, which keeps only one of the
//! shapes. Some later steps take that shape for the operator's own.

use super::fusion::Scaling;
use super::graph::{Graph, is_erased, is_same_shape};
use super::hazards::Side;
use super::resize::{self, Lowering};
use crate::ir::{OpKind, OpView, ValueId};

impl<'g> Graph<'g> {
    /// The side on which Vela gives `op` the shape from beyond a RESHAPE.
    pub(crate) fn confuses_shapes(self, op: OpView<'g>) -> Option<Side> {
        use OpKind::*;
        let operand = |found: bool| found.then_some(Side::Operand);
        let result = |found: bool| found.then_some(Side::Result(op.outputs[0]));
        match op.kind {
            // It becomes a maximum between two negations.
            ReduceMin => operand(self.has_other_shape(op.inputs[0]))
                .or_else(|| result(self.sole_reader(op.outputs[0]).is_some_and(is_erased))),
            Add | Sub | Mul | Maximum | Minimum | ArithmeticRightShift | LogicalLeftShift => {
                // Only one operand can broadcast, so the first is expanded beforehand.
                let both = (0..2).all(|index| op.input(index).dims != op.output().dims);
                operand(both && (self.has_other_shape(op.inputs[0]) || self.fuses_across(op)))
            }
            Resize if resize::lowering(op) == Ok(Lowering::Copy) => {
                operand(self.has_other_shape(op.inputs[0]))
            }
            Rescale => {
                let unsigned = Scaling::of(op).is_some_and(|it| it.to.unsigned);
                let is_reshaped = || self.sole_reader(op.outputs[0]).is_some_and(changes_shape);
                operand(self.is_fused_between_reshapes(op) || self.is_fused_between_columns(op))
                    .or_else(|| result(unsigned && is_reshaped()))
                    .or_else(|| self.copied_across(op).map(Side::Result))
            }
            _ => None,
        }
    }

    /// Whether another reader of `value`, or of what it renames, reshapes the same tensor.
    fn has_other_shape(self, value: ValueId) -> bool {
        let branches_off = |(_, reader): (_, OpView<'_>)| {
            is_erased(reader)
                && reader.output().dims != self.block[value].dims
                && self.aliases(value).all(|alias| alias != reader.outputs[0])
        };
        self.aliases(value).any(|alias| self.readers(alias).any(branches_off))
    }

    /// Whether `op` takes over a RESCALE of its first operand from beyond a RESHAPE.
    fn fuses_across(self, op: OpView<'_>) -> bool {
        let alone = |it: Scaling| it.is_by_one() && it.from.dtype == it.to.dtype;
        let is_fused = |it: Scaling| alone(it) || self.operand_scaling(op).is_some();
        self.source(op.inputs[0]).is_some_and(|rescale| {
            rescale.output().dims != op.input(0).dims && Scaling::of(rescale).is_some_and(is_fused)
        })
    }

    /// The result of `rescale`, if its copies write their readers' shape but read their own.
    fn copied_across(self, rescale: OpView<'g>) -> Option<ValueId> {
        let last = self.last_merged(rescale);
        let read = &self.block[self.copies_for_readers(last)?].dims;
        let differs = !is_same_shape(read, &rescale.output().dims);
        (differs && self.host_before(rescale).is_none() && !self.fuses_forward(last))
            .then_some(last.outputs[0])
    }

    /// The same fault as [below](Self::is_fused_between_reshapes), with shapes of Vela's own making:
    /// ARGMAX writes, and a REDUCE_MAX along the last axis reads, a tensor of one channel.
    fn is_fused_between_columns(self, rescale: OpView<'g>) -> bool {
        let reads_column = |(op, _): (OpView<'_>, _)| {
            op.kind == OpKind::ReduceMax && op.attr.axis() == Some(op.input(0).rank() as i32 - 1)
        };
        self.follower(rescale).is_some_and(reads_column)
            && self.host_before(rescale).is_some_and(|host| host.kind == OpKind::ArgMax)
    }

    /// Whether fusing `rescale` leaves a tensor that is written and read in one shape, and so is
    /// stored in padded bricks, but is allocated for the shape between two RESHAPEs.
    fn is_fused_between_reshapes(self, rescale: OpView<'g>) -> bool {
        let row = |dims: &'g [i32]| dims.iter().rev().chain(&[1, 1]).take(2);
        let Some(writer) = self.source(rescale.inputs[0]).filter(|it| it.kind != OpKind::Const)
        else {
            return false;
        };
        let written = &writer.output().dims;
        if row(written).eq(row(&rescale.input(0).dims)) {
            return false;
        }
        let last = self.last_merged(rescale);
        self.follower(last).is_some_and(|(_, read)| row(written).eq(row(&self.block[read].dims)))
            && self.fuses_forward(last)
    }
}

fn changes_shape(op: OpView<'_>) -> bool {
    is_erased(op) && op.input(0).dims != op.output().dims
}
