use crate::faults::fault::{Cure, Detector, Fault, Place, Scope, Symptom};
use crate::fusion::Fusion;
use crate::ir::{DType, OpKind, OpView};

pub(super) const FAULT: Fault = Fault {
    code: "U103",
    name: "reverse-int32",
    summary: "A REVERSE of int32 becomes an operation that the NPU does not have.",
    explanation: "Vela compiles REVERSE to a pool that writes backwards. For int32 the command \
        stream holds a 32-bit pool, which Vela's own table of the U55's types forbids.",
    cause: "`GeneratePoolingOp` in `ethos_u55_register_cs_generator.cpp` splits int32 into halves \
        for a plain copy only",
    scope: Scope::Always,
    example: "\
%y: i32[4,2] = reverse %x: i32[4,2] {axis = 0}
output %y",
    remedy: "reverse the tensor while it is int8 or int16, or join its slices in reverse order",
    detector: Detector::Lowered(&[OpKind::Reverse], detect, rule),
};

fn detect(op: OpView<'_>, _: &Fusion<'_>) -> Option<Symptom> {
    rule(op)?;
    let label = "found i32, expected i8 or i16";
    Some(Symptom::new("Vela miscompiles REVERSE of i32", Place::Operand(0), label, Cure::Lowering))
}

fn rule(op: OpView<'_>) -> Option<&'static str> {
    (op.input(0).dtype == DType::I32).then_some("reverse")
}
