//! Reconnecting the graph of an editor, and taking that back.

use super::Editor;
use super::editor::{Edit, Mark};
use crate::ir::{DType, OpId, Value, ValueId};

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

    /// Gives `value` the place of the result of `op`, which may be a variable.
    pub(crate) fn replace_result(&mut self, op: OpId, value: ValueId) {
        let result = self.results(op)[0];
        if self.block[result].is_variable() {
            self.write_variable(result, value);
            self.unpin(op);
        } else {
            self.replace_uses(result, value);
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
}
