use crate::faults::fault::{Cure, Detector, Fault, Place, Scope, Symptom};
use crate::fusion::Fusion;
use crate::ir::{OpKind, OpView, RoundingMode};
use crate::scaling::Scaling;
use crate::spec::typed;
use crate::target::limits::{MAX_SINGLE_ROUND_SHIFT, NARROW};

pub(super) const FAULT: Fault = Fault {
    code: "U140",
    name: "single-rounded-negate",
    summary: "A RESCALE that is fused into a NEGATE rounds once where TOSA rounds twice.",
    explanation: "Vela lets the NEGATE scale its own result, and then turns it into a subtraction \
        with natural rounding. Where the RESCALE asks for double rounding and shifts by more than \
        31, some results differ by one.",
    cause: "`RewriteNegate` in `graphir_optimiser.cpp` overwrites the rounding mode",
    scope: Scope::Always,
    example: "\
%fits: i16[512] = clamp %x: i16[512] {min_val = -30000, max_val = 30000}
%minus: i16[512] = negate %fits, i16(0), i16(0)
%y: i8[512] = rescale %minus, i32(1073741824), i8(38), i16(0), i8(0) {rounding_mode = double_round}
output %y",
    remedy: "put a copy between the two operators, such as a TILE by all ones",
    detector: Detector::Op(&[OpKind::Negate], detect),
};

fn detect<'g>(negate: OpView<'g>, vela: &Fusion<'g>) -> Option<Symptom> {
    let first = vela.guest(negate).or_else(|| guest_once_narrowed(negate, vela))?;
    // One by 1 makes way for the next.
    let rescale = if Scaling::of(first)?.is_by_one() { vela.follower(first)?.0 } else { first };
    let (_, shift) = Scaling::of(rescale)?.factor?;
    let is_double = typed::Rescale::of(rescale)?.rounding() == RoundingMode::Double;
    (is_double && shift > MAX_SINGLE_ROUND_SHIFT).then(|| {
        Symptom::new(
            "this NEGATE can be off by one on the NPU",
            Place::Result,
            "the RESCALE of this asks for double rounding",
            Cure::before(rescale, vela),
        )
    })
}

/// A wide NEGATE takes any RESCALE to a narrow type once it has taken over the widening before it.
fn guest_once_narrowed<'g>(negate: OpView<'g>, vela: &Fusion<'g>) -> Option<OpView<'g>> {
    let widening = vela.scaling_before(negate.inputs[0]).filter(|before| before.is_by_one())?;
    let types = [widening.from.dtype, vela.scaling_after(negate)?.to.dtype];
    types.iter().all(|dtype| NARROW.contains(dtype)).then_some(vela.follower(negate)?.0)
}
