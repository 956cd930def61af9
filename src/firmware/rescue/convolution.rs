//! Two exact respellings of a convolution. Vela treats padding and weights in ways of their own,
//! which no copy of an operand changes.

use crate::edit::{Build, Editor};
use crate::ir::{Attr, DType, OpId, OpKind, OpView, ValueId};

pub(super) fn is_padded(op: OpView<'_>) -> bool {
    matches!(&op.attr, Attr::Conv { pad, .. } if pad.iter().any(|&amount| amount > 0))
        && op.input(3).is_constant()
}

/// The convolution without padding, after a PAD with the input's zero point.
pub(super) fn after_a_pad(editor: &mut Editor<'_>, op: OpId) -> ValueId {
    let view = editor.block().view(op);
    let padding = [&[[0, 0]], view.attr.pad().as_chunks().0, &[[0, 0]]].concat();
    let (input, zero_point) = (view.inputs[0], view.input(3).int(0).unwrap_or(0));
    let padded = editor.pad(input, &padding, zero_point);
    editor.repeat(op, |op| {
        op.inputs[0] = padded;
        if let Attr::Conv { pad, .. } = &mut op.attr {
            *pad = vec![0; pad.len()].into();
        }
    })
}

/// An int48 result cannot be concatenated.
pub(super) fn can_be_halved(op: OpView<'_>) -> bool {
    matches!(op.kind, OpKind::Conv2d | OpKind::Conv3d | OpKind::TransposeConv2d)
        && op.output().dtype == DType::I32
        && op.input(1).dims[0] > 1
        && op.input(1).is_constant()
        && op.input(2).is_constant()
}

/// One convolution for each half of the output channels.
pub(super) fn in_halves(editor: &mut Editor<'_>, op: OpId) -> ValueId {
    let operands = editor.operands(op).to_vec();
    let (channels, rank) = (editor.dims(operands[1])[0], editor.dims(operands[0]).len());
    let halves = [0..channels / 2, channels / 2..channels].map(|half| {
        let [weights, bias] = [operands[1], operands[2]].map(|whole| {
            let (dtype, mut dims) = (editor.dtype(whole), editor.dims(whole));
            // One bias may serve all the channels.
            if std::mem::replace(&mut dims[0], half.end - half.start) == 1 {
                return whole;
            }
            let elements: Vec<i64> = editor.block()[whole].ints().collect();
            let part =
                elements.chunks(elements.len() / channels as usize).skip(half.start as usize);
            editor.constant(dtype, &dims, part.take(half.len()).flatten().copied())
        });
        editor.repeat(op, |op| op.inputs[1..3].copy_from_slice(&[weights, bias]))
    });
    editor.concat(&halves, rank - 1)
}
