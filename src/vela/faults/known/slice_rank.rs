use crate::faults::fault::{Cure, Detector, Fault, Place, Scope, Symptom};
use crate::fusion::Fusion;
use crate::ir::OpKind::*;
use crate::ir::{OpView, ValueId};
use crate::spec::typed;
use crate::target::{self, batch};

pub(super) const FAULT: Fault = Fault {
    code: "U126",
    name: "slice-rank",
    summary: "An operator reads a SLICE through a RESHAPE that adds or drops a leading 1.",
    explanation: "Vela lets the operator do the SLICE, and gives its operand the rank of the \
        sliced tensor while its result keeps its own. Steps that count axes from the front then \
        take the wrong one: the split of a batch, REDUCE_MAX, and the broadcast of a first \
        operand above rank 4. Vela crashes, or loses the offset. A CONV3D drops such an axis itself.",
    cause: "`MoveSplitSliceToConsumer` in `graphir_optimiser.cpp`, which ignores leading axes of \
        1 when it compares shapes",
    scope: Scope::Always,
    example: "\
%part: i8[2,3,4,8] = slice %x: i8[3,3,4,8], shape(1, 0, 0, 0), shape(2, 3, 4, 8)
%wider: i8[1,2,3,4,8] = reshape %part, shape(1, 2, 3, 4, 8)
%y: i8[1,2,3,4,8] = clamp %wider {min_val = -100, max_val = 100}
output %y",
    remedy: "copy the result of the SLICE before it is reshaped, with a TILE by all ones",
    detector: Detector::Op(
        &[
            Abs,
            Add,
            ArgMax,
            ArithmeticRightShift,
            AvgPool2d,
            Cast,
            Clamp,
            Clz,
            Concat,
            Conv2d,
            Conv3d,
            DepthwiseConv2d,
            LogicalLeftShift,
            MaxPool2d,
            Maximum,
            Minimum,
            Mul,
            Negate,
            Pad,
            ReduceMax,
            ReduceMin,
            ReduceSum,
            Rescale,
            Resize,
            Reverse,
            Slice,
            Sub,
            Table,
            Tile,
            TransposeConv2d,
        ],
        detect,
    ),
};

fn detect<'g>(op: OpView<'g>, vela: &Fusion<'g>) -> Option<Symptom> {
    let tensors = match op.kind {
        Concat => op.inputs.len(),
        _ => 1 + usize::from(typed::Binary::of(op).is_some()),
    };
    (0..tensors).find_map(|operand| {
        let cure = cure(op, op.inputs[operand], vela)?;
        let message =
            format!("Vela mishandles {} after a SLICE of another rank", op.kind.spec_name());
        Some(Symptom::new(
            message,
            Place::Operand(operand),
            "this is sliced, and loses or gains a leading 1",
            cure,
        ))
    })
}

fn cure<'g>(op: OpView<'g>, operand: ValueId, vela: &Fusion<'g>) -> Option<Cure> {
    let broadcasts_first = typed::Binary::of(op).is_some()
        && op.output().rank() > 4
        && op.input(0).dims != op.output().dims
        && operand == op.inputs[1];
    let slice = vela.slice_behind(operand).or_else(|| {
        let rescale =
            vela.source(operand).filter(|&it| broadcasts_first && vela.fuses_forward(it))?;
        let slice = vela.slice(rescale.inputs[0])?;
        target::is_same_shape(&slice.output().dims, &vela.block[operand].dims).then_some(slice)
    })?;
    // A CONV3D has become a CONV2D by then.
    let rank = if op.kind == Conv3d { 4 } else { vela.block[operand].rank() };
    let counts_axes = broadcasts_first
        || op.kind == ReduceMax
        || batch(&op.output().dims).max(batch(&slice.output().dims)) > 1;
    if slice.output().rank() == rank || !counts_axes {
        return None;
    }
    // The copy has to come before the RESHAPE, or it would be the next to go wrong.
    let source = vela
        .scaling_before(operand)
        .and(vela.source(operand))
        .map_or(operand, |rescale| rescale.inputs[0]);
    let reshaped = vela.aliases(source).filter_map(|alias| vela.producer(alias));
    let first = reshaped.filter(|&op| target::is_erased(op)).last();
    Some(Cure::before(first.unwrap_or(op), vela))
}
