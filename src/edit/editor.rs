//! A graph under construction or change.
//!
//! Nothing is deleted before the editor finishes: an operator that nothing needs merely retires.
//! So ids stay valid, and an edit or its undoing costs only as much as the edit is large.

use std::borrow::Cow;

use super::liveness::{Links, Liveness};
use super::{Sink, inferred};
use crate::ir::{
    Attr, Block, DType, Dims, Model, Op, OpId, OpKind, OpView, Site, Value, ValueId, ValueKind,
};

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
    liveness: Liveness,
    cursor: Cursor<'a>,
}

/// What the next operators are given.
#[derive(Clone)]
struct Cursor<'a> {
    position: u64,
    location: Cow<'a, str>,
    origin: Option<Site>,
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
    ops: usize,
    values: usize,
    edits: usize,
    touched: usize,
}

impl Mark {
    /// Whether `value` was added after the mark.
    pub(crate) fn precedes(self, value: ValueId) -> bool {
        value.index() >= self.values
    }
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

/// Adding.
impl<'a> Editor<'a> {
    /// Adds an input.
    pub fn input(&mut self, name: impl Into<Cow<'a, str>>, dtype: DType, dims: &[i32]) -> ValueId {
        let input = self.add_value(Value::tensor(name, dtype, dims));
        self.block.inputs.push(input);
        self.journal.push(Edit::AddInput);
        input
    }

    /// Makes `value` an output.
    pub fn output(&mut self, name: impl Into<Cow<'a, str>>, value: ValueId) {
        self.block.outputs.push(value);
        self.output_names.push(name.into());
        self.count_port(value, true);
        self.journal.push(Edit::AddOutput);
    }

    /// Says where in the user's source the next operators come from.
    pub fn locate(&mut self, location: impl Into<Cow<'a, str>>) {
        self.cursor.location = location.into();
    }

    /// The next operators go just before `op`, and have its location and origin.
    pub fn at(&mut self, op: OpId) {
        let Op { location, origin, .. } = &self.block[op];
        let position = self.positions[op.index()];
        let position = position - u64::from(position % 3 == 1);
        self.cursor = Cursor { position, location: location.clone(), origin: *origin };
    }

    /// The same, but just after `op`.
    pub fn after(&mut self, op: OpId) {
        self.at(op);
        let position = self.positions[op.index()];
        self.cursor.position = position + u64::from(position % 3 == 1);
    }

    /// The next operators go after all others, as they do at first.
    pub fn at_end(&mut self) {
        self.cursor.position = u64::MAX;
    }

    /// Names `value`, unless it has a name. No other value may have this one.
    pub(crate) fn name(&mut self, value: ValueId, name: impl Into<Cow<'a, str>>) {
        if self.block[value].name.is_empty() {
            self.block[value].name = name.into();
        }
    }

    /// Adds a value that nothing makes yet. If its name is empty it gets one at the end.
    pub(crate) fn add_value(&mut self, value: Value<'a>) -> ValueId {
        self.liveness.values.push(Links::default());
        self.block.add_value(value)
    }

    /// Adds `op`, whose results are variables or values without a producer or a use. It gets the
    /// cursor's location and origin if it has none.
    pub(crate) fn add_op(&mut self, mut op: Op<'a>) -> OpId {
        if op.location.is_empty() && !op.inputs.is_empty() {
            op.location = self.cursor.location.clone();
        }
        op.origin = op.origin.or(self.cursor.origin);
        let id = self.block.add_op(op);
        self.positions.push(self.cursor.position);
        self.liveness.link(&self.block, id);
        if changes_state(self.block.view(id)) {
            self.liveness.count_reason(&self.block, id, true);
            self.journal.push(Edit::Pin(id));
        }
        id
    }

    /// Adds a copy of `op`, which has one result, as `change` leaves it. The shape is inferred.
    pub(crate) fn repeat(&mut self, op: OpId, change: impl FnOnce(&mut Op<'a>)) -> ValueId {
        let mut copy = self.block[op].clone();
        change(&mut copy);
        let dtype = self.block[copy.outputs[0]].dtype;
        self.define(copy, dtype)
    }

    /// Adds `op` with a new result of type `dtype` in place of any that it names.
    pub(crate) fn define(&mut self, mut op: Op<'a>, dtype: DType) -> ValueId {
        let dims = inferred(&self.block, &op);
        let result = self.add_value(Value::tensor("", dtype, &dims));
        op.outputs = [result][..].into();
        self.add_op(op);
        result
    }
}

impl<'a> Sink<'a> for Editor<'a> {
    fn type_of(&self, value: ValueId) -> (DType, Dims) {
        (self.block[value].dtype, self.block[value].dims.clone())
    }

    fn op(&mut self, kind: OpKind, attr: Attr, inputs: &[ValueId], dtype: DType) -> ValueId {
        self.define(Op::new(kind, attr, inputs, &[]), dtype)
    }

    fn literal(&mut self, value: Value<'a>) -> ValueId {
        let kind = if value.kind == ValueKind::Shape { OpKind::ConstShape } else { OpKind::Const };
        let result = self.add_value(value);
        self.add_op(Op::new(kind, Attr::Empty {}, &[], &[result]));
        result
    }
}

/// Changing.
impl<'a> Editor<'a> {
    /// Makes `value` operand number `index` of `op`.
    pub fn set_operand(&mut self, op: OpId, index: usize, value: ValueId) {
        let old = self.swap_operand(op, index, value);
        self.journal.push(Edit::Operand { op, index, old });
    }

    /// Makes `value` output number `index`, which keeps its name.
    pub fn set_output(&mut self, index: usize, value: ValueId) {
        let old = self.swap_output(index, value);
        self.journal.push(Edit::Output { index, old });
    }

    /// Gives the input `old` another type, and returns its new value. The readers of the
    /// old value have to be replaced.
    pub(crate) fn retype_input(&mut self, old: ValueId, dtype: DType) -> ValueId {
        let index = self.block.inputs.iter().position(|&input| input == old).expect("an input");
        self.block.inputs[index] = self.add_value(Value { dtype, ..self.block[old].clone() });
        self.journal.push(Edit::Input { index, old });
        self.block.inputs[index]
    }

    /// Passes operand number `index` of `op` through what `build` adds. Other readers of that
    /// value are not affected.
    pub fn insert_on_edge(
        &mut self,
        op: OpId,
        index: usize,
        build: impl FnOnce(&mut Self, ValueId) -> ValueId,
    ) {
        self.at(op);
        let new = build(self, self.block[op].inputs[index]);
        self.set_operand(op, index, new);
    }

    /// Passes `value` through what `build` adds, for all its readers and as an output.
    pub fn insert_after(
        &mut self,
        value: ValueId,
        build: impl FnOnce(&mut Self, ValueId) -> ValueId,
    ) {
        let readers = self.all_readers(value).to_vec();
        if let Some(producer) = self.producer(value) {
            self.after(producer);
        } else if let Some(&first) = readers.first() {
            self.at(first);
        }
        let new = build(self, value);
        self.redirect(readers, value, new);
    }

    /// Makes every reader of `old`, and every output that is `old`, take `new`, which must not
    /// depend on `old`. Outputs keep their names.
    pub fn replace_uses(&mut self, old: ValueId, new: ValueId) {
        if old != new {
            self.redirect(self.all_readers(old).to_vec(), old, new);
            self.journal.push(Edit::Succeed { old, heir: new });
        }
    }

    /// Lets an operator that changes a variable retire like any other.
    pub(crate) fn unpin(&mut self, op: OpId) {
        self.liveness.count_reason(&self.block, op, false);
        self.journal.push(Edit::Unpin(op));
    }

    /// The present state.
    pub fn mark(&self) -> Mark {
        Mark {
            ops: self.block.ops.len(),
            values: self.block.values.len(),
            edits: self.journal.len(),
            touched: self.liveness.touched.len(),
        }
    }

    /// Undoes all that was done since `mark`. Later ids and marks become invalid.
    pub fn roll_back(&mut self, mark: Mark) {
        for edit in self.journal.split_off(mark.edits).into_iter().rev() {
            match edit {
                Edit::Operand { op, index, old } => _ = self.swap_operand(op, index, old),
                Edit::Output { index, old } => _ = self.swap_output(index, old),
                Edit::Input { index, old } => self.block.inputs[index] = old,
                Edit::AddInput => _ = self.block.inputs.pop(),
                Edit::AddOutput => {
                    self.output_names.pop();
                    let output = self.block.outputs.pop().expect("it was added");
                    self.count_port(output, false);
                }
                Edit::Pin(op) => self.liveness.count_reason(&self.block, op, false),
                Edit::Unpin(op) => self.liveness.count_reason(&self.block, op, true),
                Edit::Succeed { .. } => {}
            }
        }
        for id in (mark.ops as u32..self.block.ops.len() as u32).rev().map(OpId) {
            self.block[id].inputs.iter().for_each(|&input| self.liveness.forget_reader(input, id));
        }
        self.block.ops.truncate(mark.ops);
        self.positions.truncate(mark.ops);
        self.liveness.reasons.truncate(mark.ops);
        self.block.values.truncate(mark.values);
        self.liveness.values.truncate(mark.values);
        self.liveness.touched.truncate(mark.touched);
    }

    fn redirect(&mut self, readers: Vec<OpId>, old: ValueId, new: ValueId) {
        // Backwards, because a reader is looked for from the end of its list.
        for reader in readers.into_iter().rev() {
            if let Some(index) = self.block[reader].inputs.iter().position(|&input| input == old) {
                self.set_operand(reader, index, new);
            }
        }
        if self.is_output(old) {
            for index in 0..self.block.outputs.len() {
                if self.block.outputs[index] == old {
                    self.set_output(index, new);
                }
            }
        }
    }

    fn swap_operand(&mut self, op: OpId, index: usize, new: ValueId) -> ValueId {
        let old = std::mem::replace(&mut self.block[op].inputs[index], new);
        self.liveness.forget_reader(old, op);
        self.liveness.values[new.index()].readers.push(op);
        if self.is_live(op) {
            self.liveness.touched.push(op);
            self.liveness.count_use(&self.block, new, true);
            self.liveness.count_use(&self.block, old, false);
        }
        old
    }

    fn swap_output(&mut self, index: usize, new: ValueId) -> ValueId {
        let old = std::mem::replace(&mut self.block.outputs[index], new);
        self.count_port(new, true);
        self.count_port(old, false);
        old
    }

    fn count_port(&mut self, value: ValueId, more: bool) {
        let ports = &mut self.liveness.values[value.index()].ports;
        *ports = if more { *ports + 1 } else { *ports - 1 };
        self.liveness.count_use(&self.block, value, more);
    }
}

/// Control flow may, in the graphs that it calls.
fn changes_state(op: OpView<'_>) -> bool {
    matches!(op.kind, OpKind::Variable | OpKind::VariableWrite)
        || op.output_values().any(Value::is_variable)
        || op.attr.graphs().is_some() && op.block.values.iter().any(Value::is_variable)
}
