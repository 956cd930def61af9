//! What the linker is given.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::cpu::Kernel;
use crate::firmware::CpuReason;
use crate::firmware::part::Part;
use crate::ir::{Block, BlockId, OpId, OpKind, OpView, ValueId};

/// What has to be done for a graph, in order.
#[derive(Clone)]
pub(in crate::firmware) enum Task {
    /// `inputs` and `outputs` are the graph's values for the ports of `part`.
    Npu {
        part: Arc<Part>,
        inputs: Vec<ValueId>,
        outputs: Vec<ValueId>,
    },
    Cpu {
        op: OpId,
        reason: CpuReason,
    },
}

/// The tasks of the main graph, and of each that its control flow reaches.
pub(in crate::firmware) type Tasks = BTreeMap<BlockId, Vec<Task>>;

impl Task {
    /// The values that it reads from memory.
    pub(super) fn operands(&self, block: &Block<'_>) -> Vec<ValueId> {
        let op = match self {
            Self::Npu { part, inputs, .. } => {
                let read = inputs.iter().zip(&part.inputs).filter(|(_, port)| port.size > 0);
                return read.map(|(&value, _)| value).collect();
            }
            Self::Cpu { op, .. } => block.view(*op),
        };
        match Kernel::of(op) {
            _ if is_alias(op) => vec![op.inputs[0]],
            Ok(kernel) => kernel.operands().iter().map(|&index| op.inputs[index]).collect(),
            Err(_) => op.inputs.to_vec(),
        }
    }
}

/// Whether the result of `op` has the bytes of its operand.
pub(super) fn is_alias(op: OpView<'_>) -> bool {
    matches!(op.kind, OpKind::Reshape | OpKind::Identity)
}
