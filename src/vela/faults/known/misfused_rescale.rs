use crate::faults::fault::{Cure, Detector, Fault, Place, Scope, Symptom};
use crate::fusion::Fusion;
use crate::ir::OpKind::*;
use crate::ir::{DType, OpView, ValueId};
use crate::scaling::Scaling;
use crate::target::{HORIZON, window};

pub(super) const FAULT: Fault = Fault {
    code: "U018",
    name: "misfused-rescale",
    summary: "Vela folds a RESCALE by 1 into an operator that cannot carry it.",
    explanation: "Vela folds a RESCALE that changes only the type or the zero point into its \
        neighbour, and for a per-channel one it looks only at the first factor. Afterwards it \
        rewrites ARGMAX, CAST, NEGATE, REDUCE_MIN and RESIZE as if nothing had been folded in. \
        Where the types then do not suit the NPU, Vela fails. Otherwise the command stream loses \
        the change, or applies it with the wrong sign. Vela also fails on an int16 \
        TRANSPOSE_CONV2D whose RESCALE by 1 is followed by one that scales, or, with a positive \
        `out_pad`, by several elementwise operators. A RESCALE from an unsigned type loses its \
        saturation when it is folded into its reader, and Vela fails if uint16 then meets int32 \
        or ARGMAX.",
    cause: "`FuseRescale` in `graphir_optimiser.cpp`, which runs before the steps that rewrite \
        these operators",
    scope: Scope::Always,
    example: "\
%least: i8[6,1] = reduce_min %x: i8[6,4] {axis = 1}
%y: i16[6,1] = rescale %least, i16(16384), i8(14), i8(0), i16(0) {scale32 = false}
output %y",
    remedy: "put a copy between the two operators, such as a TILE by all ones",
    detector: Detector::Op(
        &[ArgMax, Cast, Conv3d, Negate, ReduceMin, Rescale, Resize, TransposeConv2d],
        detect,
    ),
};

/// On which side of the operator the RESCALE is.
enum Side {
    Operand,
    /// The value that the next operator reads.
    Result(ValueId),
}

fn detect<'g>(op: OpView<'g>, vela: &Fusion<'g>) -> Option<Symptom> {
    let side = match op.kind {
        Rescale => passes_on_unsigned(op, vela),
        Conv3d | TransposeConv2d => loses_its_rescale(op, vela),
        _ => is_rewritten_after_fusing(op, vela),
    }?;
    let name = if op.kind == Rescale { "the operator".into() } else { op.kind.spec_name() };
    let message = format!("Vela mishandles {name} next to this RESCALE");
    Some(match side {
        Side::Operand => Symptom::new(
            message,
            Place::Operand(0),
            "this comes from a RESCALE by 1",
            Cure::before(op, vela),
        ),
        Side::Result(value) => {
            let label = match op.kind {
                Rescale => "Vela merges this with its reader",
                _ => "this goes into a RESCALE by 1",
            };
            Symptom::new(message, Place::Result, label, Cure::after(value, vela)?)
        }
    })
}

/// ARGMAX, CAST, NEGATE, REDUCE_MIN and RESIZE become other operators, for the types and zero
/// points that they had before a RESCALE was fused in.
fn is_rewritten_after_fusing<'g>(op: OpView<'g>, vela: &Fusion<'g>) -> Option<Side> {
    // A NEGATE with a zero point of its own takes no RESCALE on that side.
    let is_free = |zero_point| op.kind != Negate || op.input(zero_point).int(0) == Some(0);
    if is_free(1) && merely_narrows_int48(op.inputs[0], vela) {
        return Some(Side::Operand);
    }
    let result = || vela.follower(op).map(|(_, value)| Side::Result(value));
    let after = vela.scaling_after(op).filter(|_| is_free(2));
    let is_unfit = |after: Scaling| match op.kind {
        Negate => after.to.is_uint16() && after.factor.is_some(),
        _ => after.factor.is_none() && after.starts_by_one,
    };
    if after.is_some_and(is_unfit) {
        return result();
    }
    if op.kind == ArgMax {
        return None;
    }

    let before = conversion_before(op.inputs[0], vela).filter(|_| is_free(1));
    // Vela works backwards from the outputs, so RESCALEs in a row merge first.
    let after = after.filter(|first| first.is_by_one()).and_then(|first| {
        let last = vela.last_merged(vela.follower(op)?.0);
        Some(Scaling { to: Scaling::of(last)?.to, ..first })
    });
    let (from, to) = (before.or(after)?.from, after.or(before)?.to);
    let has_uint16 = before.is_some_and(|before| before.from.is_uint16()) || to.is_uint16();
    let goes_wrong = match op.kind {
        Cast | Negate => has_uint16,
        ReduceMin => has_uint16 || from != to,
        _ => from != to,
    };
    let changes_operand = before.is_some_and(|before| before.from != before.to && !to.is_uint16());
    match (goes_wrong, changes_operand) {
        (false, _) => None,
        (true, true) => Some(Side::Operand),
        (true, false) => result(),
    }
}

/// A RESCALE from an unsigned type loses its saturation in its reader, and uint16 stops Vela if
/// the merged operator has to be signed.
fn passes_on_unsigned<'g>(rescale: OpView<'g>, vela: &Fusion<'g>) -> Option<Side> {
    let scaling = Scaling::of(rescale).filter(|scaling| scaling.from.unsigned)?;
    let (next, _) = vela.follower(rescale)?;
    let only_moves_data = matches!(next.kind, Concat | Pad | Reverse | Slice | Tile | Transpose);
    let moves = scaling.is_by_one() && scaling.can_move_forward() && !only_moves_data;
    let needs_signed = match next.kind {
        Rescale if moves || vela.host_before(next).is_some() => {
            vela.last_merged(next).output().dtype == DType::I32
        }
        kind => moves && kind == ArgMax,
    };
    let saturates = scaling.from.bounds().1 - scaling.from.zero_point > scaling.to.bounds().1;
    let goes_wrong = scaling.from.is_uint16() && needs_signed || moves && saturates;
    goes_wrong.then_some(Side::Result(rescale.outputs[0]))
}

/// An int48 convolution that can take only a RESCALE by 1 loses it to what follows: a RESCALE that
/// scales and merges into it first, or readers that split it.
fn loses_its_rescale<'g>(conv: OpView<'g>, vela: &Fusion<'g>) -> Option<Side> {
    let takes_only_one = conv.kind == TransposeConv2d || !window::is_planar(conv);
    let rescale =
        vela.guest(conv).filter(|_| takes_only_one && conv.output().dtype == DType::I48)?;
    let next = |&op: &OpView<'g>| {
        Scaling::of(op).filter(|&scaling| can_vanish(scaling))?;
        vela.follower(op).map(|(next, _)| next)
    };
    let later = std::iter::successors(next(&rescale), next).take(HORIZON);
    let scales =
        later.filter_map(Scaling::of).any(|later| !later.starts_by_one && later.from.is_plain());
    let is_split =
        conv.attr.pad().iter().any(|&pad| pad > 0) && vela.copies_for_readers(rescale).is_some();
    (scales || is_split).then_some(Side::Result(rescale.outputs[0]))
}

/// What the RESCALEs by 1 in front of `value` do together, as far back as the first change.
fn conversion_before(value: ValueId, vela: &Fusion<'_>) -> Option<Scaling> {
    let nearest = Scaling::of(rescales_by_one(value, vela).next()?)?;
    let merged = || {
        let chain = rescales_by_one(value, vela).filter_map(Scaling::of);
        chain
            .map(move |first| Scaling { from: first.from, ..nearest })
            .filter(|merged| merged.can_move_forward())
    };
    merged().find(|merged| merged.from != merged.to).or_else(|| merged().next())
}

/// Whether `value` is int48 after RESCALEs by 1. Vela's test that it fits overflows and passes,
/// so the reader takes them over, and leaves the convolution with a result it cannot store.
fn merely_narrows_int48(value: ValueId, vela: &Fusion<'_>) -> bool {
    rescales_by_one(value, vela).any(|rescale| rescale.input(0).dtype == DType::I48)
}

/// The RESCALEs that lead to `value` and can vanish, the nearest first.
fn rescales_by_one<'g>(value: ValueId, vela: &Fusion<'g>) -> impl Iterator<Item = OpView<'g>> {
    let by_one =
        move |value| vela.feeder(value).filter(|&op| Scaling::of(op).is_some_and(can_vanish));
    std::iter::successors(by_one(value), move |rescale| by_one(rescale.inputs[0])).take(HORIZON)
}

fn can_vanish(scaling: Scaling) -> bool {
    scaling.is_by_one() && scaling.to.is_plain()
}
