use crate::faults::fault::{Cure, Detector, Fault, Place, Scope, Symptom};
use crate::fusion::Fusion;
use crate::ir::OpKind::*;
use crate::ir::{DType, OpView};
use crate::scaling::Scaling;

pub(super) const FAULT: Fault = Fault {
    code: "U113",
    name: "misfused-activation",
    summary: "Vela merges a CLAMP or TABLE into an operation that cannot apply it.",
    explanation: "The NPU applies these as it writes another operation's result. Vela has turned \
        clamping off for a narrowing CAST, so the bounds do not appear in the command stream. An \
        ARGMAX, or a CAST from int16, becomes such a CAST with a RESCALE by 1 to int8. After a \
        RESCALE with an unsigned result, the NPU clamps or looks up an unsigned value, where TOSA \
        reads the same bits as signed.",
    cause: "`CanPack` in `scheduler_packing.cpp`",
    scope: Scope::Always,
    example: "\
%fits: i16[4] = clamp %x: i16[4] {min_val = -128, max_val = 127}
%narrow: i8[4] = cast %fits
%y: i8[4] = clamp %narrow {min_val = 0, max_val = 5}
output %y",
    remedy: "put a copy between the two operators, such as a TILE by all ones",
    detector: Detector::Op(&[Clamp, Table], detect),
};

fn detect<'g>(op: OpView<'g>, vela: &Fusion<'g>) -> Option<Symptom> {
    let host = unfit_host(op, vela)?;
    let message = format!("Vela miscompiles {} after {host}", op.kind.spec_name());
    Some(Symptom::new(
        message,
        Place::Operand(0),
        format!("this comes from {host}"),
        Cure::before(op, vela),
    ))
}

/// What Vela merges `op` into, in words.
fn unfit_host<'g>(op: OpView<'g>, vela: &Fusion<'g>) -> Option<&'static str> {
    let host = vela.late_feeder(op.inputs[0])?;
    let scaling = Scaling::of(host);
    // ARGMAX ends in a CAST from int16. Such a CAST narrows once it takes a RESCALE to int8.
    let to_int8 = scaling.filter(|scaling| scaling.is_by_one() && scaling.to.dtype == DType::I8);
    let cast = to_int8.and_then(|_| vela.host_before(host)).unwrap_or(host);
    match (op.kind, cast.kind) {
        (Clamp, ArgMax) if to_int8.is_some() => Some("an ARGMAX that is rescaled to i8"),
        (Clamp, Cast) if host.output().dtype.bits() < cast.input(0).dtype.bits() => {
            Some("a narrowing CAST")
        }
        _ => scaling?.to.unsigned.then_some("an unsigned RESCALE"),
    }
}
