//! Which operators and types the U55 has, and the limits that need no module of their own:
//! `SupportedDtypes` and `OperatorQuery` in `ethos_u55_constraints.cpp`.

use super::limits::*;
use crate::ir::{DType, OpKind, OpView, element_count};

/// The types that an operator's first operand may have, or `None` if the U55 lacks the operator.
pub(crate) const fn input_types(kind: OpKind) -> Option<&'static [DType]> {
    use OpKind::*;
    Some(match kind {
        ArgMax | MatMul => INT8,
        Abs | Add | Sub | Maximum | Minimum | Clz | ReduceSum => INT32,
        ArithmeticRightShift | LogicalLeftShift => INT32,
        AvgPool2d | MaxPool2d | ReduceMax | ReduceMin => NARROW,
        Conv2d | Conv3d | DepthwiseConv2d | TransposeConv2d => NARROW,
        Clamp | Table | Resize => NARROW,
        Cast | Mul | Negate => STORED,
        Concat | Pad | Reshape | Reverse | Slice | Tile | Transpose => STORED,
        Variable | VariableRead | VariableWrite => STORED,
        Rescale => RESCALED,
        Const | ConstShape | Identity => COPIED,
        _ => return None,
    })
}

/// Why an ARGMAX does not compile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ArgMaxLimit {
    NotLastAxis,
    Classes(i32),
    /// The product of the axes before the last three.
    Batch(u64),
}

pub(crate) fn argmax_limit(op: OpView<'_>) -> Option<ArgMaxLimit> {
    let dims = &op.input(0).dims;
    let classes = *dims.last()?;
    if !acts_on_last_axis(op) {
        Some(ArgMaxLimit::NotLastAxis)
    } else if classes > MAX_ARGMAX_CLASSES {
        Some(ArgMaxLimit::Classes(classes))
    } else {
        Some(batch(dims)).filter(|&batch| batch > 1).map(ArgMaxLimit::Batch)
    }
}

/// Whether a REVERSE is left on the channel axis, which the NPU cannot write backwards.
///
/// Vela reshapes the axis onto the width only when the tensor has to be reshaped anyway.
pub(crate) fn reverses_channels(op: OpView<'_>) -> bool {
    let dims = &op.input(0).dims;
    acts_on_last_axis(op) && dims.len() <= 4 && batch(dims) == 1
}

/// Whether the first operand is a single element that the command stream fails to broadcast.
///
/// Only the NPU's second input broadcasts. With more than four axes, Vela often fails to see that
/// the operands have to change places. Narrow constants go into a register instead.
pub(crate) fn misplaces_scalar(op: OpView<'_>) -> bool {
    use OpKind::*;
    matches!(op.kind, Add | Sub | Mul | Maximum | Minimum | ArithmeticRightShift | LogicalLeftShift)
        && op.output().rank() > 4
        && op.output().element_count() != Some(1)
        && op.input(0).element_count() == Some(1)
        && !(op.input(0).is_constant() && NARROW.contains(&op.input(0).dtype))
}

/// The first of a convolution's weights and bias that is not a constant, as an operand index.
pub(crate) fn runtime_parameter(conv: OpView<'_>) -> Option<usize> {
    [1, 2].into_iter().find(|&operand| !conv.input(operand).is_constant())
}

pub(crate) fn acts_on_last_axis(op: OpView<'_>) -> bool {
    op.attr.axis().is_some_and(|axis| axis as usize + 1 == op.input(0).rank())
}

/// The product of the axes before the last three. The NPU handles one such index at a time.
pub(crate) fn batch(dims: &[i32]) -> u64 {
    element_count(&dims[..dims.len().saturating_sub(3)]).unwrap_or(u64::MAX)
}
