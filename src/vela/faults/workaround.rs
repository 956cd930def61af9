//! Exact changes that hide an operator from its neighbours, or show it to Vela in another shape.
//!
//! Most of Vela's faults arise where it merges operators or shares their tensors, so these often
//! cure a fault that has no entry. Only a trial shows which one does.

use std::fmt;

use crate::edit::{Build, Editor};
use crate::ir::{Block, DType, OpId, OpKind, OpView, Value, ValueId, ValueKind};
use crate::spec::typed;
use crate::target::limits::{MAX_AXIS, STORED};

/// An exact change at one operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Workaround {
    /// A copy of this operand.
    CopyOperand(usize),
    /// A copy of the result, for all its readers.
    CopyResult,
    /// An elementwise operator on its elements in a row.
    Flatten,
    /// Two copies of each operand and of the result. Vela moves a SLICE or a CONCAT into the first.
    Isolate,
}

/// The workarounds that fit `op`, the cheapest first.
pub(crate) fn workarounds(block: &Block<'_>, op: OpId) -> Vec<Workaround> {
    let op = block.view(op);
    if op.inputs.is_empty() || op.outputs.len() != 1 {
        return Vec::new();
    }
    let mut list: Vec<_> = computed_operands(op).map(Workaround::CopyOperand).collect();
    list.extend(can_copy(op.output()).then_some(Workaround::CopyResult));
    let can_isolate = !list.is_empty();
    list.extend(can_flatten(op).then_some(Workaround::Flatten));
    list.extend(can_isolate.then_some(Workaround::Isolate));
    list
}

impl Workaround {
    /// Makes this change at `op`, which it has to fit.
    pub(crate) fn apply_in(self, editor: &mut Editor<'_>, op: OpId) {
        let view = editor.block().view(op);
        let operands: Vec<usize> = computed_operands(view).collect();
        let result = Some(view.outputs[0]).filter(|_| can_copy(view.output()));
        let twice = |editor: &mut Editor<'_>, value| {
            let first = copy(editor, value);
            copy(editor, first)
        };
        match self {
            Self::CopyOperand(operand) => editor.insert_on_edge(op, operand, copy),
            Self::CopyResult => {
                result.into_iter().for_each(|value| editor.insert_after(value, copy))
            }
            Self::Flatten => {
                editor.at(op);
                let count = editor.block().view(op).output().dims.iter().product();
                in_shape(editor, op, &[count]);
            }
            Self::Isolate => {
                operands.into_iter().for_each(|operand| editor.insert_on_edge(op, operand, twice));
                result.into_iter().for_each(|value| editor.insert_after(value, twice));
            }
        }
    }
}

impl fmt::Display for Workaround {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CopyOperand(operand) => write!(f, "a copy of operand {operand}"),
            Self::CopyResult => f.write_str("a copy of the result"),
            Self::Flatten => f.write_str("flat operands"),
            Self::Isolate => f.write_str("copies on both sides"),
        }
    }
}

/// A TILE by all ones: the one copy that Vela neither erases nor fuses.
pub(crate) fn copy(editor: &mut Editor<'_>, value: ValueId) -> ValueId {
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

/// A constant may be a parameter, which has to stay constant.
fn computed_operands(op: OpView<'_>) -> impl Iterator<Item = usize> {
    let count = match op.kind {
        OpKind::Concat => op.inputs.len(),
        _ if op.kind == OpKind::MatMul || typed::Binary::of(op).is_some() => 2,
        _ => 1,
    };
    (0..count).filter(move |&index| can_copy(op.input(index)) && !op.input(index).is_constant())
}

fn can_copy(value: &Value<'_>) -> bool {
    value.kind == ValueKind::Tensor && STORED.contains(&value.dtype) && !value.is_variable()
}

fn can_flatten(op: OpView<'_>) -> bool {
    use OpKind::*;
    let count = op.output().element_count();
    let is_whole = |value: &Value<'_>| [count, Some(1)].contains(&value.element_count());
    let is_elementwise = match op.kind {
        Abs | Cast | Clamp | Clz | Negate | Table => true,
        Rescale => op.input(0).dtype != DType::I48 && op.input(1).dims[..] == [1],
        _ => typed::Binary::of(op).is_some_and(|op| is_whole(&op.left) && is_whole(&op.right)),
    };
    is_elementwise && op.output().rank() > 1 && count.is_some_and(|count| count <= MAX_AXIS as u64)
}
