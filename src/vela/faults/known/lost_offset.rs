use crate::faults::fault::{Cure, Detector, Fault, Place, Scope, Symptom};
use crate::fusion::Fusion;
use crate::ir::OpKind::*;
use crate::ir::{DType, OpView, ValueId};
use crate::scaling::Scaling;
use crate::target::batch;
use crate::target::limits::{MAX_AXIS, MAX_DILATION, MAX_STRIDE};
use crate::target::resize::{self, Lowering};
use crate::target::window::{self, Sweep};

pub(super) const FAULT: Fault = Fault {
    code: "U112",
    name: "lost-offset",
    summary: "An operator next to a SLICE, CONCAT or PAD works on the wrong part of the tensor.",
    explanation: "Vela lets the reader of a SLICE read its part of the whole tensor, and the \
        operator before a CONCAT or PAD write its part in place. Later steps forget the part's \
        offset, or the padding that goes with it: for a RESCALE to or from int32, a REDUCE_MAX \
        that is not along the width, a REDUCE_SUM of one image's channels, MATMUL, a CLAMP or \
        TABLE after a TRANSPOSE, and a convolution or pool that Vela has to split. The addresses \
        in the command stream are then those of other elements. On a RESIZE with aligned corners, \
        on one by 4 or 8 that goes into a batch, and on some of the convolutions, Vela fails \
        instead.",
    cause: "`MoveSplitSliceToConsumer` and `MoveConcatSliceToProducer` in \
        `graphir_optimiser.cpp`, with `RewriteRescale` and the steps in `scheduler_decompose.cpp`",
    scope: Scope::Always,
    example: "\
%part: i32[8] = slice %x: i32[16], shape(8), shape(8)
%y: i8[8] = rescale %part, i16(3), i8(4), i32(0), i8(0) {scale32 = false}
output %y",
    remedy: "put a copy between the two operators, such as a TILE by all ones",
    detector: Detector::Op(
        &[
            AvgPool2d,
            Clamp,
            Conv2d,
            Conv3d,
            DepthwiseConv2d,
            MatMul,
            MaxPool2d,
            ReduceMax,
            ReduceSum,
            Rescale,
            Resize,
            Table,
            TransposeConv2d,
        ],
        detect,
    ),
};

fn detect<'g>(op: OpView<'g>, vela: &Fusion<'g>) -> Option<Symptom> {
    let (place, label, cure) = if misreads_part(op, vela) {
        (Place::Operand(0), "this is sliced, or written in parts", Cure::before(op, vela))
    } else {
        let part = sliced_copies(op, vela).or_else(|| miswritten_part(op, vela))?;
        (Place::Result, "this goes into a larger tensor, or is sliced", Cure::after(part, vela)?)
    };
    let message = format!("Vela mishandles {} on part of a tensor", op.kind.spec_name());
    Some(Symptom::new(message, place, label, cure))
}

/// Whether `op` reads the wrong elements, because its first operand is part of a tensor.
fn misreads_part<'g>(op: OpView<'g>, vela: &Fusion<'g>) -> bool {
    let slice = || vela.slice_behind(op.inputs[0]);
    match op.kind {
        Rescale => rescales_part(op, vela),
        ReduceMax if is_reshaped_to_reduce(op) => slice().is_some_and(is_proper),
        ReduceSum if sums_in_place(op) => slice().is_some_and(is_proper),
        MatMul => slice().is_some_and(is_proper),
        Resize if resize::lowering(op) == Ok(Lowering::Copy) => slice().is_some_and(is_proper),
        Resize if aligns_corners(op) => {
            let image = |dims: &'g [i32]| dims.iter().rev().skip(1).take(2);
            slice()
                .is_some_and(|slice| !image(&slice.input(0).dims).eq(image(&slice.output().dims)))
        }
        Conv3d if !window::is_planar(op) => slice().is_some(),
        Conv2d | Conv3d | DepthwiseConv2d if splits_dilation(op) => {
            vela.slice_behind(vela.folded_pad(op).unwrap_or(op).inputs[0]).is_some()
        }
        // Splitting keeps the padding in a negative offset, which even an offset of 0 replaces.
        AvgPool2d | MaxPool2d | Conv2d | Conv3d | DepthwiseConv2d | TransposeConv2d
            if is_split(op) =>
        {
            match vela.folded_pad(op) {
                Some(pad) => vela.slice_behind(pad.inputs[0]).is_some(),
                None => is_padded_before(op) && slice().is_some(),
            }
        }
        _ => false,
    }
}

fn rescales_part<'g>(rescale: OpView<'g>, vela: &Fusion<'g>) -> bool {
    let slice = vela.slice(rescale.inputs[0]);
    // A SLICE of everything vanishes late, and the RESCALE then meets its writers.
    let is_computed = |value| vela.source(value).is_some_and(|op| op.kind != Const);
    if slice.is_some_and(|slice| !is_proper(slice) && is_computed(slice.inputs[0])) {
        return true;
    }
    let is_unsigned = || Scaling::of(rescale).is_some_and(|scaling| scaling.from.unsigned);
    let next_becomes_mul =
        || vela.taken_by_next(rescale).is_some_and(|(next, _)| vela.becomes_mul(next));
    (slice.is_some_and(is_proper) || is_written_in_parts(rescale, vela))
        && (is_unsigned() || vela.becomes_mul(rescale) || next_becomes_mul())
}

/// The result of a RESCALE that is copied for each reader, and so takes over that reader's SLICE.
fn sliced_copies<'g>(op: OpView<'g>, vela: &Fusion<'g>) -> Option<ValueId> {
    let scaling = vela.wiring.has_any(&[Slice]).then(|| Scaling::of(op))??;
    let has_own_factors = scaling.factor.is_none() && vela.host_before(op).is_none();
    // A RESHAPE keeps it from its host until after it has been copied.
    let is_late = scaling.from.dtype == DType::I32 && vela.aliases(op.inputs[0]).nth(1).is_some();
    let last =
        (has_own_factors || is_late || vela.becomes_mul(op)).then(|| vela.last_merged(op))?;
    let mut readers = vela.readers(vela.copies_for_readers(last)?);
    readers.any(|(_, reader)| reader.kind == Slice && is_proper(reader)).then_some(last.outputs[0])
}

/// The value that `op` writes to the wrong place, because it is part of a tensor.
fn miswritten_part<'g>(op: OpView<'g>, vela: &Fusion<'g>) -> Option<ValueId> {
    let wholes = [Concat, Pad, Conv2d, DepthwiseConv2d];
    let last = vela.wiring.has_any(&wholes).then(|| vela.last_merged(op))?;
    let (whole, part) = vela.follower(last)?;
    let (dims, own) = (&vela.block[part].dims[..], &op.output().dims[..]);
    let is_part = match whole.kind {
        Concat | Pad => *dims != whole.output().dims[..],
        Conv2d | DepthwiseConv2d => whole.inputs[0] == part && window::pads_separately(whole),
        _ => false,
    };
    let in_place = dims == own && batch(dims) == 1;
    let goes_wrong = || match op.kind {
        Rescale => {
            // The whole tensor takes on an unsigned part's type.
            let is_unsigned = Scaling::of(last).is_some_and(|scaling| scaling.to.unsigned);
            in_place && (is_unsigned || is_written_in_parts(op, vela) || vela.becomes_mul(op))
        }
        // It is merged into the TRANSPOSE, which writes its rows without gaps.
        Clamp | Table => {
            let rows = dims.iter().skip_while(|&&size| size == 1).skip(1).count();
            let has_gaps = !whole.output().dims.ends_with(&dims[dims.len() - rows..]);
            let is_transposed = vela.feeder(op.inputs[0]).is_some_and(|op| op.kind == Transpose);
            in_place && has_gaps && is_transposed && op.input(0).dtype == DType::I8
        }
        ReduceMax => in_place && is_reshaped_to_reduce(op),
        // Vela has given its result a fourth axis by then.
        MatMul => dims.split_first() == Some((&1, own)),
        Resize => {
            let is_batched = matches!(whole.kind, Concat | Pad) && batch(&whole.output().dims) > 1;
            in_place && (aligns_corners(op) || is_batched && takes_several_steps(op))
        }
        // It is reshaped to a CONV2D, which undoes a fused RESCALE's shape, or split by plane.
        Conv3d => last.output().dims[..] != *own || in_place && !window::is_planar(op),
        _ => in_place && window::has_planes(op),
    };
    (is_part && goes_wrong()).then_some(part)
}

/// Whether several operations write the operand of `rescale`. Vela rescales each separately.
fn is_written_in_parts(rescale: OpView<'_>, vela: &Fusion<'_>) -> bool {
    let in_pieces = |op: OpView<'_>| match op.kind {
        // A large stride is unrolled only after fusing.
        AvgPool2d | MaxPool2d => {
            Sweep::both(op).iter().any(|sweep| sweep.simplified().stride > MAX_STRIDE)
                && vela.host_before(rescale).is_none()
        }
        TransposeConv2d => op.attr.pad().iter().any(|&pad| pad > 0),
        _ => false,
    };
    vela.joiner(rescale.inputs[0]).is_some()
        || vela.feeder(rescale.inputs[0]).is_some_and(in_pieces)
}

fn is_proper(slice: OpView<'_>) -> bool {
    slice.input(0).dims != slice.output().dims
}

/// Vela recognises such a RESIZE by its shapes, and takes those of the whole tensors.
fn aligns_corners(resize: OpView<'_>) -> bool {
    matches!(resize::lowering(resize), Ok(Lowering::Repeat { skip, .. }) if skip != [0, 0])
}

/// Each step doubles the image. The tensors between them get the batch of the whole result.
fn takes_several_steps(resize: OpView<'_>) -> bool {
    matches!(resize::lowering(resize), Ok(Lowering::Repeat { factor: 4.., .. }))
}

/// The NPU takes a maximum along the width of one image. Vela reshapes any other to that.
fn is_reshaped_to_reduce(op: OpView<'_>) -> bool {
    let dims = &op.input(0).dims;
    op.attr.axis().is_none_or(|axis| axis as usize + 2 != dims.len()) || batch(dims) > 1
}

/// The NPU sums the channels of one image. Any other sum starts with a copy, which takes the SLICE.
fn sums_in_place(op: OpView<'_>) -> bool {
    let dims = &op.input(0).dims;
    dims.len() >= 4 && batch(dims) == 1 && op.attr.axis() == Some(dims.len() as i32 - 1)
}

/// Whether a convolution or pool goes through Vela's splitting into NPU operations.
fn is_split(op: OpView<'_>) -> bool {
    let is_long = Sweep::both(op).iter().any(|sweep| sweep.input.max(sweep.output) > MAX_AXIS);
    op.kind == TransposeConv2d || op.input(0).dims[0] > 1 || window::has_planes(op) || is_long
}

fn splits_dilation(conv: OpView<'_>) -> bool {
    Sweep::both(conv).iter().any(|sweep| sweep.simplified().dilation > MAX_DILATION)
}

/// Whether the NPU has to pad at the top or on the left.
fn is_padded_before(op: OpView<'_>) -> bool {
    let reach_back = |sweep: &Sweep| if op.kind == TransposeConv2d { sweep.kernel - 1 } else { 0 };
    Sweep::both(op).iter().any(|sweep| sweep.pad[0] + reach_back(sweep) > 0)
}
