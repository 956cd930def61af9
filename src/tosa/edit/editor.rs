//! A graph under construction or change.
//!
//! Nothing is deleted before the editor finishes: an operator that nothing needs merely retires.
//! So ids stay valid, and an edit or its undoing costs only as much as the edit is large.

use std::borrow::Cow;

use super::liveness::{Links, Liveness};
use crate::ir::{Block, Model, OpId, OpKind, OpView, Site, Value, ValueId};

/// Builds a graph, or changes the main graph of a model. [`Build`](super::Build) adds operators.
pub struct Editor<'a> {
    pub(super) block: Block<'a>,
    /// The rest of the model. The place of its main graph is empty.
    pub(super) rest: Model<'a>,
    /// The name that each output has to end up with.
    pub(super) output_names: Vec<Cow<'a, str>>,
    /// By operator: where it goes in the finished graph, as far as its operands allow.
    pub(super) positions: Vec<u64>,
    pub(super) journal: Vec<Edit>,
    pub(super) liveness: Liveness,
    pub(super) cursor: Cursor<'a>,
}

/// What the next operators are given.
#[derive(Clone)]
pub(super) struct Cursor<'a> {
    pub position: u64,
    pub location: Cow<'a, str>,
    pub origin: Option<Site>,
}

/// One step, with what it takes to undo it.
#[derive(Clone, Copy)]
pub(super) enum Edit {
    Operand {
        op: OpId,
        index: usize,
        old: ValueId,
    },
    Output {
        index: usize,
        old: ValueId,
    },
    Input {
        index: usize,
        old: ValueId,
    },
    AddInput,
    AddOutput,
    Pin(OpId),
    Unpin(OpId),
    /// `heir` has taken the place of `old`, and may have its name.
    Succeed {
        old: ValueId,
        heir: ValueId,
    },
}

/// A state of an [`Editor`] to [roll back](Editor::roll_back) to.
#[derive(Clone, Copy, Debug)]
pub struct Mark {
    pub(super) ops: usize,
    pub(super) values: usize,
    pub(super) edits: usize,
    pub(super) touched: usize,
}

impl Default for Editor<'_> {
    fn default() -> Self {
        Self::new()
    }
}

/// Starting.
impl<'a> Editor<'a> {
    /// An empty graph.
    pub fn new() -> Self {
        Self::of_block(Block { name: "main".into(), ..Block::default() })
    }

    /// The main graph of `model`, which should be valid TOSA.
    pub fn of(mut model: Model<'a>) -> Self {
        let Some(main) = model.main_id() else { return Self::new() };
        let editor = Self::of_block(std::mem::take(&mut model[main]));
        Self { rest: model, ..editor }
    }

    /// Operators and values keep their ids.
    pub(crate) fn of_block(block: Block<'a>) -> Self {
        let mut editor = Self {
            rest: Model::of_block(Block::default()),
            output_names: block.outputs.iter().map(|&id| block[id].name.clone()).collect(),
            // The gaps are for what goes just before or after an operator.
            positions: (0..block.ops.len() as u64).map(|index| 3 * index + 1).collect(),
            journal: Vec::new(),
            liveness: Liveness {
                values: vec![Links::default(); block.values.len()],
                ..Liveness::default()
            },
            cursor: Cursor { position: u64::MAX, location: "".into(), origin: None },
            block,
        };
        let Self { block, liveness, .. } = &mut editor;
        let has_variables = block.values.iter().any(Value::is_variable);
        block.op_ids().for_each(|op| liveness.link(block, op));
        for op in block.op_ids().filter(|&op| has_variables && changes_state(block.view(op))) {
            liveness.count_reason(block, op, true);
        }
        for &output in &block.outputs {
            liveness.values[output.index()].ports += 1;
            liveness.count_use(block, output, true);
        }
        liveness.touched = Vec::new();
        editor
    }
}

/// Looking.
impl<'a> Editor<'a> {
    /// The inputs, in order.
    pub fn inputs(&self) -> &[ValueId] {
        &self.block.inputs
    }

    /// The outputs, in order.
    pub fn outputs(&self) -> &[ValueId] {
        &self.block.outputs
    }

    /// The value of this name.
    pub fn find(&self, name: &str) -> Option<ValueId> {
        self.block.value_ids().find(|&id| self.block[id].name == name)
    }

    /// The operators that an output or a variable depends on, oldest first.
    pub fn operators(&self) -> Vec<OpId> {
        self.block.op_ids().filter(|&op| self.is_live(op)).collect()
    }

    /// What `op` does.
    pub fn kind(&self, op: OpId) -> OpKind {
        self.block[op].kind
    }

    /// The operands of `op`, in the specification's order.
    pub fn operands(&self, op: OpId) -> &[ValueId] {
        &self.block[op].inputs
    }

    /// The results of `op`.
    pub fn results(&self, op: OpId) -> &[ValueId] {
        &self.block[op].outputs
    }

    /// The operator that makes `value`. An input or a variable has none.
    pub fn producer(&self, value: ValueId) -> Option<OpId> {
        self.liveness.values[value.index()].producer
    }

    /// The live operators that read `value`, once for each operand that names it.
    pub fn readers(&self, value: ValueId) -> impl Iterator<Item = OpId> + '_ {
        self.all_readers(value).iter().copied().filter(|&op| self.is_live(op))
    }

    /// Retired and proposed readers too.
    pub(crate) fn all_readers(&self, value: ValueId) -> &[OpId] {
        &self.liveness.values[value.index()].readers
    }

    /// The live readers of `value`, and its places among the outputs.
    pub(crate) fn uses(&self, value: ValueId) -> usize {
        self.liveness.values[value.index()].uses as usize
    }

    pub(crate) fn is_output(&self, value: ValueId) -> bool {
        self.liveness.values[value.index()].ports > 0
    }

    pub(crate) fn is_live(&self, op: OpId) -> bool {
        self.liveness.is_live(op)
    }

    /// All that was ever added, dead or alive and in no order. New values have no names yet.
    pub(crate) fn block(&self) -> &Block<'a> {
        &self.block
    }

    /// The producer of `value`, if it is a `kind`.
    pub(crate) fn made_by(&self, value: ValueId, kind: OpKind) -> Option<OpView<'_>> {
        self.producer(value).map(|op| self.block.view(op)).filter(|op| op.kind == kind)
    }

    /// The operators that came to life, retired or got another operand since `mark`.
    pub(crate) fn touched_since(&self, mark: Mark) -> &[OpId] {
        &self.liveness.touched[mark.touched..]
    }
}

impl Editor<'_> {
    pub(super) fn count_port(&mut self, value: ValueId, more: bool) {
        let ports = &mut self.liveness.values[value.index()].ports;
        *ports = if more { *ports + 1 } else { *ports - 1 };
        self.liveness.count_use(&self.block, value, more);
    }
}

/// Control flow may, in the graphs that it calls.
pub(super) fn changes_state(op: OpView<'_>) -> bool {
    matches!(op.kind, OpKind::Variable | OpKind::VariableWrite)
        || op.output_values().any(Value::is_variable)
        || op.attr.graphs().is_some() && op.block.values.iter().any(Value::is_variable)
}
