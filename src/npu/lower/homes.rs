//! Finds where each value had best be written: in the output, CONCAT or PAD that it ends up in.

use super::{Lowering, dims, element};
use crate::ir::{DType, OpKind, OpView, ValueId};
use crate::npu::build::{Array, Shape, in_order, inverse};

/// A CONCAT is alive as a whole from its first operand on. An operand that comes more than so many
/// convolutions earlier, as over a U-Net's skip connection, is better off copied later.
const LONGEST_WAIT: usize = 8;

pub(super) fn perms(op: OpView<'_>) -> Shape {
    op.attr.perms().iter().map(|&axis| axis as usize).collect()
}

/// Where the operand of a PAD starts in its result.
pub(super) fn pad_start(op: OpView<'_>) -> Shape {
    op.input(1).ints().step_by(2).map(|before| before as usize).collect()
}

/// The place of each operand of a CONCAT within `whole`.
pub(super) fn parts(op: OpView<'_>, whole: &Array) -> Vec<(ValueId, Array)> {
    let (axis, mut end) = (op.attr.axis().unwrap_or(0) as usize, 0);
    let part = |&id: &ValueId| {
        let start = end;
        end += op.block[id].dims[axis] as usize;
        (id, whole.cut(axis, start..end))
    };
    op.op.inputs.iter().map(part).collect()
}

impl Lowering<'_> {
    pub(super) fn find_homes(&mut self, outputs: &[Array]) {
        let (source, block) = (self.source, self.source.block);
        // For each value: the order in which its axes will lie, and the convolutions before it.
        let (mut orders, mut times) =
            (vec![None::<Shape>; block.values.len()], vec![0; block.values.len()]);
        let mut now = 0;
        for (_, op) in source.ops() {
            let first = orders[op.inputs[0].index()].clone();
            let is_layer = !op.attr.stride().is_empty();
            now += usize::from(is_layer);
            times[op.outputs[0].index()] = now;
            orders[op.outputs[0].index()] = match op.kind {
                OpKind::Transpose => {
                    let moved = inverse(&perms(op));
                    let order = first.unwrap_or_else(|| in_order(moved.len()));
                    Some(order.iter().map(|&axis| moved[axis]).collect())
                }
                OpKind::Reshape | OpKind::MatMul | OpKind::Resize | OpKind::ArgMax => None,
                _ => first.filter(|_| !is_layer),
            };
        }

        let offer = |homes: &mut [Option<Array>], value: ValueId, place: Option<Array>| {
            let home = &mut homes[value.index()];
            *home = home.take().or(place);
        };
        for (&id, port) in block.outputs.iter().zip(outputs) {
            offer(&mut self.homes, id, Some(port.clone()));
        }
        for (_, op) in source.ops().rev() {
            let (first, result) = (op.inputs[0], op.outputs[0].index());
            if matches!(op.kind, OpKind::Concat | OpKind::Pad) && !source.is_folded_pad(op) {
                let (shape, element) = (dims(op.output()), element(op.output().dtype));
                let order = orders[result].take().unwrap_or_else(|| in_order(shape.len()));
                self.homes[result]
                    .get_or_insert_with(|| self.build.tensor_in(&order, &shape, element));
            }
            let Some(home) = self.homes[result].clone() else { continue };
            // Two wide results of one int8 tensor are each looked up from that.
            let is_looked_up =
                |id: ValueId| block[id].dtype != DType::I8 && self.curves.is_tabulated(id);
            let place = match op.kind {
                _ if is_looked_up(op.outputs[0]) => None,
                OpKind::Reshape | OpKind::Identity => home.reshaped(&dims(op.input(0))),
                OpKind::Transpose => Some(home.permuted(&inverse(&perms(op)))),
                OpKind::Pad => Some(home.slice(&pad_start(op), &dims(op.input(0)))),
                OpKind::Concat => {
                    let is_port = outputs.iter().any(|port| port.tensor == home.tensor);
                    for (id, part) in parts(op, &home) {
                        let is_near = is_port || times[result] - times[id.index()] <= LONGEST_WAIT;
                        offer(&mut self.homes, id, is_near.then_some(part));
                    }
                    None
                }
                _ => None,
            };
            offer(&mut self.homes, first, place);
        }
    }
}
