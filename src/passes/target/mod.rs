//! The NPUs, and what the passes know of a back end for them.
//!
//! The limits assume valid TOSA with static shapes. They are the hardware's, as far as Vela 5.2.0
//! uses it, and every back end takes at least what is within them. Each file names its source in
//! Vela's `ethosu/regor`, and `vela-fixtures/limits` confirms each limit from both sides. `check`
//! turns the limits into findings, and `rewrite` repairs what is beyond them.

pub(crate) mod backend;
pub(crate) mod cost;
pub(crate) mod limits;
pub(crate) mod resize;
pub(crate) mod transposition;
pub(crate) mod window;

mod graph;
mod merged_transposes;
mod npu;
mod operators;
mod workload;

pub use crate::isa::{Accelerator, Family, UnknownAccelerator};
pub(crate) use graph::{Edge, GraphView, HORIZON, is_erased, is_same_shape};
pub use npu::{Npu, Target, VelaVersion};
pub(crate) use operators::{
    ArgMaxLimit, acts_on_last_axis, argmax_limit, batch, input_types, misplaces_scalar,
    reverses_channels, runtime_parameter,
};
pub(crate) use workload::npu_operations;

use crate::ir::{Attr, DType, OpKind, OpView};

/// Whether Vela compiles `op` and, as far as anyone knows, to what TOSA means by it.
///
/// This looks at the operator and its operands alone. An int48 convolution and its RESCALE count
/// as native, though they compile only as a pair. So does an operator that a RESHAPE alone repairs:
/// see [`misplaces_scalar`].
pub(crate) fn is_native(op: OpView<'_>) -> bool {
    compiles(op) && !departs(op)
}

/// The same without a MUL whose shift is not a constant, which Vela can at times work out.
pub(crate) fn is_within_limits(op: OpView<'_>) -> bool {
    is_native(op) && (op.kind != OpKind::Mul || op.input(2).is_constant())
}

/// Whether Vela accepts `op`, on the same terms, rightly or wrongly.
pub(crate) fn compiles(op: OpView<'_>) -> bool {
    use OpKind::*;
    let Some(types) = input_types(op.kind) else { return false };
    let typed = op.input_values().next().or(op.output_values().next());
    if typed.is_some_and(|value| !types.contains(&value.dtype)) {
        return false;
    }
    match op.kind {
        Cast => {
            let to = op.output().dtype;
            limits::STORED.contains(&to) && to != op.input(0).dtype
        }
        AvgPool2d | MaxPool2d | Conv2d | Conv3d | DepthwiseConv2d | TransposeConv2d | Resize
            if window::excess_channels(op).is_some() =>
        {
            false
        }
        ArgMax => argmax_limit(op).is_none(),
        AvgPool2d => window::stride_limit(op, false).is_none() && !window::pads_large_average(op),
        MaxPool2d => window::stride_limit(op, false).is_none(),
        Conv2d | Conv3d | DepthwiseConv2d | TransposeConv2d => {
            runtime_parameter(op).is_none()
                && window::has_flat_kernel(op)
                && window::stride_limit(op, false).is_none()
                && transposition::oversized(op).is_none()
        }
        MatMul | ReduceSum | Transpose => transposition::oversized(op).is_none(),
        Resize => resize::lowering(op).is_ok(),
        Reverse => !reverses_channels(op),
        Table => op.input(1).is_constant(),
        _ => true,
    }
}

/// Whether Vela's command stream departs from TOSA for some value of the operands' types. `op` has
/// to compile. Each case has an entry in `faults`, but for the CAST from int32.
fn departs(op: OpView<'_>) -> bool {
    match op.kind {
        OpKind::Cast => op.output().dtype.bits() < op.input(0).dtype.bits(),
        OpKind::ArithmeticRightShift => op.attr == Attr::Shift { round: false },
        OpKind::Mul => rounds_twice(op),
        OpKind::Reverse => op.input(0).dtype == DType::I32,
        OpKind::AvgPool2d
        | OpKind::MaxPool2d
        | OpKind::Conv2d
        | OpKind::Conv3d
        | OpKind::DepthwiseConv2d
        | OpKind::TransposeConv2d => window::has_large_kernel(op),
        OpKind::Resize => !resize::is_faithful(op),
        _ => false,
    }
}

/// Whether a MUL shifts so far that the double rounding which Vela selects differs from TOSA's.
pub(crate) fn rounds_twice(mul: OpView<'_>) -> bool {
    mul.input(2).int(0).is_some_and(|shift| shift > limits::MAX_SINGLE_ROUND_SHIFT)
}
