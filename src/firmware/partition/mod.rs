//! Shares a model's operators out between the NPU and the CPU. Vela plays no part in this.
//!
//! [`state`] makes the model a pure function, [`constants`] computes what needs no input,
//! [`placement`] gives each operator a processor, and [`stages`] groups the NPU's operators into as
//! few command streams as their dependencies allow.

pub(super) mod constants;
pub(super) mod placement;
pub(super) mod stages;
pub(super) mod state;

use crate::ir::{DType, OpView};

/// Whether a tensor of this type can pass between the CPU and a command stream.
pub(super) fn can_cross(dtype: DType) -> bool {
    matches!(dtype, DType::Bool | DType::I8 | DType::I16 | DType::I32)
}

/// Whether `op` only declares a constant.
pub(super) fn is_literal(op: OpView<'_>) -> bool {
    op.inputs.is_empty() && op.output_values().all(|result| result.is_constant())
}
