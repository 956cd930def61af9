use crate::edit::{Build, Editor};
use crate::faults::fault::{Cure, Detector, Fault, Place, Scope, Subject, Symptom};
use crate::fusion::Fusion;
use crate::ir::{DType, HashMap, OpId, OpKind, OpView};

pub(super) const FAULT: Fault = Fault {
    code: "U138",
    name: "shared-border",
    summary: "The border of a transposed convolution gets the bias of another convolution.",
    explanation: "Where `out_pad` is positive, the result is the bias alone. Vela fills that in \
        with a depthwise convolution whose weights are all 1. Any two of those with as many \
        channels have equal weights, and so get one bias, as in U122.",
    cause: "`CreateBiasFillForPadding` in `operation_util.hpp`, with `EncodeWeightAndScaleTensor`",
    scope: Scope::Always,
    example: "\
%a: i32[1,3,2,2] = transpose_conv2d %x: i8[1,2,2,1], i8[2,1,1,1](1, -2), i32[2](10, 20), i8(0), i8(0) {out_pad = [0, 1, 0, 0]}
%b: i32[1,3,2,2] = transpose_conv2d %x, i8[2,1,1,1](3, 4), i32[2](-30, 7), i8(0), i8(0) {out_pad = [0, 1, 0, 0]}
output %a, %b",
    remedy: "add the border with a PAD, and then the bias with an ADD",
    detector: Detector::Graph(detect),
};

fn detect(vela: &Fusion<'_>) -> Vec<(Subject, Symptom)> {
    let has_border = |op: OpView<'_>| {
        op.kind == OpKind::TransposeConv2d && op.attr.pad().iter().any(|&width| width > 0)
    };
    let bordered: Vec<_> =
        vela.ops_of(&[OpKind::TransposeConv2d]).filter(|&(_, op)| has_border(op)).collect();
    if bordered.is_empty() {
        return Vec::new();
    }
    let is_like_a_fill = |op: OpView<'_>| {
        op.kind == OpKind::DepthwiseConv2d
            && op.input(1).dims[..2] == [1, 1]
            && vela.constant(op.inputs[1]).is_some_and(|weights| weights.ints().all(|it| it == 1))
    };
    // The model's own depthwise convolutions come first, since they are to stay.
    let (mut biases, mut found) = (HashMap::default(), Vec::new());
    for (id, op) in vela.ops().filter(|&(_, op)| is_like_a_fill(op)).chain(bordered) {
        let Some(bias) = vela.constant(op.inputs[2]) else { continue };
        let (bias, dtype): (Vec<i64>, _) = (bias.ints().collect(), op.output().dtype);
        let others: &mut Vec<_> = biases.entry((op.output().dims[3], dtype)).or_default();
        if has_border(op) && others.iter().any(|other| *other != bias) {
            let cure = match dtype {
                DType::I32 => Cure::respell(add_border),
                _ => Cure::None("the NPU cannot pad int48"),
            };
            let message = "Vela gives the border of this TRANSPOSE_CONV2D another bias";
            let label = "another convolution of as many channels is filled in the same way";
            let place = Place::Attribute("out_pad");
            found.push((Subject::Op(id), Symptom::new(message, place, label, cure)));
        } else if others.len() < 2 && !others.contains(&bias) {
            others.push(bias);
        }
    }
    found
}

/// TOSA adds the bias last, so this overflows no sooner.
fn add_border(editor: &mut Editor<'_>, conv: OpId) {
    let op = editor.block().view(conv);
    let (pad, bias, channels) = (op.attr.pad().to_vec(), op.inputs[2], op.input(2).dims[0]);
    let no_bias = editor.constant(DType::I32, &[1], [0]);
    let sums = editor.repeat(conv, |op| {
        op.inputs[2] = no_bias;
        op.attr.set_pad(pad.iter().map(|&width| width.min(0)).collect());
    });
    let [top, bottom, left, right] = std::array::from_fn(|side| pad[side].max(0));
    let padded = editor.pad(sums, &[[0, 0], [top, bottom], [left, right], [0, 0]], 0);
    let bias = editor.reshape(bias, &[1, 1, 1, channels]);
    let result = editor.add(padded, bias);
    editor.replace_result(conv, result);
}
