use crate::faults::fault::{Cure, Detector, Fault, Place, Scope, Symptom};
use crate::fusion::Fusion;
use crate::ir::OpKind::*;
use crate::ir::{DType, OpView};
use crate::scaling::Scaling;
use crate::target::VelaVersion;

pub(super) const FAULT: Fault = Fault {
    code: "U106",
    name: "int32-rescale",
    summary: "A RESCALE from int32 to int32 gives zeros with an older Vela.",
    explanation: "Vela fuses the RESCALE into the arithmetic before it. With a 32-bit result the \
        NPU applies the shift but not the multiplier, which usually leaves 0. That explains the \
        zeros that pytorch/executorch#17830 reports from Arm's simulator.",
    cause: "the test of what can be fused in `ethos_u55_constraints.cpp`",
    scope: Scope::Before(VelaVersion(5, 1, 0)),
    example: "\
%product: i32[8] = mul %a: i8[8], %b: i8[8], i8(0)
%y: i32[8] = rescale %product, i32(1518500250), i8(31), i32(0), i32(0)
output %y",
    remedy: "put a copy before the RESCALE, or use a newer Vela",
    detector: Detector::Op(&[Rescale], detect),
};

fn detect<'g>(op: OpView<'g>, vela: &Fusion<'g>) -> Option<Symptom> {
    let scaling = Scaling::of(op)?;
    let (multiplier, _) = scaling.factor?;
    let host = vela.feeder(op.inputs[0])?;
    let is_wide = (scaling.from.dtype, scaling.to.dtype) == (DType::I32, DType::I32);
    let is_arithmetic = matches!(host.kind, Abs | Add | Cast | Mul | Negate | Sub);
    (is_wide && is_arithmetic && multiplier != 1).then(|| {
        let message = "this Vela loses the multiplier of a RESCALE from i32 to i32";
        let label = format!("Vela fuses the RESCALE into this {}", host.kind.spec_name());
        Symptom::new(message, Place::Operand(0), label, Cure::before(op, vela))
    })
}
