use crate::edit::{Build, Editor, Rescale};
use crate::faults::fault::{Cure, Detector, Fault, Place, Scope, Symptom};
use crate::fusion::Fusion;
use crate::ir::OpKind::{Add, Maximum, Minimum, Mul, Sub};
use crate::ir::{DType, OpId, OpView, ValueId};
use crate::target::limits::NARROW;

pub(super) const FAULT: Fault = Fault {
    code: "U143",
    name: "unbuffered-operand",
    summary: "An int8 or int16 operand of one element that is read from memory gets no buffer.",
    explanation: "A narrow constant of one element goes into a register, so Vela keeps no SHRAM \
        for a second operand then. It does the same where the one element is only known at run \
        time, as with a gain for a whole image, although the NPU has to fetch that.",
    cause: "`FindBlockConfig` in `ethos_u55.cpp`",
    scope: Scope::Always,
    example: "\
%product: i32[1,16,16,32] = mul %x: i8[1,16,16,32], %gain: i8[1,1,1,1], i8(0)
%y: i8[1,16,16,32] = rescale %product, i32(1073741824), i8(37), i32(0), i8(0)
output %y",
    remedy: "repeat the element along one axis first, or compute a single result in int32",
    detector: Detector::Op(&[Add, Sub, Mul, Maximum, Minimum], detect),
};

fn detect<'g>(op: OpView<'g>, vela: &Fusion<'g>) -> Option<Symptom> {
    let read = [0, 1].map(|operand| vela.unscaled(op.inputs[operand]));
    let is_single = |value: ValueId| vela.block[value].element_count() == Some(1);
    if !read.iter().all(|&value| NARROW.contains(&vela.block[value].dtype))
        || read.iter().any(|&value| is_single(value) && vela.is_known(value))
        || vela.folds(op)
    {
        return None;
    }
    // Vela takes a batch image by image if an operand is broadcast.
    let is_broadcast = op.input(0).dims != op.input(1).dims;
    let operand = (0..2).find(|&operand| {
        let mut image = op.input(operand).dims.iter().rev().take(3);
        is_single(read[operand]) || is_broadcast && image.all(|&dim| dim == 1)
    })?;
    let rescale = vela.scaling_of(op.inputs[operand]);
    let dims = &op.output().dims;
    let cure = match (dims.len().saturating_sub(3)..dims.len()).rfind(|&axis| dims[axis] > 1) {
        Some(axis) => {
            let rescale = rescale.and_then(|op| vela.wiring.producer(op.outputs[0]));
            Cure::respell(move |editor, op| spread(editor, op, operand, rescale, axis))
        }
        None if rescale.is_some() => Cure::on_operand(op, operand, vela),
        None => Cure::respell(widen),
    };
    let message = format!("Vela keeps no buffer for this operand of {}", op.kind.spec_name());
    Some(Symptom::new(message, Place::Operand(operand), "one element, read from memory", cure))
}

/// Repeats `operand` along `axis`, before the `rescale` that Vela merges into `op`.
fn spread(editor: &mut Editor<'_>, op: OpId, operand: usize, rescale: Option<OpId>, axis: usize) {
    let given = editor.operands(op)[operand];
    let (narrow, dims) = (rescale.map_or(given, |it| editor.operands(it)[0]), editor.dims(given));
    let mut row = vec![1; dims.len()];
    row[axis] = editor.dims(editor.results(op)[0])[axis];
    // A TILE would take an operation for each element, and an ADD of int32 broadcasts at once.
    let shaped = editor.reshape(narrow, &dims);
    let wide = editor.cast(shaped, DType::I32);
    let zeros = editor.constant(DType::I32, &row, vec![0; row[axis] as usize]);
    let repeated = editor.add(zeros, wide);
    let mut value = editor.rescale(repeated, editor.dtype(narrow), &Rescale::by(1 << 30, 30));
    if let Some(rescale) = rescale {
        value = editor.repeat(rescale, |op| op.inputs[0] = value);
    }
    let result = editor.repeat(op, |op| op.inputs[operand] = value);
    editor.replace_result(op, result);
}

/// Only MUL reads narrow operands by itself, and their product fits int32.
fn widen(editor: &mut Editor<'_>, mul: OpId) {
    let wide = [0, 1].map(|operand| editor.cast(editor.operands(mul)[operand], DType::I32));
    let product = editor.repeat(mul, |op| op.inputs[..2].copy_from_slice(&wide));
    editor.replace_result(mul, product);
}
