use crate::faults::fault::{Cure, Detector, Fault, Place, Scope, Symptom};
use crate::fusion::Fusion;
use crate::ir::{OpKind, OpView};
use crate::scaling::Scaling;

pub(super) const FAULT: Fault = Fault {
    code: "U111",
    name: "mixed-channels",
    summary: "Vela moves a per-channel RESCALE to where the channels are numbered otherwise.",
    explanation: "Vela applies a RESCALE to each part of a CONCAT, PAD or TILE separately, and \
        fuses it with a convolution across a RESHAPE. If that changes the last axis, the command \
        stream gives channels each other's multipliers.",
    cause: "`MakeSinglePathRescale` and `FuseRescale` in `graphir_optimiser.cpp`",
    scope: Scope::Always,
    example: "\
%both: i8[8,2] = concat %a: i8[8,1], %b: i8[8,1] {axis = 1}
%y: i8[8,2] = rescale %both, i16(100, 500), i8(9, 9), i8(0), i8(0) {scale32 = false, per_channel = true}
output %y",
    remedy: "put a copy between the two operators, such as a TILE by all ones",
    detector: Detector::Op(&[OpKind::Rescale], detect),
};

fn detect<'g>(op: OpView<'g>, vela: &Fusion<'g>) -> Option<Symptom> {
    Scaling::of(op).filter(|scaling| scaling.factor.is_none())?;
    let written = match vela.joiner(op.inputs[0]) {
        Some(joiner) => joiner.input(0),
        None => vela.host_before(op)?.output(),
    };
    (written.dims.last() != op.input(0).dims.last()).then(|| {
        let label = "the operator before changes the last axis";
        Symptom::new(
            "Vela miscompiles this per-channel RESCALE",
            Place::Operand(0),
            label,
            Cure::before(op, vela),
        )
    })
}
