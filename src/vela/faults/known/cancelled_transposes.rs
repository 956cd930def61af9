use crate::faults::fault::{Cure, Detector, Fault, Place, Scope, Symptom};
use crate::fusion::Fusion;
use crate::ir::OpKind::{Clamp, Table, Transpose};
use crate::ir::OpView;

pub(super) const FAULT: Fault = Fault {
    code: "U139",
    name: "cancelled-transposes",
    summary: "A CLAMP or TABLE is lost after two TRANSPOSEs that undo each other.",
    explanation: "Vela merges all three into one operation. That moves nothing, so it becomes a \
        plain copy of bytes, which can neither clamp nor look up.",
    cause: "`InsertTransposeCommand` in `ethos_u55_register_cs_generator.cpp`",
    scope: Scope::Always,
    example: "\
%there: i8[1,16,24] = transpose %x: i8[1,24,16] {perms = [0, 2, 1]}
%back: i8[1,24,16] = transpose %there {perms = [0, 2, 1]}
%y: i8[1,24,16] = table %back, i8[256](1, 5, -7, 9, 3, ...)
output %y",
    remedy: "put a copy between the two operators, such as a TILE by all ones",
    detector: Detector::Op(&[Clamp, Table], detect),
};

fn detect<'g>(op: OpView<'g>, vela: &Fusion<'g>) -> Option<Symptom> {
    let host = vela.feeder(op.inputs[0]).filter(|host| host.kind == Transpose)?;
    vela.merged_transposition(host).0?.swaps().is_empty().then(|| {
        let message = format!("Vela drops this {}", op.kind.spec_name());
        let label = "this comes from TRANSPOSEs that undo each other";
        Symptom::new(message, Place::Operand(0), label, Cure::before(op, vela))
    })
}
