use crate::edit::Build;
use crate::faults::fault::{Cure, Detector, Fault, Place, Scope, Subject, Symptom};
use crate::fusion::Fusion;
use crate::ir::{OpId, OpKind, OpView};
use crate::spec::typed;

pub(super) const FAULT: Fault = Fault {
    code: "U016",
    name: "shared-depthwise-weights",
    summary: "A depthwise convolution's weights are also read by an operator of another kind.",
    explanation: "Vela's reader marks the tensor as depthwise weights and changes its layout in \
        place, which no other operator can use.",
    cause: "`LoadGraphs` in `tosa_reader.cpp`",
    scope: Scope::Always,
    example: "\
%w: i8[3,3,2,1] = const (1, -2, 3, ...)
%y: i32[1,1,1,2] = depthwise_conv2d %x: i8[1,3,3,2], %w, i32(5), i8(0), i8(0) {pad = [0, 0, 0, 0], stride = [1, 1], dilation = [1, 1], acc_type = i32}
%z: i8[3,3,2,1] = negate %w, i8(0), i8(0)
output %y, %z",
    remedy: "give each of the two operators a constant of its own",
    detector: Detector::Graph(detect),
};

/// The reader does the harm before dead operators go, so a dead convolution counts too.
fn detect(vela: &Fusion<'_>) -> Vec<(Subject, Symptom)> {
    if !vela.wiring.has_any(&[OpKind::DepthwiseConv2d]) {
        return Vec::new();
    }
    let is_depthwise =
        |&id: &OpId| vela.block[id].kind == OpKind::DepthwiseConv2d && (vela.is_valid)(id);
    let found = |id| Some((Subject::Op(id), symptom(id, vela)?));
    vela.block.op_ids().filter(is_depthwise).filter_map(found).collect()
}

fn symptom(depthwise: OpId, vela: &Fusion<'_>) -> Option<Symptom> {
    let weights = vela.block[depthwise].inputs[1];
    let is_harmless = |op: OpView<'_>| match op.kind {
        OpKind::DepthwiseConv2d => op.inputs[0] != weights,
        kind => kind == OpKind::Reshape,
    };
    // A convolution is harmed wherever it stands: it reads its weights in the marked layout.
    let is_exposed = |id: OpId, op| id >= depthwise || typed::Convolution::of(op).is_some();
    let (_, other) =
        vela.readers(weights).find(|&(id, op)| is_exposed(id, op) && !is_harmless(op))?;
    if vela.block[weights].dims[..3] == [1, 1, 1] {
        return None;
    }
    // A copy would not help: it would be such a reader too.
    let data = vela.constant(weights)?.data.to_vec();
    let twin = Cure::respell(move |editor, op| {
        let twin =
            editor.constant_bytes(editor.dtype(weights), &editor.dims(weights), data.clone());
        editor.set_operand(op, 1, twin);
    });
    let label = format!("{} reads this too", other.kind.spec_name());
    Some(Symptom::new(
        "Vela cannot share a depthwise convolution's weights",
        Place::Operand(1),
        label,
        twin,
    ))
}
