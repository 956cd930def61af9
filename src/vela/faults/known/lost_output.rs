use crate::faults::fault::{Cure, Detector, Fault, Place, Scope, Symptom};
use crate::fusion::Fusion;
use crate::ir::OpKind::*;
use crate::ir::OpView;
use crate::target::is_erased;
use crate::target::transposition::Transposition;

pub(super) const FAULT: Fault = Fault {
    code: "U115",
    name: "lost-output",
    summary: "Vela merges away the operator that writes one of the model's outputs.",
    explanation: "Vela merges a TRANSPOSE into the next one, and a PAD into a convolution, \
        without asking whether the tensor between them is an output. Two TRANSPOSEs that cancel \
        take their operand with them. MATMUL starts with a TRANSPOSE of its second operand, so a \
        cache of keys or values meets this too, and so does a REDUCE_SUM that is not along the \
        last axis. The compiled model then lists one output fewer.",
    cause: "`MergeTransposes` and `ReplacePadByExplicitPadding` in `graphir_optimiser.cpp`",
    scope: Scope::Always,
    example: "\
%between: i8[2,4,3] = transpose %x: i8[2,3,4] {perms = [0, 2, 1]}
%y: i8[4,2,3] = transpose %between {perms = [1, 0, 2]}
output %between, %y",
    remedy: "put a copy between the two operators, such as a TILE by all ones",
    detector: Detector::Op(&[Conv2d, DepthwiseConv2d, MatMul, ReduceSum, Transpose], detect),
};

fn detect<'g>(op: OpView<'g>, vela: &Fusion<'g>) -> Option<Symptom> {
    let operand = usize::from(op.kind == MatMul);
    let is_lost = match op.kind {
        Transpose => vela.merged_transposition(op).1,
        MatMul | ReduceSum => takes_transposed_output(op, operand, vela),
        _ => vela.folded_pad(op).is_some() && vela.is_output(op.inputs[0]),
    };
    is_lost.then(|| {
        let label = format!("Vela merges what writes this into the {}", op.kind.spec_name());
        let cure = Cure::on_operand(op, operand, vela);
        Symptom::new("Vela drops an output of the model", Place::Operand(operand), label, cure)
    })
}

/// Vela merges a TRANSPOSE to the very shape that it transposes itself: `[1, N, C, W]` for MATMUL.
fn takes_transposed_output<'g>(op: OpView<'g>, operand: usize, vela: &Fusion<'g>) -> bool {
    let operand = op.inputs[operand];
    let transpose = vela.source(operand).filter(|op| op.kind == Transpose);
    let Some((transpose, inner)) = transpose.zip(Transposition::within(op)) else { return false };
    let shape = (op.kind == MatMul).then_some(1).into_iter().chain(inner.dims);
    let has_that_shape = shape.eq(transpose.output().dims.iter().map(|&size| i64::from(size)));
    let cancels = Transposition::within(transpose)
        .is_some_and(|own| matches!(own.perms[..], [0, 1, 3, 2] | [0, 2, 1]));
    // A RESHAPE to an output renames the tensor, wherever it branches off.
    let renames_to_output = |(_, op): (_, OpView<'_>)| {
        is_erased(op) && vela.wiring.is_output(vela.renamed(op.outputs[0]))
    };
    let is_given_out = |value| {
        vela.is_output(value)
            || vela.aliases(value).any(|alias| vela.readers(alias).any(renames_to_output))
    };
    has_that_shape && (is_given_out(operand) || cancels && is_given_out(transpose.inputs[0]))
}
