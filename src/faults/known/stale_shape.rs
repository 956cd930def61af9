use crate::faults::fault::{Cure, Detector, Fault, Place, Scope, Symptom};
use crate::ir::OpKind::*;
use crate::ir::{OpView, ValueId};
use crate::target::resize::{self, Lowering};
use crate::target::{Fusion, Scaling, is_erased, is_same_shape};

pub(super) const FAULT: Fault = Fault {
    code: "U107",
    name: "stale-shape",
    summary: "Vela gives an operator the shape from the other side of a RESHAPE.",
    explanation: "Vela erases a RESHAPE by letting both sides share one tensor with one shape. It \
        later uses that shape for the negations around REDUCE_MIN, for a RESIZE by 1, to expand \
        the first of two broadcast operands, for the result of a RESCALE that is unsigned or that \
        several elementwise operators read, and to allocate the operand of a fused RESCALE. A \
        RESCALE between ARGMAX and REDUCE_MAX meets the same fault without a RESHAPE. The command \
        stream then addresses the wrong elements, or Vela fails.",
    cause: "`RemoveReshape` in `graphir_optimiser.cpp`, with the later steps that ask a tensor \
        for its shape",
    scope: Scope::Always,
    example: "\
%least: i8[6,1] = reduce_min %x: i8[6,4] {axis = 1}
%y: i8[2,3] = reshape %least, shape(2, 3)
output %y",
    remedy: "put a copy between the two operators, such as a TILE by all ones",
    detector: Detector::Op(
        &[
            Add,
            ArithmeticRightShift,
            LogicalLeftShift,
            Maximum,
            Minimum,
            Mul,
            ReduceMin,
            Rescale,
            Resize,
            Sub,
        ],
        detect,
    ),
};

fn detect<'g>(op: OpView<'g>, vela: &Fusion<'g>) -> Option<Symptom> {
    let (place, cure) = match reads_stale_shape(op, vela) {
        true => (Place::Operand(0), Cure::before(op, vela)),
        false => (Place::Result, Cure::after(written_in_stale_shape(op, vela)?, vela)?),
    };
    let message = format!("Vela mishandles {} next to a RESHAPE", op.kind.spec_name());
    Some(Symptom::new(message, place, "this tensor has a second shape", cure))
}

fn reads_stale_shape<'g>(op: OpView<'g>, vela: &Fusion<'g>) -> bool {
    let has_other_shape = || has_other_shape(op.inputs[0], vela);
    match op.kind {
        // It becomes a maximum between two negations.
        ReduceMin => has_other_shape(),
        Resize => resize::lowering(op) == Ok(Lowering::Copy) && has_other_shape(),
        Rescale => is_fused_between_reshapes(op, vela) || is_fused_between_columns(op, vela),
        // Only one operand can broadcast, so the first is expanded beforehand.
        _ => {
            let both_broadcast = (0..2).all(|index| op.input(index).dims != op.output().dims);
            both_broadcast && (has_other_shape() || fuses_across_reshape(op, vela))
        }
    }
}

/// The result of `op`, or of the last RESCALE that is merged into it.
fn written_in_stale_shape<'g>(op: OpView<'g>, vela: &Fusion<'g>) -> Option<ValueId> {
    let result = op.outputs[0];
    let reshape = || vela.sole_reader(result).filter(|&reader| is_erased(reader));
    if op.kind == ReduceMin {
        return reshape().map(|_| result);
    }
    if Scaling::of(op)?.to.unsigned
        && reshape().is_some_and(|next| next.output().dims != op.output().dims)
    {
        return Some(result);
    }
    // The copies for its readers write their shape, but read the RESCALE's own.
    let last = vela.last_merged(op);
    let shared = vela.copies_for_readers(last)?;
    // A RESCALE that fuses forwards hands the tensor on, under its own last name.
    let handed_on = vela.readers(shared).filter(|&(_, reader)| vela.fuses_forward(reader));
    let mut read = handed_on.map(|(_, it)| vela.renamed(it.outputs[0])).chain([shared]);
    let is_reshaped = read.any(|value| !is_same_shape(&vela.block[value].dims, &op.output().dims));
    let stays = vela.host_before(op).is_none() && !vela.fuses_forward(last);
    (stays && is_reshaped).then_some(last.outputs[0])
}

/// Whether another reader of `value`, or of what it renames, reshapes the same tensor.
fn has_other_shape(value: ValueId, vela: &Fusion<'_>) -> bool {
    let branches_off = |(_, reader): (_, OpView<'_>)| {
        is_erased(reader)
            && reader.output().dims != vela.block[value].dims
            && vela.aliases(value).all(|alias| alias != reader.outputs[0])
    };
    vela.aliases(value).any(|alias| vela.readers(alias).any(branches_off))
}

/// Whether `op` takes over a RESCALE of its first operand from beyond a RESHAPE.
fn fuses_across_reshape(op: OpView<'_>, vela: &Fusion<'_>) -> bool {
    let is_fused = |scaling: Scaling| {
        let fuses_alone = scaling.is_by_one() && scaling.from.dtype == scaling.to.dtype;
        fuses_alone || vela.operand_scaling(op).is_some()
    };
    vela.source(op.inputs[0]).is_some_and(|rescale| {
        rescale.output().dims != op.input(0).dims && Scaling::of(rescale).is_some_and(is_fused)
    })
}

/// Whether fusing `rescale` leaves a tensor that is written and read in one shape, and so is
/// stored in padded bricks, but is allocated for the shape between two RESHAPEs.
fn is_fused_between_reshapes<'g>(rescale: OpView<'g>, vela: &Fusion<'g>) -> bool {
    let row = |dims: &'g [i32]| dims.iter().rev().chain(&[1, 1]).take(2);
    let Some(writer) = vela.source(rescale.inputs[0]).filter(|op| op.kind != Const) else {
        return false;
    };
    let is_as_written =
        |value: ValueId| row(&writer.output().dims).eq(row(&vela.block[value].dims));
    let last = vela.last_merged(rescale);
    !is_as_written(rescale.inputs[0])
        && vela.fuses_forward(last)
        && vela.follower(last).is_some_and(|(_, read)| is_as_written(read))
}

/// The same, with shapes of Vela's own making: ARGMAX writes, and a REDUCE_MAX along the last axis
/// reads, a tensor of one channel.
fn is_fused_between_columns<'g>(rescale: OpView<'g>, vela: &Fusion<'g>) -> bool {
    let reads_column = |(op, _): (OpView<'_>, _)| {
        op.kind == ReduceMax && op.attr.axis() == Some(op.input(0).rank() as i32 - 1)
    };
    vela.host_before(rescale).is_some_and(|host| host.kind == ArgMax)
        && vela.follower(rescale).is_some_and(reads_column)
}
