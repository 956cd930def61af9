use crate::faults::fault::{Cure, Detector, Fault, Place, Scope, Symptom};
use crate::fusion::{Fusion, OperandScaling, operand_lift};
use crate::ir::{Attr, OpKind, OpView, RoundingMode};
use crate::scaling::Scaling;
use crate::spec::typed;
use crate::target::limits::MAX_SINGLE_ROUND_SHIFT;

pub(super) const FAULT: Fault = Fault {
    code: "U125",
    name: "double-rounded-operand",
    summary: "A RESCALE that is fused into an ADD or SUB rounds twice where TOSA rounds once.",
    explanation: "The NPU shifts the operand left by 20 bits, or 15 for int16, and then shifts \
        that much further to the right. Double rounding acts on shifts above 31, so it acts here \
        although the RESCALE's own shift is smaller. A few results in a million differ by one.",
    cause: "`GenerateCommon` in `ethos_u55_register_cs_generator.cpp` passes on the rounding mode \
        of the RESCALE",
    scope: Scope::Always,
    example: "\
%a2: i32[64,64] = rescale %a: i8[64,64], i32(1073741824), i8(11), i8(0), i32(0) {rounding_mode = double_round}
%b2: i32[64,64] = rescale %b: i8[64,64], i32(822701), i8(13), i8(0), i32(0) {rounding_mode = double_round}
%sum: i32[64,64] = add %a2, %b2
%y: i16[64,64] = rescale %sum, i32(1073741824), i8(30), i32(0), i16(0)
output %y",
    remedy: "give the RESCALE single rounding, which is the same up to a shift of 31",
    detector: Detector::Op(&[OpKind::Add, OpKind::Sub], detect),
};

fn detect<'g>(op: OpView<'g>, vela: &Fusion<'g>) -> Option<Symptom> {
    let OperandScaling::One(operand) = vela.operand_scaling(op)? else { return None };
    let rescale = typed::Rescale::of(vela.source(op.inputs[operand])?)?;
    let (_, shift) = Scaling::of(rescale.op)?.factor?;
    let lifted_shift = shift + operand_lift(rescale.input.dtype);
    if rescale.rounding() != RoundingMode::Double || lifted_shift <= MAX_SINGLE_ROUND_SHIFT {
        return None;
    }
    let id = vela.wiring.producer(rescale.output.id)?;
    let cure = match rescale.shift.scalar() <= MAX_SINGLE_ROUND_SHIFT {
        // Up to this shift the two modes are the same to TOSA.
        true => Cure::respell(move |editor, _| {
            if editor.is_live(id) {
                editor.at(id);
                let once = editor.repeat(id, |op| {
                    if let Attr::Rescale { rounding_mode, .. } = &mut op.attr {
                        *rounding_mode = RoundingMode::Single;
                    }
                });
                editor.replace_result(id, once);
            }
        }),
        false => Cure::on_operand(op, operand, vela),
    };
    let message = format!("this {} can be off by one on the NPU", op.kind.spec_name());
    Some(Symptom::new(
        message,
        Place::Operand(operand),
        "the RESCALE of this asks for double rounding",
        cure,
    ))
}
