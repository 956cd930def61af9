//! Exact changes that hide an operator from its neighbours, or show it to Vela in another shape.

use crate::edit::{Build, Editor};
use crate::ir::{OpId, ValueId};
use crate::spec::typed;

/// A TILE by all ones: the one copy that Vela neither erases nor fuses.
pub(super) fn copy(editor: &mut Editor<'_>, value: ValueId) -> ValueId {
    let dims = editor.dims(value);
    // TILE takes no tensor of rank 0.
    if dims.is_empty() {
        let vector = editor.reshape(value, &[1]);
        let copy = editor.tile(vector, &[1]);
        return editor.reshape(copy, &[]);
    }
    editor.tile(value, &vec![1; dims.len()])
}

/// Replaces elementwise `op` by the same on tensors of shape `dims`. Each of its tensors has to be
/// as large as the result, or a single element.
pub(super) fn in_shape(editor: &mut Editor<'_>, op: OpId, dims: &[i32]) {
    let mut operands = editor.operands(op).to_vec();
    let count = if typed::Binary::of(editor.block().view(op)).is_some() { 2 } else { 1 };
    for operand in &mut operands[..count] {
        let is_single = editor.block()[*operand].element_count() == Some(1);
        let ones = vec![1; dims.len()];
        *operand = editor.reshape(*operand, if is_single { &ones } else { dims });
    }
    let result = editor.repeat(op, |op| op.inputs = operands.into());
    replace_reshaped(editor, op, result);
}

/// Gives `value` the shape and the place of the result of `op`.
pub(super) fn replace_reshaped(editor: &mut Editor<'_>, op: OpId, value: ValueId) {
    let dims = editor.dims(editor.results(op)[0]);
    let shaped = editor.reshape(value, &dims);
    editor.replace_result(op, shaped);
}
