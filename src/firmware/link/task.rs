//! What the linker is given.

use std::collections::BTreeMap;

use crate::cpu::Kernel;
use crate::firmware::CpuReason;
use crate::firmware::part::Part;
use crate::ir::{Block, BlockId, OpId, OpKind, OpView, ValueId};

/// What has to be done for a graph, in order.
pub(in crate::firmware) enum Task {
    /// `inputs` and `outputs` are the graph's values for the ports of `part`.
    Npu { part: Box<Part>, inputs: Vec<ValueId>, outputs: Vec<ValueId> },
    /// One operator, or a chain of them for one kernel.
    Cpu(Vec<(OpId, CpuReason)>),
    /// An operator that TFLite Micro runs. It needs memory, and is no step of the program.
    Hosted { inputs: Vec<ValueId>, outputs: Vec<ValueId> },
}

/// The tasks of the main graph, and of each that its control flow reaches.
pub(in crate::firmware) type Tasks = BTreeMap<BlockId, Vec<Task>>;

impl Task {
    pub(in crate::firmware) fn part(&self) -> Option<&Part> {
        match self {
            Self::Npu { part, .. } => Some(part),
            Self::Cpu(_) | Self::Hosted { .. } => None,
        }
    }

    /// The values that it reads from memory.
    pub(super) fn operands(&self, block: &Block<'_>) -> Vec<ValueId> {
        let ops: Vec<_> = match self {
            Self::Npu { inputs, .. } | Self::Hosted { inputs, .. } => return inputs.clone(),
            Self::Cpu(ops) => ops.iter().map(|&(op, _)| block.view(op)).collect(),
        };
        match Kernel::of_chain(&ops) {
            _ if is_alias(ops[0]) => vec![ops[0].inputs[0]],
            Ok(kernel) => read_by(&kernel, &ops),
            Err(_) => ops[0].inputs.to_vec(),
        }
    }
}

/// The operands of `kernel`, which computes `ops`.
pub(super) fn read_by(kernel: &Kernel, ops: &[OpView<'_>]) -> Vec<ValueId> {
    let inputs: Vec<_> = ops.iter().flat_map(|op| &op.op.inputs).collect();
    kernel.operands().iter().map(|&index| *inputs[index]).collect()
}

/// Whether the result of `op` has the bytes of its operand.
pub(in crate::firmware) fn is_alias(op: OpView<'_>) -> bool {
    matches!(op.kind, OpKind::Reshape | OpKind::Identity)
}
