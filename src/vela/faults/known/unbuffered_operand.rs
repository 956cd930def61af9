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
    remedy: "repeat the element along one axis first",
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
    let dims = &op.output().dims;
    if !can_fill_shram(dims, vela.block[read[0]].dtype) {
        return None;
    }
    let axis = dims.iter().rposition(|&dim| dim > 1)?;
    let rescale = vela.scaling_of(op.inputs[operand]);
    let rescale = rescale.and_then(|op| vela.wiring.producer(op.outputs[0]));
    let cure = Cure::respell(move |editor, op| spread(editor, op, operand, rescale, axis));
    let message = format!("Vela keeps no buffer for this operand of {}", op.kind.spec_name());
    Some(Symptom::new(message, Place::Operand(operand), "one element, read from memory", cure))
}

/// Whether a block of the other operand can leave less SHRAM than it takes, on the smallest NPU.
fn can_fill_shram(dims: &[i32], dtype: DType) -> bool {
    let steps = [8, 2, 2].into_iter().chain(std::iter::repeat(1));
    let padded =
        dims.iter().rev().zip(steps).map(|(&dim, step)| (dim as u64).next_multiple_of(step));
    padded.fold(u64::from(dtype.bits() / 8), u64::saturating_mul) > 3 << 10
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
