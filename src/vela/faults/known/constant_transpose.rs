use crate::faults::fault::{Cure, Detector, Fault, Place, Scope, Symptom};
use crate::fusion::Fusion;
use crate::ir::{OpKind, OpView};
use crate::target::transposition::Transposition;

pub(super) const FAULT: Fault = Fault {
    code: "U118",
    name: "constant-transpose",
    summary: "A TRANSPOSE of a constant makes the NPU write to the weights' memory.",
    explanation: "Vela does not fold a TRANSPOSE. When it takes several swaps of two axes, Vela \
        places the tensors between them in the same memory as the operand. For a constant, the \
        command stream then writes to the region of the weights, which is usually flash.",
    cause: "`SwapAxesIn3D` in `scheduler_decompose.cpp`",
    scope: Scope::Always,
    example: "\
%y: i8[2,2,3] = transpose i8[2,3,2](1, -2, 3, 4, 5, ...) {perms = [2, 0, 1]}
output %y",
    remedy: "copy the constant with a TILE by all ones, or transpose it before exporting",
    detector: Detector::Op(&[OpKind::Transpose], detect),
};

fn detect<'g>(op: OpView<'g>, vela: &Fusion<'g>) -> Option<Symptom> {
    (vela.is_known(op.inputs[0]) && Transposition::within(op)?.swaps().len() > 1).then(|| {
        let message = "Vela miscompiles this TRANSPOSE of a constant";
        Symptom::new(message, Place::Operand(0), "this is a constant", Cure::before(op, vela))
    })
}
