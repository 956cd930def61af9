//! Copies a broadcast constant, such as a per-channel gain, from flash to SRAM before it is used.
//!
//! The NPU reads a broadcast operand again for each element of the result, and flash is many times
//! slower. The copy is an operator that changes nothing and that Vela does not fold.

use super::Rewrite;
use crate::ir::{DType, OpKind, ValueId};
use crate::optimize::emit::Emitter;
use crate::optimize::graph::Graph;
use crate::optimize::{cone, cost, trial};

pub(super) const REWRITE: Rewrite =
    Rewrite { name: "stage-constant", summary: "broadcast constant copied to SRAM first", apply };

fn apply(graph: &mut Graph<'_>, value: ValueId) -> bool {
    let Some(op) = graph.producer(value).filter(|op| cost::is_arithmetic(op.kind)) else {
        return false;
    };
    let (operands, dims) = (cone::lanes(op).unwrap_or_default().to_vec(), op.output().dims.clone());
    let size = op.output().element_count();
    let is_broadcast = |&side: &usize| {
        let count = graph.block[operands[side]].element_count();
        count > Some(1) && count < size
    };
    let sides: Vec<usize> = (0..operands.len()).filter(is_broadcast).collect();
    trial::best_of(graph, value, sides, |emit, side| {
        let mut operands = operands.clone();
        // Behind a RESCALE that Vela fuses, it is the narrow constant that gets read.
        operands[side] = match emit.graph.made_by(operands[side], OpKind::Rescale) {
            Some(rescale) => {
                let copy = staged(emit, rescale.inputs[0])?;
                emit.repeat(operands[side], &[copy], &emit.dims(copy), None)?
            }
            None => staged(emit, operands[side])?,
        };
        emit.repeat(value, &operands, &dims, None)
    })
}

fn staged(emit: &mut Emitter<'_, '_>, value: ValueId) -> Option<ValueId> {
    let source = emit.graph.made_by(value, OpKind::Reshape).map_or(value, |op| op.inputs[0]);
    if !emit.graph.block[source].is_constant() {
        return None;
    }
    Some(match emit.dtype(value) {
        DType::I32 => {
            let zero = emit.scalar(DType::I32, value, 0);
            emit.sum(value, zero)
        }
        dtype => {
            let (lo, hi) = dtype.bounds()?;
            emit.clamp(value, lo, hi)
        }
    })
}
