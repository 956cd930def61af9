//! Adding ports, values and operators to an editor.

use std::borrow::Cow;

use super::editor::{Cursor, Edit, changes_state};
use super::liveness::Links;
use super::{Editor, Sink, inferred};
use crate::ir::{Attr, DType, Dims, Op, OpId, OpKind, Value, ValueId, ValueKind};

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
