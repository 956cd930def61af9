use crate::faults::fault::{Cure, Detector, Fault, Place, Scope, Symptom};
use crate::fusion::Fusion;
use crate::ir::{OpKind, OpView};
use crate::target::limits::MAX_STRIDE;
use crate::target::window;

pub(super) const FAULT: Fault = Fault {
    code: "U120",
    name: "padded-stride",
    summary: "Vela turns a PAD into the padding of a convolution whose stride allows none.",
    explanation: "A stride above 3 compiles only without padding. A PAD with zeros in front of \
        the convolution would do, but Vela folds it in and then fails.",
    cause: "`ReplacePadByExplicitPadding` in `graphir_optimiser.cpp`, which runs before \
        `UnrollKernelStrides`",
    scope: Scope::Always,
    example: "\
%padded: i8[1,11,11,1] = pad %x: i8[1,9,9,1], shape(0, 0, 1, 1, 1, 1, 0, 0), i8(0)
%y: i32[1,3,3,1] = conv2d %padded, i8[1,3,3,1](1, -2, 3, ...), i32(5), i8(0), i8(0) {stride = [4, 4]}
output %y",
    remedy: "put a copy between the two operators, such as a TILE by all ones",
    detector: Detector::Op(&[OpKind::Conv2d], detect),
};

fn detect<'g>(op: OpView<'g>, vela: &Fusion<'g>) -> Option<Symptom> {
    vela.folded_pad(op).filter(|pad| pad.input(0).dims != pad.output().dims)?;
    let is_padded_too_far =
        window::stride_limit(op, true).is_some() && window::stride_limit(op, false).is_none();
    is_padded_too_far.then(|| {
        let label =
            format!("found {:?}, and the limit with padding is {MAX_STRIDE}", op.attr.stride());
        let message = "Vela fails on a large stride after a PAD";
        Symptom::new(message, Place::Attribute("stride"), label, Cure::before(op, vela))
    })
}
