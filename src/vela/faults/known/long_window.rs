use crate::faults::fault::{Detector, Fault, Place, Scope, Symptom};
use crate::faults::pieces;
use crate::fusion::Fusion;
use crate::ir::OpKind::*;
use crate::ir::OpView;
use crate::target;
use crate::target::limits::MAX_AXIS;
use crate::target::window::{Sweep, stays_depthwise};

pub(super) const FAULT: Fault = Fault {
    code: "U136",
    name: "long-window",
    summary: "A convolution or pool along more than 65,536 positions is cut into the wrong blocks.",
    explanation: "Vela makes one operation of each block of such a result, and works out the \
        block's input as for a plain convolution. It leaves out the dilation and the upsampling \
        of a transposed convolution. A depthwise convolution or a pool reads the first channels \
        for every block of channels. A few seconds of raw audio are that long.",
    cause: "`DecomposeBlocks` in `scheduler_decompose.cpp`",
    scope: Scope::Always,
    example: "\
%y: i32[1,1,65535,1] = conv2d %x: i8[1,1,65537,1], i8[1,1,2,1](3, -5), i32(7), i8(0), i8(0) {dilation = [1, 2]}
output %y",
    remedy: "compute the result in pieces of up to 65,536 positions, and join them",
    detector: Detector::Op(
        &[AvgPool2d, Conv2d, Conv3d, DepthwiseConv2d, MaxPool2d, TransposeConv2d],
        detect,
    ),
};

/// Vela's blocks have at least this many channels.
const BLOCK_DEPTH: i32 = 16;

fn detect<'g>(op: OpView<'g>, vela: &Fusion<'g>) -> Option<Symptom> {
    let sweeps = Sweep::both(op);
    let length = |sweep: Sweep| match op.kind {
        TransposeConv2d => sweep.output.max(sweep.input * sweep.stride),
        _ => sweep.output.max(sweep.input),
    };
    let long = (0..2).find(|&at| length(sweeps[at]) > MAX_AXIS && sweeps[at].output > 1)?;
    let sweeps_any = |is: fn(Sweep) -> bool| sweeps.into_iter().map(Sweep::simplified).any(is);
    let is_per_channel = matches!(op.kind, AvgPool2d | MaxPool2d) || stays_depthwise(op);
    let forgotten = if op.kind == TransposeConv2d && sweeps_any(|it| it.stride > 1) {
        "the stride"
    } else if sweeps_any(|it| it.dilation > 1 && it.output > 1) {
        "the dilation"
    } else if is_per_channel && op.input(0).dims[3] > BLOCK_DEPTH {
        "the channels after the first block"
    } else {
        return None;
    };
    let axis = op.output().rank() - 3 + long;
    target::is_native(op).then(|| {
        Symptom::new(
            format!("Vela splits this {} wrongly", op.kind.spec_name()),
            Place::Operand(0),
            format!("past {MAX_AXIS} positions it forgets {forgotten}"),
            pieces::cure(op, vela, axis, length(sweeps[long])),
        )
    })
}
