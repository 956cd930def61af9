//! Shares a model's operators out between the NPU and the CPU.
//!
//! [`state`] makes the model a pure function, [`constants`] computes what needs no input,
//! [`placement`] gives each operator a processor, and [`stages`] groups the NPU's operators into as
//! few command streams as their dependencies allow.

pub(super) mod constants;
pub(super) mod placement;
pub(super) mod stages;
pub(super) use crate::variables as state;

use crate::ir::{Block, DType, OpId, OpView, Wiring};

/// Whether a tensor of this type can pass between the CPU and a command stream.
pub(super) fn can_cross(dtype: DType) -> bool {
    matches!(dtype, DType::Bool | DType::I8 | DType::I16 | DType::I32)
}

/// The live operators of `block` that do more than declare a constant, in an order of execution.
fn computing(block: &Block<'_>, wiring: &Wiring) -> Vec<OpId> {
    let is_literal = |op: OpView<'_>| {
        op.inputs.is_empty() && op.output_values().all(|result| result.is_constant())
    };
    let computes = |&op: &OpId| wiring.is_live(op) && !is_literal(block.view(op));
    wiring.order().iter().copied().filter(computes).collect()
}
