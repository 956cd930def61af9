use crate::faults::fault::{Cure, Detector, Fault, Place, Scope, Symptom};
use crate::fusion::Fusion;
use crate::ir::{DType, OpKind, OpView};
use crate::target::window;

pub(super) const FAULT: Fault = Fault {
    code: "U127",
    name: "transposed-table",
    summary: "A TABLE after a TRANSPOSE is loaded past the end of SHRAM.",
    explanation: "The NPU applies the TABLE as it writes the transposed tensor. Vela gives that \
        operation all 16 KiB of SHRAM, and then copies the table to the address after them. A \
        depthwise convolution with a channel multiplier ends in a transposition too.",
    cause: "`InsertTransposeCommand` in `ethos_u55_register_cs_generator.cpp` plans its \
        operations without the table",
    scope: Scope::SmallShram,
    example: "\
%moved: i8[1,5,49] = transpose %x: i8[1,49,5] {perms = [0, 2, 1]}
%y: i8[1,5,49] = table %moved, i8[256](1, 5, -7, 9, 3, ...)
output %y",
    remedy: "put a copy between the two operators, such as a TILE by all ones",
    detector: Detector::Op(&[OpKind::Table], detect),
};

fn detect<'g>(op: OpView<'g>, vela: &Fusion<'g>) -> Option<Symptom> {
    let mut writer = vela.late_feeder(op.inputs[0]).filter(|_| op.input(0).dtype == DType::I8)?;
    while let Some(host) = vela.host_before(writer) {
        writer = host;
    }
    (writer.kind == OpKind::Transpose || window::has_planes(writer)).then(|| {
        let label = format!("Vela merges the TABLE into this {}", writer.kind.spec_name());
        let message = "Vela loads this TABLE past the end of the NPU's memory";
        Symptom::new(message, Place::Operand(0), label, Cure::before(op, vela))
    })
}
