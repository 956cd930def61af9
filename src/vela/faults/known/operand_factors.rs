use crate::faults::fault::{Cure, Detector, Fault, Place, Scope, Symptom};
use crate::fusion::{Fusion, OperandScaling};
use crate::ir::{OpKind, OpView};

pub(super) const FAULT: Fault = Fault {
    code: "U109",
    name: "operand-factors",
    summary: "Vela fuses two RESCALEs by unequal whole factors into an ADD or SUB, wrongly.",
    explanation: "For unequal factors the command stream selects a mode in which the NPU scales \
        one operand and shifts the other by a fixed amount. That is right for the factors that \
        TFLite and ExecuTorch use, but not for two small whole numbers.",
    cause: "`SupportedIFMQuant` in `ethos_u55_constraints.cpp` admits factors that \
        `GenerateScalingForElementwise` cannot express",
    scope: Scope::Always,
    example: "\
%a2: i32[8] = rescale %a: i8[8], i16(2048), i8(10), i8(0), i32(0) {scale32 = false}
%b2: i32[8] = rescale %b: i8[8], i16(3072), i8(10), i8(0), i32(0) {scale32 = false}
%sum: i32[8] = add %a2, %b2
%y: i16[8] = rescale %sum, i16(16384), i8(14), i32(0), i16(0) {scale32 = false}
output %y",
    remedy: "put a copy between the two operators, such as a TILE by all ones",
    detector: Detector::Op(&[OpKind::Add, OpKind::Sub], detect),
};

fn detect<'g>(op: OpView<'g>, vela: &Fusion<'g>) -> Option<Symptom> {
    let OperandScaling::Mismatched([a, b]) = vela.operand_scaling(op)? else { return None };
    let message = format!("Vela miscompiles the scaling of {}'s operands", op.kind.spec_name());
    let label = format!("this is scaled by {a}, and the other operand by {b}");
    Some(Symptom::new(message, Place::Operand(0), label, Cure::before(op, vela)))
}
