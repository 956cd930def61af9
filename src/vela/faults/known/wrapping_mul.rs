use crate::faults::fault::{Cure, Detector, Fault, Place, Scope, Symptom};
use crate::fusion::Fusion;
use crate::ir::{OpKind, OpView};
use crate::wrapping;

pub(super) const FAULT: Fault = Fault {
    code: "U124",
    name: wrapping::NAME,
    summary: "A MUL of int32 can overflow, and the NPU then saturates where TOSA wraps.",
    explanation: "Without a shift, TOSA keeps the low 32 bits of the product. That the NPU \
        saturates is inferred from Vela's own softmax, which relies on it. There is no finding \
        when the operators before the MUL prove that the product fits. The exact cure takes about \
        25 operators.",
    cause: "`ConvertAttributes` in `graphir_optimiser.cpp` turns clamping off for the shifts, but \
        not for MUL",
    scope: Scope::Always,
    example: "\
%y: i32[8] = mul %a: i32[8], %b: i32[8], i8(0)
output %y",
    remedy: wrapping::REMEDY,
    detector: Detector::Op(&[OpKind::Mul], detect),
};

fn detect<'g>(op: OpView<'g>, vela: &Fusion<'g>) -> Option<Symptom> {
    wrapping::product(op, **vela).filter(|_| !vela.folds(op)).map(|product| {
        let label =
            format!("this can be {} to {}, which i32 does not hold", product.lo, product.hi);
        Symptom::new(
            "a MUL of i32 saturates on the NPU",
            Place::Result,
            label,
            Cure::respell(wrapping::multiply_halves),
        )
    })
}
