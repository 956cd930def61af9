use crate::faults::fault::{Cure, Detector, Fault, Place, Scope, Symptom};
use crate::fusion::Fusion;
use crate::ir::OpKind::*;
use crate::ir::{DType, OpView};
use crate::scaling::Scaling;
use crate::target::limits::NARROW;

pub(super) const FAULT: Fault = Fault {
    code: "U110",
    name: "misplaced-saturation",
    summary: "Fusing a RESCALE makes the NPU saturate after the scaling instead of before it.",
    explanation: "In TOSA an int8 or int16 result saturates, and a RESCALE then scales it. When \
        Vela fuses the two, the command stream has one clamp, after the scaling. Values that \
        saturated no longer do, or the scaled result is clamped to the narrow type's range. Two \
        RESCALEs by 1, to a narrow type and back, can vanish along with their saturation.",
    cause: "`FuseRescale` in `graphir_optimiser.cpp` keeps one pair of bounds for the merged \
        operator",
    scope: Scope::Always,
    example: "\
%minus: i8[64] = negate %x: i8[64], i8(0), i8(0)
%y: i16[64] = rescale %minus, i16(16384), i8(9), i8(0), i16(0) {scale32 = false}
output %y",
    remedy: "put a copy between the two operators, such as a TILE by all ones",
    detector: Detector::Op(&[Rescale], detect),
};

fn detect<'g>(op: OpView<'g>, vela: &Fusion<'g>) -> Option<Symptom> {
    let scaling = Scaling::of(op).filter(|scaling| NARROW.contains(&scaling.from.dtype))?;
    let goes_wrong = is_clipped_once_merged(op, scaling, vela)
        || is_clipped_with_next(op, scaling, vela)
        || scales_negation(op, scaling, vela)
        || scales_a_part(op, scaling, vela)
        || outlives_saturation(op, scaling, vela);
    goes_wrong.then(|| {
        let label = format!("TOSA saturates this to {}", scaling.from.dtype);
        Symptom::new(
            "Vela moves a saturation past this RESCALE",
            Place::Operand(0),
            label,
            Cure::before(op, vela),
        )
    })
}

/// Whether the one clamp that is left after fusing `rescale` backwards is not TOSA's two.
fn outlives_saturation<'g>(rescale: OpView<'g>, scaling: Scaling, vela: &Fusion<'g>) -> bool {
    let Some(host) = vela.host_before(rescale).or_else(|| fused_feeder(rescale, scaling, vela))
    else {
        return false;
    };
    // The range of an unsigned result is that of its bits as signed, which says nothing here.
    let is_shifted_unsigned = scaling.to.unsigned && scaling.to.zero_point != 0;
    let is_clipped = !scaling.is_by_one() && outgrows_operand(rescale, scaling, vela)
        || is_shifted_unsigned && matches!(host.kind, Rescale | ReduceMin);
    let is_moved =
        !scaling.is_by_one() || scaling.to.zero_point != 0 && scaling.from.dtype == DType::I8;
    // Two RESCALEs by 1, there and back, merge into a clamp that their reader then drops.
    let returns =
        |first: Scaling| first.is_by_one() && first.from.dtype.bits() <= scaling.to.dtype.bits();
    let is_dropped = Scaling::of(host).is_some_and(returns)
        && vela.readers(rescale.outputs[0]).next().is_some()
        && !vela.fuses_forward(rescale);
    is_clipped || (is_moved || is_dropped) && may_saturate(host, vela)
}

/// The RESCALE by 1 in front of `rescale`, if it is fused itself and its host can take both.
fn fused_feeder<'g>(
    rescale: OpView<'g>,
    scaling: Scaling,
    vela: &Fusion<'g>,
) -> Option<OpView<'g>> {
    let feeder = vela.feeder(rescale.inputs[0])?;
    Scaling::of(feeder).filter(|first| first.is_by_one() && first.to.zero_point == 0)?;
    let takes_both = match vela.host_before(feeder)?.kind {
        Conv2d | Conv3d | DepthwiseConv2d => true,
        Maximum | Minimum | ArithmeticRightShift | TransposeConv2d | Resize => false,
        _ => scaling.factor.is_some(),
    };
    (takes_both && scaling.from.zero_point == 0).then_some(feeder)
}

/// Whether `rescale` fuses backwards only once the RESCALE after it has narrowed its result.
fn is_clipped_once_merged<'g>(rescale: OpView<'g>, scaling: Scaling, vela: &Fusion<'g>) -> bool {
    let Some(last) = vela.guest(rescale).map(|next| vela.last_merged(next)) else { return false };
    let merged = Scaling::of(last).map(|last| Scaling { to: last.to, ..scaling });
    !scaling.is_by_one()
        && outgrows_operand(last, scaling, vela)
        && merged.is_some_and(|merged| vela.host_for(rescale, merged).is_some())
}

/// Whether `rescale` is by 1, and takes the scaling of the next one along to its host.
fn is_clipped_with_next<'g>(rescale: OpView<'g>, scaling: Scaling, vela: &Fusion<'g>) -> bool {
    let Some((next, scales)) = vela.taken_by_next(rescale) else { return false };
    let merged = Scaling { from: scaling.from, ..scales };
    outgrows_operand(next, scaling, vela)
        && vela.host_for(rescale, merged).or_else(|| fused_feeder(rescale, merged, vela)).is_some()
        && NARROW.contains(&merged.to.dtype)
}

/// Whether `rescale` and the next merge into one that scales, and so into a saturating NEGATE.
fn scales_negation(rescale: OpView<'_>, scaling: Scaling, vela: &Fusion<'_>) -> bool {
    let Some(negate) = vela.feeder(rescale.inputs[0]).filter(|op| op.kind == Negate) else {
        return false;
    };
    let next = vela.scaling_after(rescale).filter(|_| scaling.from.is_plain());
    next.is_some_and(|next| next.is_by_one() != scaling.is_by_one()) && may_saturate(negate, vela)
}

/// Whether `rescale` is merged into what writes a part of its operand, and keeps that one's bounds.
fn scales_a_part(rescale: OpView<'_>, scaling: Scaling, vela: &Fusion<'_>) -> bool {
    let saturates = |writer: OpView<'_>| match Scaling::of(writer) {
        Some(first) => {
            first.is_by_one()
                && vela.host_for(writer, Scaling { from: first.from, ..scaling }).is_some()
                && outgrows_operand(rescale, scaling, vela)
                && !scaling.is_by_one()
        }
        None => matches!(writer.kind, Cast | Negate),
    };
    let joiner = vela.joiner(rescale.inputs[0]).filter(|op| op.kind != Tile);
    joiner.is_some_and(|op| op.inputs.iter().filter_map(|&part| vela.feeder(part)).any(saturates))
}

/// Whether the result of `last` can leave the type that `scaling` starts from.
fn outgrows_operand(last: OpView<'_>, scaling: Scaling, vela: &Fusion<'_>) -> bool {
    let ((least, greatest), result) = (scaling.from.bounds(), (vela.range)(last.outputs[0]));
    result.lo < least || result.hi > greatest
}

fn may_saturate(op: OpView<'_>, vela: &Fusion<'_>) -> bool {
    let (least, greatest) = op.output().dtype.bounds().unwrap_or_default();
    let operand = || (vela.range)(op.inputs[0]);
    match (op.kind, Scaling::of(op)) {
        (Negate, _) => {
            let zero_point = op.input(1).int(0).unwrap_or(0);
            zero_point - operand().lo > greatest || zero_point - operand().hi < least
        }
        (_, Some(scaling)) if scaling.is_by_one() && !scaling.from.unsigned => {
            let zero_point = scaling.from.zero_point;
            operand().lo - zero_point < least || operand().hi - zero_point > greatest
        }
        (_, Some(_)) => {
            let result = (vela.range)(op.outputs[0]);
            result.lo == least || result.hi == greatest
        }
        _ => false,
    }
}
