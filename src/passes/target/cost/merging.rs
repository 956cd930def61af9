//! What merges into a neighbour, and how the tensors that are left are stored.

use std::ops::Deref;

use super::fusing::{Fusing, is_arithmetic, is_binary};
use super::machine::Machine;
use super::pass::{self, End, Place, count};
use crate::ir::{DType, OpKind, OpView, Value, ValueId};
use crate::target::{GraphView, is_erased};

fn is_pointwise(kind: OpKind) -> bool {
    use OpKind::*;
    is_arithmetic(kind) || matches!(kind, Cast | Clamp | Rescale | Table)
}

/// A tensor is stored in bricks only if all that read and write it agree on these.
fn width_and_depth(dims: &[i32]) -> [i32; 2] {
    [1, 0].map(|axis| dims.iter().rev().nth(axis).copied().unwrap_or(1))
}

/// A graph on its way to one NPU. It dereferences to the graph.
#[derive(Clone, Copy)]
pub(super) struct Merging<'g> {
    pub graph: GraphView<'g>,
    pub fusion: &'g dyn Fusing,
    pub machine: &'static Machine,
}

impl<'g> Deref for Merging<'g> {
    type Target = GraphView<'g>;

    fn deref(&self) -> &GraphView<'g> {
        &self.graph
    }
}

impl<'g> Merging<'g> {
    pub(super) fn end(self, id: ValueId) -> End {
        use OpKind::*;
        let keeps_shape = |op: OpView<'g>| match op.kind {
            kind if is_pointwise(kind) => !pass::is_shallow(&op.output().dims) || self.is_tied(op),
            ReduceSum => self.block[self.operand(op, 0)].dtype != DType::I32,
            Transpose | MatMul if !is_erased(op) => false,
            Reshape | Transpose => {
                width_and_depth(&op.input(0).dims) == width_and_depth(&op.output().dims)
            }
            Slice | Concat | Pad => {
                let on_a_brick = |part: &Value<'_>| {
                    part.dims.last().is_some_and(|depth| depth % pass::BRICK == 0)
                };
                op.input(0).dims.last() == op.output().dims.last()
                    || on_a_brick(op.input(0)) && on_a_brick(op.output())
            }
            _ => true,
        };
        let is_kept_by = |op: OpView<'g>| keeps_shape(op) && !self.renames_output(op);
        let value = &self.block[id];
        let place = if self.is_known(id) {
            if value.element_count() == Some(1) { Place::FlashScalar } else { Place::Flash }
        } else if !self.wiring.is_output(id)
            && self.source(id).is_some()
            && self.producer(id).is_some_and(|op| op.kind == ReduceSum || keeps_shape(op))
            && self.readers(id).all(|(_, op)| is_kept_by(op))
        {
            Place::SramBricks
        } else {
            Place::Sram
        };
        (value.dtype, place)
    }

    fn renames_output(self, op: OpView<'g>) -> bool {
        is_erased(op) && self.wiring.is_output(op.outputs[0])
    }

    /// Whether a RESHAPE needs memory of its own.
    pub(super) fn has_to_copy(self, op: OpView<'g>) -> bool {
        let input = op.inputs[0];
        let is_fixed = self.source(input).is_none_or(|source| source.inputs.is_empty());
        self.wiring.consumers(input).len() > 1 && op.input(0).dims != op.output().dims
            || (is_fixed || self.is_output(input)) && self.renames_output(op)
    }

    /// Whether a pointwise operator has to keep its shape.
    pub(super) fn is_tied(self, op: OpView<'g>) -> bool {
        let ties = |operand: ValueId| {
            let elements = count(&self.block[operand].dims);
            elements > 1.0 && elements < count(&op.output().dims)
                || self.producer(operand).is_some_and(|slice| self.is_read_in_place(slice))
        };
        op.kind == OpKind::Rescale && op.input(1).dims[..] != [1]
            || self.operands(op).any(ties)
            || self.is_written_in_place(self.last_fused(op).outputs[0])
    }

    /// Whether `op` is a SLICE that its readers do themselves.
    pub(super) fn is_read_in_place(self, op: OpView<'g>) -> bool {
        use OpKind::*;
        let can = |reader: OpView<'g>| {
            !is_erased(reader) && !matches!(reader.kind, Slice | Tile | Transpose)
        };
        op.kind == Slice
            && !self.wiring.is_output(op.outputs[0])
            && self.readers(op.outputs[0]).all(|(_, reader)| can(reader))
    }

    /// Whether the producer of `part` writes it straight into a CONCAT or PAD.
    pub(super) fn is_written_in_place(self, part: ValueId) -> bool {
        use OpKind::*;
        let dims = &self.block[part].dims;
        let can = |op: OpView<'g>| {
            let moves =
                matches!(op.kind, Concat | Const | Pad | Reverse | Slice | Tile | Transpose);
            let is_single = dims.iter().rev().skip(3).all(|&dim| dim == 1);
            let host = self.host(op).kind;
            let is_elementwise = is_arithmetic(host) || host == Cast;
            op.output().dims == *dims && !moves && (is_single || is_elementwise)
        };
        self.sole_reader(part).is_some_and(|reader| matches!(reader.kind, Concat | Pad))
            && self.feeder(part).is_some_and(can)
    }

    /// Whether the operator before takes over `op`.
    pub(super) fn joins_producer(self, op: OpView<'g>) -> bool {
        use OpKind::*;
        if op.kind == Rescale {
            return self.fusion.host_before(op).is_some() && !self.fusion.fuses_forward(op);
        }
        let producer = self.feeder(op.inputs[0]).filter(|_| matches!(op.kind, Clamp | Table));
        let Some(producer) = producer else { return false };
        let is_reshaped = producer.output().dims != op.input(0).dims;
        match self.host(producer).kind {
            Conv2d | Conv3d | DepthwiseConv2d | AvgPool2d | MaxPool2d => {
                let dims = &producer.output().dims;
                !is_reshaped || count(&dims[..dims.len() - 1]) == 1.0
            }
            Transpose => op.input(0).dtype == DType::I8,
            Rescale | Cast | ReduceMax | ReduceMin | ReduceSum => true,
            kind => is_arithmetic(kind),
        }
    }

    /// The operator before that `op` is the scaling of, or else `op`.
    fn host(self, op: OpView<'g>) -> OpView<'g> {
        (op.kind == OpKind::Rescale).then(|| self.fusion.host_before(op)).flatten().unwrap_or(op)
    }

    /// The last operator that merges into `op`, whose result is the one that gets written.
    pub(super) fn last_fused(self, op: OpView<'g>) -> OpView<'g> {
        self.fused(op).last().unwrap_or(op)
    }

    /// `op`, then all that merges into it.
    pub(super) fn fused(self, op: OpView<'g>) -> impl Iterator<Item = OpView<'g>> {
        std::iter::successors(Some(op), move |&op| {
            self.follower(op).map(|(next, _)| next).filter(|&next| self.joins_producer(next))
        })
    }

    pub(super) fn operands(self, op: OpView<'g>) -> impl Iterator<Item = ValueId> {
        (0..=usize::from(is_binary(op.kind))).map(move |index| self.operand(op, index))
    }

    /// The tensor that `op` really reads: that before a RESCALE which it takes over.
    pub(super) fn operand(self, op: OpView<'g>, index: usize) -> ValueId {
        let is_absorbed =
            |&op: &OpView<'g>| op.kind == OpKind::Rescale && self.fusion.fuses_forward(op);
        let rescale = self.source(op.inputs[index]).filter(is_absorbed);
        rescale.map_or(op.inputs[index], |rescale| rescale.inputs[0])
    }
}
