use crate::faults::fault::{Cure, Detector, Fault, Place, Scope, Symptom};
use crate::fusion::Fusion;
use crate::ir::OpKind::*;
use crate::ir::{OpView, ValueId};
use crate::scaling::Scaling;
use crate::target::resize::{self, Lowering};
use crate::target::transposition::Transposition;
use crate::target::{HORIZON, acts_on_last_axis, is_erased, is_same_shape};

pub(super) const FAULT: Fault = Fault {
    code: "U107",
    name: "stale-shape",
    summary: "Vela gives an operator the shape from the other side of a RESHAPE.",
    explanation: "Vela erases a RESHAPE by letting both sides share one tensor with one shape. It \
        later uses that shape for the negations around REDUCE_MIN, for a RESIZE by 1, to expand \
        the first of two broadcast operands, for a RESCALE that is unsigned or that \
        several elementwise operators read, and to allocate the operand of a fused RESCALE or of a \
        REDUCE_MAX along the last axis. After ARGMAX or REDUCE_SUM, such a REDUCE_MAX meets the \
        same fault without a RESHAPE. The command stream then addresses the wrong elements, or Vela fails.",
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
            ReduceMax,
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
    let is_reshaped = |op: OpView<'_>| has_other_shape(op.inputs[0], vela);
    match op.kind {
        // It becomes a maximum between two negations, and the first takes a RESCALE by 1.
        ReduceMin => {
            let by_one = |&op: &OpView<'_>| Scaling::of(op).is_some_and(Scaling::is_by_one);
            is_reshaped(op) || vela.feeder(op.inputs[0]).filter(by_one).is_some_and(is_reshaped)
        }
        ReduceMax => reads_padded_column(op, vela),
        Resize => resize::lowering(op) == Ok(Lowering::Copy) && is_reshaped(op),
        Rescale => {
            let is_unsigned = Scaling::of(op).is_some_and(|scaling| scaling.from.unsigned);
            is_unsigned && is_reshaped(op) || is_fused_between_reshapes(op, vela)
        }
        // Only one operand can broadcast, so the first is expanded beforehand.
        _ => {
            let both_broadcast = (0..2).all(|index| op.input(index).dims != op.output().dims);
            both_broadcast && (is_reshaped(op) || fuses_across_reshape(op, vela))
        }
    }
}

/// The result of `op`, or of the last RESCALE that is merged into it.
fn written_in_stale_shape<'g>(op: OpView<'g>, vela: &Fusion<'g>) -> Option<ValueId> {
    let result = op.outputs[0];
    let reshape = |op: OpView<'_>| vela.sole_reader(op.outputs[0]).filter(|&next| is_erased(next));
    let changes_shape = || reshape(op).is_some_and(|next| next.output().dims != op.output().dims);
    match op.kind {
        ReduceMin => {
            let mut merged = std::iter::successors(Some(op), |&op| vela.guest(op)).take(HORIZON);
            return merged.find_map(reshape).map(|reshape| reshape.inputs[0]);
        }
        Resize if resize::lowering(op) == Ok(Lowering::Copy) && changes_shape() => {
            return Some(result);
        }
        _ if Scaling::of(op)?.to.unsigned && changes_shape() => return Some(result),
        _ => {}
    }
    // The copies for its readers write their shape, but read the RESCALE's own.
    let last = vela.last_merged(op);
    let shared = vela.copies_for_readers(last)?;
    // A RESCALE that fuses forwards hands the tensor on, under its own last name.
    let handed_on = vela.readers(shared).filter(|&(_, reader)| vela.fuses_forward(reader));
    let mut read = handed_on.map(|(_, it)| vela.renamed(it.outputs[0])).chain([shared]);
    // `RewriteRescale` slices both sides of its MUL alike, so there even leading ones count.
    let is_reshaped = read.any(|value| match vela.becomes_mul(op) {
        true => vela.block[value].dims != op.output().dims,
        false => !is_same_shape(&vela.block[value].dims, &op.output().dims),
    });
    // The host is offered `op` with what has merged into it. A CAST takes it too late.
    let merged = Scaling { to: Scaling::of(last)?.to, ..Scaling::of(op)? };
    let host = vela.host_for(op, merged).filter(|host| host.kind != Cast);
    let stays = host.is_none() && !vela.fuses_forward(last);
    (stays && is_reshaped).then_some(last.outputs[0])
}

/// Whether another reader of `value`, or of what it renames, reshapes the same tensor.
fn has_other_shape(value: ValueId, vela: &Fusion<'_>) -> bool {
    let branches_off = |(_, reader): (_, OpView<'_>)| {
        let differs = |name: ValueId| vela.block[name].dims != vela.block[value].dims;
        is_erased(reader)
            && (differs(reader.outputs[0]) || differs(vela.renamed(reader.outputs[0])))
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
    let last = vela.last_merged(rescale);
    let Some((_, read)) = vela.follower(last).filter(|_| vela.fuses_forward(last)) else {
        return false;
    };
    // A RESCALE in front that fuses backwards leaves the writing to its host.
    let source = vela.source(rescale.inputs[0]).filter(|op| op.kind != Const);
    source.into_iter().chain(source.and_then(|op| vela.host_before(op))).any(|writer| {
        let is_as_written =
            |value: ValueId| row(&writer.output().dims).eq(row(&vela.block[value].dims));
        !is_as_written(rescale.inputs[0]) && is_as_written(read)
    })
}

/// The same for a REDUCE_MAX along the last axis, which Vela reads as a column of one channel.
fn reads_padded_column<'g>(reduce: OpView<'g>, vela: &Fusion<'g>) -> bool {
    let operand = reduce.inputs[0];
    let Some(&length @ 2..) = vela.block[operand].dims.last() else { return false };
    let reads_column = |(_, op): (_, OpView<'_>)| op.kind == ReduceMax && acts_on_last_axis(op);
    if vela.wiring.is_output(operand) || !vela.readers(operand).all(reads_column) {
        return false;
    }
    let is_column = |value: ValueId| vela.block[value].dims.ends_with(&[length, 1]);
    // Vela copies a tensor that has other readers before it reshapes it.
    let mut earlier = vela.aliases(operand).skip(1);
    if let Some(shared) = earlier.find(|&alias| vela.sole_reader(alias).is_none()) {
        return is_column(shared);
    }
    let hosts = std::iter::successors(vela.feeder(operand), |&op| vela.host_before(op));
    hosts.take(HORIZON).last().is_some_and(|writer| match writer.kind {
        ArgMax => true,
        ReduceSum => match Transposition::within(writer) {
            Some(first) => first.dims[2] == i64::from(length),
            None => is_column(writer.outputs[0]),
        },
        Const | ReduceMax | Transpose => false,
        _ => is_column(writer.outputs[0]),
    })
}
