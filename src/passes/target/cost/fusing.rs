//! Which RESCALEs cost nothing, because a neighbour applies them.

use crate::ir::{DType, OpKind, OpView};
use crate::target::GraphView;
use crate::target::limits::NARROW;

/// Whether the NPU's elementwise unit runs `kind`.
pub(crate) fn is_arithmetic(kind: OpKind) -> bool {
    use OpKind::*;
    matches!(kind, Abs | Clz | Negate) || is_binary(kind)
}

pub(super) fn is_binary(kind: OpKind) -> bool {
    use OpKind::*;
    matches!(kind, Add | ArithmeticRightShift | LogicalLeftShift | Maximum | Minimum | Mul | Sub)
}

/// A back end's choice, for one graph.
pub(crate) trait Fusing {
    /// The operator that takes over `rescale` as the scaling of its own result.
    fn host_before(&self, rescale: OpView<'_>) -> Option<OpView<'_>>;

    /// Whether every reader takes over `rescale` as the scaling of an operand.
    fn fuses_forward(&self, rescale: OpView<'_>) -> bool;
}

/// What the hardware offers, judged by kinds and types alone.
pub(crate) struct PlainFusion<'g>(pub GraphView<'g>);

impl PlainFusion<'_> {
    fn widens(op: OpView<'_>) -> bool {
        op.kind == OpKind::Rescale
            && NARROW.contains(&op.input(0).dtype)
            && op.output().dtype == DType::I32
            && op.input(1).dims[..] == [1]
    }

    /// Whether `op` can read both operands as they were before they were widened.
    fn reads_narrow(&self, op: OpView<'_>) -> bool {
        use OpKind::*;
        matches!(op.kind, Add | Sub | Mul | Maximum | Minimum)
            && op.inputs[..2].iter().all(|&input| self.0.source(input).is_some_and(Self::widens))
    }
}

impl Fusing for PlainFusion<'_> {
    fn host_before(&self, rescale: OpView<'_>) -> Option<OpView<'_>> {
        use OpKind::*;
        let is_uniform = rescale.input(1).dims[..] == [1];
        self.0.feeder(rescale.inputs[0]).filter(|&host| match host.kind {
            Conv2d | Conv3d | DepthwiseConv2d | TransposeConv2d => true,
            MatMul | ReduceSum | Table => is_uniform && host.output().dtype == DType::I32,
            // Arithmetic on int32 can shift its result, but not multiply it.
            kind if is_arithmetic(kind) && is_uniform => {
                let shifts = rescale.input(1).int(0).is_some_and(|it| it.count_ones() == 1);
                shifts || host.input(0).dtype != DType::I32 || self.reads_narrow(host)
            }
            _ => false,
        })
    }

    fn fuses_forward(&self, rescale: OpView<'_>) -> bool {
        let takes =
            |(_, op): (_, OpView<'_>)| op.kind == OpKind::ReduceSum || self.reads_narrow(op);
        Self::widens(rescale) && {
            let result = self.0.renamed(rescale.outputs[0]);
            !self.0.wiring.is_output(result) && self.0.readers(result).all(takes)
        }
    }
}
