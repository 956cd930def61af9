//! A block in which a value can be given a new producer, and the old one back again.
//!
//! Values count their live readers. Switching a producer brings the new operator and whatever it
//! needs to life, and retires whatever only the old one needed. Nothing is deleted until the graph
//! is rebuilt, so trying a change costs only as much as the change is large.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::bounds;
use crate::ir::{Block, Op, OpId, OpKind, OpView, Value, ValueId, Wiring};
use crate::ranges::Range;

/// A value's readers beyond this many are not looked at, which keeps every step's work bounded.
const CROWD: usize = 32;
const NEW_NAME: &str = "optimized_";

pub(super) struct Graph<'a> {
    pub block: Block<'a>,
    nodes: Vec<Node>,
    is_live: Vec<bool>,
    /// Added to a new value's index to number it past those of an earlier run.
    name_offset: u64,
}

#[derive(Clone)]
struct Node {
    producer: Option<OpId>,
    /// Live or not, once for each operand that names the value.
    readers: SmallVec<[OpId; 2]>,
    /// Live readers, and one for each place among the graph's outputs.
    uses: u32,
    is_output: bool,
    /// Unset for constants, which are read only on demand.
    range: Option<Range>,
}

/// How large the graph was, to return to.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    ops: usize,
    values: usize,
}

impl<'a> Graph<'a> {
    /// Drops what is dead and renumbers the rest, so that operands precede their results.
    pub(super) fn new(mut source: Block<'a>) -> Self {
        let wiring = Wiring::of(&source);
        let numbers = source.values.iter().filter_map(|value| value.name.strip_prefix(NEW_NAME));
        let highest = numbers.filter_map(|number| number.parse::<u32>().ok()).max();
        let mut values = std::mem::take(&mut source.values);
        let mut ops: Vec<_> = source.ops.drain(..).map(Some).collect();
        let (inputs, mut outputs) = (source.inputs.clone(), source.outputs.clone());
        let mut graph = Self {
            block: source,
            nodes: Vec::with_capacity(values.len()),
            is_live: Vec::with_capacity(ops.len()),
            name_offset: highest.map_or(0, |number| u64::from(number) + 1),
        };
        let mut moved = vec![None; values.len()];
        let mut renumber = |graph: &mut Self, id: &mut ValueId| {
            let old = &mut values[id.index()];
            *id = *moved[id.index()].get_or_insert_with(|| graph.push_value(std::mem::take(old)));
        };
        for (place, mut input) in inputs.into_iter().enumerate() {
            renumber(&mut graph, &mut input);
            graph.block.inputs[place] = input;
        }
        let live = wiring.order().iter().filter(|&&op| wiring.is_live(op));
        for mut op in live.filter_map(|op| ops[op.index()].take()) {
            op.inputs.iter_mut().chain(&mut op.outputs).for_each(|id| renumber(&mut graph, id));
            graph.define(op);
        }
        for output in &mut outputs {
            renumber(&mut graph, output);
            graph.nodes[output.index()].is_output = true;
            graph.count(*output, true, &mut Vec::new());
        }
        graph.block.outputs = outputs;
        graph
    }

    /// The live operators. Retired ones leave their values behind for [`Graph::new`] to drop.
    pub(super) fn into_block(mut self) -> Block<'a> {
        let mut is_live = self.is_live.into_iter();
        self.block.ops.retain(|_| is_live.next() == Some(true));
        self.block
    }

    pub(super) fn producer_id(&self, value: ValueId) -> Option<OpId> {
        self.nodes[value.index()].producer
    }

    pub(super) fn producer(&self, value: ValueId) -> Option<OpView<'_>> {
        self.producer_id(value).map(|op| self.block.view(op))
    }

    /// The producer of `value`, if it is a `kind`.
    pub(super) fn made_by(&self, value: ValueId, kind: OpKind) -> Option<OpView<'_>> {
        self.producer(value).filter(|op| op.kind == kind)
    }

    /// The first few operators that have ever read `value`, retired and proposed ones too.
    pub(super) fn all_readers(&self, value: ValueId) -> impl Iterator<Item = OpId> + '_ {
        self.nodes[value.index()].readers.iter().copied().take(CROWD)
    }

    /// Every live reader, once for each operand, unless there are too many to look at.
    pub(super) fn readers(&self, value: ValueId) -> Option<SmallVec<[OpId; 4]>> {
        let is_complete = self.nodes[value.index()].readers.len() <= CROWD;
        is_complete.then(|| self.all_readers(value).filter(|&op| self.is_live(op)).collect())
    }

    pub(super) fn uses(&self, value: ValueId) -> usize {
        self.nodes[value.index()].uses as usize
    }

    pub(super) fn is_output(&self, value: ValueId) -> bool {
        self.nodes[value.index()].is_output
    }

    pub(super) fn is_live(&self, op: OpId) -> bool {
        self.is_live[op.index()]
    }

    pub(super) fn range(&self, value: ValueId) -> Range {
        self.nodes[value.index()].range.unwrap_or_else(|| bounds::of_leaf(&self.block[value]))
    }

    /// Adds `value` under a new name.
    pub(super) fn add_value(&mut self, mut value: Value<'a>) -> ValueId {
        let number = self.name_offset + self.block.values.len() as u64;
        value.name = Cow::Owned(format!("{NEW_NAME}{number}"));
        self.push_value(value)
    }

    fn push_value(&mut self, value: Value<'a>) -> ValueId {
        let readers = SmallVec::new();
        self.nodes.push(Node { producer: None, readers, uses: 0, is_output: false, range: None });
        self.block.add_value(value)
    }

    /// Adds `op` as the producer of its result. It comes to life once something live reads that.
    pub(super) fn define(&mut self, op: Op<'a>) {
        let id = self.add_alternative(op);
        for result in self.block[id].outputs.clone() {
            self.nodes[result.index()].producer = Some(id);
            self.nodes[result.index()].range = bounds::of_result(self, self.block.view(id));
        }
    }

    /// Adds `op` as a producer to [switch](Self::switch) to.
    pub(super) fn add_alternative(&mut self, op: Op<'a>) -> OpId {
        let id = self.block.add_op(op);
        self.is_live.push(false);
        for input in &self.block[id].inputs {
            self.nodes[input.index()].readers.push(id);
        }
        id
    }

    /// Makes `op` the producer of its result and returns the one before. Every operator that
    /// comes to life or retires is added to `touched`.
    pub(super) fn switch(&mut self, op: OpId, touched: &mut Vec<OpId>) -> Option<OpId> {
        let value = self.block[op].outputs[0];
        let old = self.nodes[value.index()].producer.replace(op)?;
        if self.is_live(old) {
            self.set_live(op, true, touched);
            self.set_live(old, false, touched);
        }
        Some(old)
    }

    fn count(&mut self, value: ValueId, up: bool, touched: &mut Vec<OpId>) {
        if let Some(op) = self.step_uses(value, up) {
            self.set_live(op, up, touched);
        }
    }

    /// Returns the producer if this was the first use or the last.
    fn step_uses(&mut self, value: ValueId, up: bool) -> Option<OpId> {
        let node = &mut self.nodes[value.index()];
        node.uses = if up { node.uses + 1 } else { node.uses - 1 };
        node.producer.filter(|_| node.uses == u32::from(up))
    }

    fn set_live(&mut self, op: OpId, live: bool, touched: &mut Vec<OpId>) {
        let mut pending = vec![op];
        while let Some(op) = pending.pop() {
            self.is_live[op.index()] = live;
            touched.push(op);
            for index in 0..self.block[op].inputs.len() {
                pending.extend(self.step_uses(self.block[op].inputs[index], live));
            }
        }
    }

    pub(super) fn mark(&self) -> Mark {
        Mark { ops: self.block.ops.len(), values: self.block.values.len() }
    }

    /// Forgets everything added since `mark`, none of which may be live.
    pub(super) fn roll_back(&mut self, mark: Mark) {
        for op in self.block.ops.drain(mark.ops..) {
            for input in op.inputs {
                self.nodes[input.index()].readers.pop();
            }
        }
        self.is_live.truncate(mark.ops);
        self.block.values.truncate(mark.values);
        self.nodes.truncate(mark.values);
    }
}

impl Mark {
    /// Whether `value` was added after the mark.
    pub(super) fn precedes(self, value: ValueId) -> bool {
        value.index() >= self.values
    }
}
