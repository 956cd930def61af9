use crate::faults::fault::{Cure, Detector, Fault, Place, Scope, Symptom};
use crate::fusion::Fusion;
use crate::ir::{OpKind, OpView};
use crate::target::transposition;

pub(super) const FAULT: Fault = Fault {
    code: "U121",
    name: "merged-transposes",
    summary: "Two TRANSPOSEs fit the NPU one by one, but not once Vela has merged them.",
    explanation: "The merged permutation can need a swap whose view has an axis beyond the limits \
        of U015. Vela does not ask, and fails.",
    cause: "`MergeTransposes` in `graphir_optimiser.cpp`",
    scope: Scope::Always,
    example: "\
%first: i32[16385,2,2] = transpose %x: i32[2,2,16385] {perms = [2, 1, 0]}
%y: i32[2,2,16385] = transpose %first {perms = [1, 2, 0]}
output %y",
    remedy: "put a copy between the two operators, such as a TILE by all ones",
    detector: Detector::Op(&[OpKind::Transpose], detect),
};

fn detect<'g>(op: OpView<'g>, vela: &Fusion<'g>) -> Option<Symptom> {
    let (size, limit) = vela.oversized_transposition(op)?.excess()?;
    transposition::oversized(op).is_none().then(|| {
        let label = format!("together they move an axis of {size}, and the limit is {limit}");
        let message = "Vela merges TRANSPOSEs into one that is too large";
        Symptom::new(message, Place::Operand(0), label, Cure::before(op, vela))
    })
}
