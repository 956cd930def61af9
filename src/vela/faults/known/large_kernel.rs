use crate::faults::fault::{Cure, Detector, Fault, Place, Scope, Symptom};
use crate::fusion::Fusion;
use crate::ir::OpKind::*;
use crate::ir::OpView;
use crate::target::window::{self, KernelLimit};

pub(super) const FAULT: Fault = Fault {
    code: "U144",
    name: "large-kernel",
    summary: "A kernel has more rows or taps than the NPU takes.",
    explanation: "A convolution's kernel may span 64 rows and 4,096 positions, and a pool's 256 \
        rows and 65,536. Vela holds a TFLite model to that, but not a TOSA model, and writes an \
        operation that is past the limits.",
    cause: "`OperatorQuery` in `ethos_u55_constraints.cpp` lacks the limits of `SUPPORTED_OPS.md`",
    scope: Scope::Always,
    example: "\
%y: i32[1,6,1,2] = conv2d %x: i8[1,70,1,1], i8[2,65,1,1](3, -5, 7, ...), i32(7), i8(0), i8(0)
output %y",
    remedy: "exchange the height and the width, or apply the kernel in parts",
    detector: Detector::Lowered(
        &[AvgPool2d, Conv2d, Conv3d, DepthwiseConv2d, MaxPool2d, TransposeConv2d],
        detect,
        rule,
    ),
};

fn detect(op: OpView<'_>, _: &Fusion<'_>) -> Option<Symptom> {
    rule(op)?;
    let ([height, width], KernelLimit { rows, taps }) =
        (window::extent(op), KernelLimit::of(op.kind));
    let message = format!("{}'s kernel is too large for the NPU", op.kind.spec_name());
    let label =
        format!("found {height} by {width}, and the limits are {rows} rows and {taps} positions");
    let place = if matches!(op.kind, AvgPool2d | MaxPool2d) {
        Place::Attribute("kernel")
    } else {
        Place::Operand(1)
    };
    Some(Symptom::new(message, place, label, Cure::Lowering))
}

fn rule(op: OpView<'_>) -> Option<&'static str> {
    window::has_large_kernel(op).then_some(match op.kind {
        AvgPool2d | MaxPool2d => "pool-limits",
        Conv3d => "conv3d",
        TransposeConv2d => "transpose-conv",
        _ => "conv-limits",
    })
}
