use crate::faults::fault::{Cure, Detector, Fault, Place, Scope, Symptom};
use crate::fusion::Fusion;
use crate::ir::{OpKind, OpView};
use crate::spec::typed;

pub(super) const FAULT: Fault = Fault {
    code: "U114",
    name: "lost-zero-point",
    summary: "A convolution loses its input zero point to the PAD in front of it.",
    explanation: "Vela turns a PAD with zeros into the convolution's own padding, and lets the \
        convolution read the PAD's operand, which has no zero point. The command stream then sets \
        the input zero point to 0.",
    cause: "`ReplacePadByExplicitPadding` in `graphir_optimiser.cpp`",
    scope: Scope::Always,
    example: "\
%padded: i8[1,4,4,2] = pad %x: i8[1,2,2,2], shape(0, 0, 1, 1, 1, 1, 0, 0), i8(0)
%y: i32[1,2,2,2] = conv2d %padded, i8[2,3,3,2](1, -2, 3, ...), i32(5), i8(7), i8(0) {pad = [0, 0, 0, 0], stride = [1, 1], dilation = [1, 1], acc_type = i32}
output %y",
    remedy: "put a copy between the two operators, such as a TILE by all ones",
    detector: Detector::Op(&[OpKind::Conv2d, OpKind::DepthwiseConv2d], detect),
};

fn detect<'g>(op: OpView<'g>, vela: &Fusion<'g>) -> Option<Symptom> {
    vela.folded_pad(op)?;
    let zero_point = typed::Convolution::of(op)?.input_zp.scalar();
    (zero_point != 0).then(|| {
        let message = format!("Vela drops the input zero point of this {}", op.kind.spec_name());
        let label = format!("this is {zero_point}, and the command stream has 0");
        Symptom::new(message, Place::Operand(3), label, Cure::before(op, vela))
    })
}
