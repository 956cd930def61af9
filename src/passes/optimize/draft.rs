//! The graph that rewrites work on: an [`Editor`] that also knows each value's range, and where
//! each rewrite has been tried in vain.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::ops::{Deref, DerefMut, Index};

use super::Setting;
use crate::edit::{self, Editor, Mark, Sink};
use crate::ir::{Attr, Block, DType, Dims, HashMap, Op, OpId, OpKind, OpView, Value, ValueId};
use crate::ranges::Range;

/// A value with more readers than this is taken as a boundary, which bounds the work of a step.
const CROWD: usize = 24;
/// Larger tensors are left alone, so that sizes can be multiplied without care.
const MAX_ELEMENTS: u64 = 1 << 28;

/// It dereferences to the editor, and indexes to values. Between two rewrites it is renumbered, so
/// that operands come before their results.
pub(super) struct Draft<'a> {
    pub setting: Setting,
    editor: Editor<'a>,
    notes: Vec<Note>,
}

#[derive(Clone, Default)]
struct Note {
    range: OnceCell<Range>,
    /// Whether rewrites may look at the operator that makes the value.
    is_open: bool,
    /// A bit for each rewrite that has been tried here since anything changed nearby.
    tried: u64,
}

impl<'a> Draft<'a> {
    pub(super) fn new(mut block: Block<'a>, setting: Setting) -> Self {
        edit::tidy(&mut block);
        Self::of_tidy(block, setting)
    }

    fn of_tidy(block: Block<'a>, setting: Setting) -> Self {
        let mut notes = vec![Note::default(); block.values.len()];
        for op in block.op_ids().map(|op| block.view(op)).filter(|&op| is_pure(op)) {
            notes[op.outputs[0].index()].is_open = true;
        }
        let draft = Self { setting, editor: Editor::of_block(block), notes };
        // In order, so that none has to recurse.
        for value in draft.block().value_ids().filter(|&value| !draft[value].is_constant()) {
            draft.range(value);
        }
        draft
    }

    pub(super) fn renumbered(self) -> Self {
        let named = self.block().values.iter().zip(&self.notes).filter(|(_, note)| note.tried != 0);
        let tried: HashMap<Cow<'a, str>, u64> =
            named.map(|(value, note)| (value.name.clone(), note.tried)).collect();
        let mut draft = Self::of_tidy(self.editor.finish_block(), self.setting);
        for (value, note) in draft.editor.block().values.iter().zip(&mut draft.notes) {
            note.tried = tried.get(&value.name).copied().unwrap_or(0);
        }
        draft
    }

    pub(super) fn finish(self) -> Block<'a> {
        self.editor.finish_block()
    }

    /// Offers each computed value to rewrite number `index`, and returns how many it replaced.
    /// Results come before their operands, so the largest pattern is met first and new operators
    /// are not met at all.
    pub(super) fn visit(&mut self, index: usize, apply: fn(&mut Self, ValueId) -> bool) -> usize {
        let values = self.block().value_ids().rev();
        let replaced = values.filter(|&value| {
            let is_computed = self.maker(value).is_some_and(|op| !op.inputs.is_empty());
            let is_due = self.notes[value.index()].tried & 1 << index == 0;
            if !is_computed || !is_due || self.uses(value) == 0 {
                return false;
            }
            self.notes[value.index()].tried |= 1 << index;
            apply(self, value)
        });
        replaced.count()
    }

    /// Has every rewrite look at the results of `ops` again.
    pub(super) fn reopen(&mut self, ops: &[OpId]) {
        for result in ops.iter().flat_map(|&op| self.editor.results(op)) {
            self.notes[result.index()].tried = 0;
        }
    }

    pub(super) fn roll_back(&mut self, mark: Mark) {
        self.editor.roll_back(mark);
        self.notes.truncate(self.editor.block().values.len());
    }

    /// The operator that makes `value`, unless it involves state or has other results.
    pub(super) fn maker(&self, value: ValueId) -> Option<OpView<'_>> {
        let op = self.producer(value).filter(|_| self.notes[value.index()].is_open)?;
        Some(self.block().view(op))
    }

    /// The same, if it is a `kind`.
    pub(super) fn made_by(&self, value: ValueId, kind: OpKind) -> Option<OpView<'_>> {
        self.maker(value).filter(|op| op.kind == kind)
    }

    /// Every operator that has ever read `value`, unless they are a crowd.
    pub(super) fn few_readers(&self, value: ValueId) -> &[OpId] {
        Some(self.all_readers(value)).filter(|readers| readers.len() <= CROWD).unwrap_or_default()
    }

    /// The results of the live ones.
    pub(super) fn successors(&self, value: ValueId) -> impl Iterator<Item = ValueId> + '_ {
        let live = self.few_readers(value).iter().filter(|&&op| self.is_live(op));
        live.filter_map(|&op| self.results(op).first().copied())
    }

    /// Where [`range`](Self::range) keeps its answer.
    pub(super) fn known_range(&self, value: ValueId) -> &OnceCell<Range> {
        &self.notes[value.index()].range
    }

    /// The operator that makes `original`, with its location and origin, on other leading operands.
    pub(super) fn repeat(&mut self, original: ValueId, operands: &[ValueId]) -> ValueId {
        self.repeat_with(original, |op| op.inputs[..operands.len()].copy_from_slice(operands))
    }

    /// The same, as `change` leaves it.
    pub(super) fn repeat_with(
        &mut self,
        original: ValueId,
        change: impl FnOnce(&mut Op<'a>),
    ) -> ValueId {
        let op = self.producer(original).expect("only results are repeated");
        let result = self.editor.repeat(op, change);
        self.noted(result)
    }

    fn noted(&mut self, value: ValueId) -> ValueId {
        self.notes.push(Note { is_open: true, ..Note::default() });
        value
    }
}

fn is_pure(op: OpView<'_>) -> bool {
    let is_plain = |value: &Value<'_>| {
        !value.is_variable() && value.element_count().is_some_and(|count| count <= MAX_ELEMENTS)
    };
    op.outputs.len() == 1
        && op.attr.graphs().is_none()
        && !matches!(op.kind, OpKind::Custom | OpKind::Unknown(_))
        && op.output().element_count() != Some(0)
        && op.input_values().chain(op.output_values()).all(is_plain)
}

impl<'a> Sink<'a> for Draft<'a> {
    fn type_of(&self, value: ValueId) -> (DType, Dims) {
        self.editor.type_of(value)
    }

    fn op(&mut self, kind: OpKind, attr: Attr, inputs: &[ValueId], dtype: DType) -> ValueId {
        let result = self.editor.op(kind, attr, inputs, dtype);
        self.noted(result)
    }

    fn literal(&mut self, value: Value<'a>) -> ValueId {
        let result = self.editor.literal(value);
        self.noted(result)
    }
}

impl<'a> Deref for Draft<'a> {
    type Target = Editor<'a>;

    fn deref(&self) -> &Editor<'a> {
        &self.editor
    }
}

impl DerefMut for Draft<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.editor
    }
}

impl<'a> Index<ValueId> for Draft<'a> {
    type Output = Value<'a>;

    fn index(&self, value: ValueId) -> &Value<'a> {
        &self.block()[value]
    }
}
