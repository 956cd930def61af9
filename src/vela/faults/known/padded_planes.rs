use crate::edit::{Build, Editor};
use crate::faults::fault::{Cure, Detector, Fault, Place, Scope, Symptom};
use crate::fusion::Fusion;
use crate::ir::{OpId, OpKind, OpView};

pub(super) const FAULT: Fault = Fault {
    code: "U134",
    name: "padded-planes",
    summary: "A CONV3D that pads its depth loses the bias of every second channel.",
    explanation: "A plane of the result that lies wholly in the padding is filled with the bias. \
        Each of the two cores needs the biases of its own channels, and Vela writes only those of \
        the first.",
    cause: "`TryEncodeWeightAndScaleTensor` in `scheduler.cpp`, for scales without weights",
    scope: Scope::TwoCores,
    example: "\
%y: i32[1,4,2,2,2] = conv3d %x: i8[1,2,2,2,2], i8[2,1,1,1,2](1, 2, 3, 4), i32[2](5, 6), i8(7), i8(0) {pad = [1, 1, 0, 0, 0, 0]}
output %y",
    remedy: "pad the depth with a PAD, whose value is the input's zero point",
    detector: Detector::Op(&[OpKind::Conv3d], detect),
};

fn detect(op: OpView<'_>, _: &Fusion<'_>) -> Option<Symptom> {
    (op.attr.pad()[..2] != [0, 0] && op.output().dims[4] > 1).then(|| {
        let message = "Vela gives only one core the bias of this CONV3D";
        Symptom::new(
            message,
            Place::Attribute("pad"),
            "the depth is padded",
            Cure::respell(pad_first),
        )
    })
}

fn pad_first(editor: &mut Editor<'_>, conv: OpId) {
    let op = editor.block().view(conv);
    let (input, zero_point) = (op.inputs[0], op.input(3).int(0).unwrap_or(0));
    let (depth, image) = op.attr.pad().split_at(2);
    let (depth, rest) = ([depth[0], depth[1]], [&[0, 0], image].concat());
    let padded = editor.pad(input, &[[0, 0], depth, [0, 0], [0, 0], [0, 0]], zero_point);
    let result = editor.repeat(conv, |op| {
        op.inputs[0] = padded;
        op.attr.set_pad(rest);
    });
    editor.replace_result(conv, result);
}
