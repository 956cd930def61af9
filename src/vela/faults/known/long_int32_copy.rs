use crate::edit::{Build, Editor, Sink};
use crate::faults::fault::{Cure, Detector, Fault, Place, Scope, Symptom};
use crate::faults::workaround::replace_reshaped;
use crate::fusion::Fusion;
use crate::ir::OpKind::*;
use crate::ir::{DType, OpId, OpView, Value, ValueId};
use crate::spec::typed;
use crate::target::is_erased;
use crate::target::limits::{MAX_AXIS, MAX_RANK};

pub(super) const FAULT: Fault = Fault {
    code: "U123",
    name: "long-int32-copy",
    summary: "A copy of int32 stops after 32,768 elements of the last axis.",
    explanation: "The NPU copies int32 as twice as many int16, and counts at most 65,536 \
        channels. The rest of the result is never written. SLICE, CONCAT, PAD and TILE are such \
        copies, and so is a RESHAPE or IDENTITY of a port or of a tensor with other readers.",
    cause: "`GeneratePoolingOp` in `ethos_u55_register_cs_generator.cpp`, for a copy that \
        `DecomposeMemoryCopy` has not split",
    scope: Scope::Always,
    example: "\
%y: i32[1,32769] = slice %x: i32[2,32769], shape(1, 0), shape(1, 32769)
output %y",
    remedy: "give the tensor a last axis of 1 for the copy, or copy it by adding 0",
    detector: Detector::Op(
        &[Concat, Const, Identity, Pad, Reshape, Slice, Tile, Transpose],
        detect,
    ),
};

/// The NPU copies each int32 as two int16.
const MAX_DEPTH: i32 = MAX_AXIS as i32 / 2;

fn detect<'g>(op: OpView<'g>, vela: &Fusion<'g>) -> Option<Symptom> {
    if op.output().dtype != DType::I32
        || !op.input_values().chain([op.output()]).any(is_long)
        || !copies_long_axis(op, vela)
    {
        return None;
    }
    let cure = match op.kind {
        Const => Cure::respell(|editor, op| editor.insert_after(editor.results(op)[0], add_zero)),
        _ if is_erased(op) => Cure::respell(|editor, op| editor.insert_on_edge(op, 0, add_zero)),
        _ if op.output().rank() < MAX_RANK => Cure::respell(copy_columns),
        _ => Cure::None("the tensor has no room for a seventh axis"),
    };
    let message = format!("Vela cuts this {} of i32 short", op.kind.spec_name());
    Some(Symptom::new(
        message,
        Place::Result,
        format!("it copies more than {MAX_DEPTH} channels"),
        cure,
    ))
}

fn is_long(value: &Value<'_>) -> bool {
    value.dims.last().is_some_and(|&depth| depth > MAX_DEPTH)
}

fn copies_long_axis<'g>(op: OpView<'g>, vela: &Fusion<'g>) -> bool {
    let result = op.outputs[0];
    match op.kind {
        Const => vela.wiring.is_output(result),
        // A RESHAPE costs a copy if its two sides cannot be one tensor.
        _ if is_erased(op) => {
            let operand = op.inputs[0];
            let is_fixed = vela.source(operand).is_none_or(|source| source.kind == Const)
                || vela.is_output(operand);
            let is_shared =
                vela.sole_reader(operand).is_none() && op.input(0).dims != op.output().dims;
            let is_kept = vela.wiring.is_output(result) || op.output().is_variable();
            is_shared || is_fixed && is_kept
        }
        Transpose => false,
        Slice => {
            let reads_in_place = |(_, reader): (_, OpView<'_>)| is_arithmetic(reader);
            is_long(op.output())
                && (vela.wiring.is_output(result) || !vela.readers(result).all(reads_in_place))
        }
        Concat => op
            .inputs
            .iter()
            .any(|&part| is_long(&vela.block[part]) && !is_written_in_place(part, vela)),
        Tile => is_long(op.input(0)),
        _ => true,
    }
}

fn is_arithmetic(op: OpView<'_>) -> bool {
    typed::Binary::of(op).is_some() || matches!(op.kind, Abs | Clz | Negate | Rescale)
}

fn is_written_in_place(part: ValueId, vela: &Fusion<'_>) -> bool {
    let writer = vela.feeder(part).filter(|&op| op.kind != Rescale && is_arithmetic(op));
    writer.is_some_and(|writer| writer.output().dims == vela.block[part].dims)
        && vela.sole_reader(part).is_some_and(|concat| concat.inputs.len() > 1)
}

/// A copy by arithmetic, which has no such limit, into a tensor that the reader has to itself.
fn add_zero(editor: &mut Editor<'_>, value: ValueId) -> ValueId {
    let zero = editor.scalar_like(value, 0);
    editor.add(value, zero)
}

/// The same operator with a last axis of 1, which makes the long axis the width.
fn copy_columns(editor: &mut Editor<'_>, op: OpId) {
    let kind = editor.kind(op);
    let mut operands = editor.operands(op).to_vec();
    let tensors = if kind == Concat { operands.len() } else { 1 };
    let extended = |editor: &Editor<'_>, shape: ValueId, more: &[i64]| {
        Value::shape(
            "",
            &editor.block()[shape].ints().chain(more.iter().copied()).collect::<Vec<_>>(),
        )
    };
    for operand in &mut operands[..tensors] {
        *operand = editor.reshape(*operand, &[editor.dims(*operand), vec![1]].concat());
    }
    let additions: &[&[i64]] = match kind {
        Slice => &[&[0], &[1]],
        Pad => &[&[0, 0]],
        Tile => &[&[1]],
        _ => &[],
    };
    for (operand, more) in operands[1..].iter_mut().zip(additions) {
        let shape = extended(editor, *operand, more);
        *operand = editor.literal(shape);
    }
    let result = editor.repeat(op, |op| op.inputs = operands.into());
    replace_reshaped(editor, op, result);
}
