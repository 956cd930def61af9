//! The exact changes that the search can make at an operator.

use std::fmt;

use crate::check::Rule;
use crate::edit::{self, Build, Editor};
use crate::faults::{self, Workaround};
use crate::ir::{Attr, Block, DType, Model, Op, OpId, OpKind, OpView, Value, ValueId};
use crate::spec::typed;
use crate::target::{Npu, Target};
use crate::{fold, rewrite};

/// No limit of the NPU's or of Vela's is known that an axis of this length reaches.
const SHORT: u64 = 16_384;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Change {
    /// The result of an operator whose operands are all constant.
    Fold,
    Workaround(Workaround),
    /// A convolution's padding as an operator of its own.
    PadFirst,
    /// The result in pieces along an axis: a long one, or a convolution's channels.
    Split {
        axis: usize,
        count: u64,
    },
    /// What the rewriter would write if the NPU lacked the operator.
    Emulate,
    /// Every tensor of the graph is called after its number. Ports are matched by position.
    PlainNames,
}

impl Change {
    /// The changes that fit `op`, the cheapest first.
    pub fn all_at(block: &Block<'_>, op: OpId, npu: Npu) -> Vec<Self> {
        let mut changes = Vec::from_iter(folded(block, op).map(|_| Self::Fold));
        changes.extend(faults::workarounds(block, op).into_iter().map(Self::Workaround));
        changes.extend(is_padded(block.view(op)).then_some(Self::PadFirst));
        changes.extend(splits(block.view(op)));
        changes.extend(emulated(block, op, npu).map(|_| Self::Emulate));
        changes
    }

    /// Whether it adds at most one operation.
    pub fn is_cheap(self) -> bool {
        matches!(
            self,
            Self::Fold | Self::Workaround(Workaround::CopyOperand(_) | Workaround::CopyResult)
        )
    }

    /// Whether the operator is gone afterwards.
    pub fn replaces(self) -> bool {
        match self {
            Self::Workaround(workaround) => workaround == Workaround::Flatten,
            _ => self != Self::PlainNames,
        }
    }

    pub fn apply(self, editor: &mut Editor<'_>, op: OpId, npu: Npu) {
        editor.at(op);
        let mut old = editor.results(op)[0];
        let new = match self {
            Self::Workaround(workaround) => return workaround.apply_in(editor, op),
            Self::PlainNames => None,
            Self::PadFirst => Some(after_a_pad(editor, op)),
            Self::Split { axis, count } => {
                // An int48 cannot be joined, so its RESCALE goes into the pieces.
                let rescale =
                    editor.readers(old).next().filter(|_| editor.dtype(old) == DType::I48);
                let chain: Vec<_> = [op].into_iter().chain(rescale).collect();
                old = editor.results(rescale.unwrap_or(op))[0];
                editor.in_pieces(&chain, axis, count)
            }
            Self::Fold => folded(editor.block(), op).map(|elements| {
                let constant = editor.constant(editor.dtype(old), &editor.dims(old), elements);
                // Vela does not write an output that is a constant.
                if editor.is_output(old) { faults::copy(editor, constant) } else { constant }
            }),
            Self::Emulate => emulated(editor.block(), op, npu)
                .and_then(|(model, operands)| Some(inline(editor, model.main()?, &operands))),
        };
        new.into_iter().for_each(|new| editor.replace_uses(old, new));
    }
}

fn is_padded(op: OpView<'_>) -> bool {
    matches!(&op.attr, Attr::Conv { pad, .. } if pad.iter().any(|&amount| amount > 0))
        && op.input(3).is_constant()
}

/// The convolution without padding, after a PAD with the input's zero point.
fn after_a_pad(editor: &mut Editor<'_>, op: OpId) -> ValueId {
    let view = editor.block().view(op);
    let padding = [&[[0, 0]], view.attr.pad().as_chunks().0, &[[0, 0]]].concat();
    let (input, zero_point) = (view.inputs[0], view.input(3).int(0).unwrap_or(0));
    let padded = editor.pad(input, &padding, zero_point);
    editor.repeat(op, |op| {
        op.inputs[0] = padded;
        op.attr.set_pad(vec![0; op.attr.pad().len()]);
    })
}

/// Vela treats long axes and weights in ways of their own, which no copy of an operand changes.
fn splits(op: OpView<'_>) -> impl Iterator<Item = Change> {
    let dims = &op.output().dims;
    let longest = op.input_values().chain([op.output()]).flat_map(|value| &value.dims).max();
    let count = (longest.map_or(0, |&dim| dim as u64)).div_ceil(SHORT);
    let long = (0..dims.len()).max_by_key(|&axis| dims[axis]).filter(|_| count > 1);
    let channels = typed::Convolution::of(op).map(|_| (dims.len() - 1, 2));
    let splits = long.map(|axis| (axis, count)).into_iter().chain(channels);
    let splits = splits.filter(move |&(axis, _)| edit::Slicing::of(op, axis).is_some());
    splits.map(|(axis, count)| Change::Split { axis, count })
}

fn folded(block: &Block<'_>, op: OpId) -> Option<Vec<i64>> {
    let op = block.view(op);
    op.input_values().all(|operand| operand.is_constant()).then(|| fold::evaluate(op))?
}

/// A model that does what `op` does with other operators, and the values that are its inputs.
fn emulated(block: &Block<'_>, op: OpId, npu: Npu) -> Option<(Model<'static>, Vec<ValueId>)> {
    let edit::Extract { block: mut alone, originals } = edit::extract(block, [op], |_| true);
    let operands = alone.inputs.iter().map(|input| originals[input.index()]).collect();
    give_plain_names(&mut alone);
    let alone = Model::of_block(alone);
    let mut options = rewrite::Options { emulate: true, ..rewrite::Options::default() };
    (options.check.target, options.distrusted) = (Target::Npu(npu), Some(block[op].kind));
    // Only the rule for this kind is wanted. The registry has had its turn.
    options.check.allow = faults::ALL.iter().filter_map(|fault| Rule::find(fault.code)).collect();
    let rewritten = rewrite::rewrite(&alone, &options).ok()?;
    (!rewritten.changes.is_empty()).then(|| ((*rewritten.model).clone().detached(), operands))
}

/// Adds the operators of `callee`, with `operands` for its inputs, and returns its first output.
fn inline(editor: &mut Editor<'_>, callee: &Block<'static>, operands: &[ValueId]) -> ValueId {
    let mut copies = vec![None; callee.values.len()];
    for (input, &operand) in callee.inputs.iter().zip(operands) {
        copies[input.index()] = Some(operand);
    }
    let mut copy = |editor: &mut Editor<'_>, id: &ValueId| {
        let unnamed = || Value { name: "".into(), ..callee[*id].clone() };
        *copies[id.index()].get_or_insert_with(|| editor.add_value(unnamed()))
    };
    for op in &callee.ops {
        let inputs: Vec<_> = op.inputs.iter().map(|id| copy(editor, id)).collect();
        let outputs: Vec<_> = op.outputs.iter().map(|id| copy(editor, id)).collect();
        editor.add_op(Op::new(op.kind, op.attr.clone(), &inputs, &outputs));
    }
    copy(editor, &callee.outputs[0])
}

pub(super) fn give_plain_names(block: &mut Block<'_>) {
    for (number, value) in block.values.iter_mut().enumerate() {
        value.name = format!("t{number}").into();
    }
}

/// Whether Vela makes no operation of it, but only looks at a tensor in another way.
pub(super) fn is_view(kind: OpKind) -> bool {
    matches!(kind, OpKind::Reshape | OpKind::Identity)
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fold => f.write_str("a constant result"),
            Self::Workaround(workaround) => workaround.fmt(f),
            Self::PadFirst => f.write_str("a PAD of its own"),
            Self::Split { axis, count } => write!(f, "{count} pieces along axis {axis}"),
            Self::Emulate => f.write_str("other operators"),
            Self::PlainNames => f.write_str("plain names for the tensors"),
        }
    }
}
