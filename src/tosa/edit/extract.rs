//! Some operators of a graph as a graph of their own.

use super::{Editor, tidy};
use crate::ir::{Attr, Block, HashMap, Model, Op, OpId, OpKind, ValueId, ValueKind};

/// A subgraph, which borrows its names and data from the graph.
pub(crate) struct Extract<'g> {
    /// The operators come in the order given, with each constant before its first reader.
    pub block: Block<'g>,
    /// By value of `block`: the value that it is a copy of.
    pub originals: Vec<ValueId>,
}

/// Copies `ops` and the constants that they read. Whatever else they read and do not make becomes
/// an input, and each result for which `leaves` holds becomes an output.
pub(crate) fn extract<'g>(
    graph: &'g Block<'_>,
    ops: impl IntoIterator<Item = OpId>,
    leaves: impl Fn(ValueId) -> bool,
) -> Extract<'g> {
    let mut block = Block { name: "main".into(), ..Block::default() };
    let (mut originals, mut is_made) = (Vec::new(), Vec::new());
    let mut copies = HashMap::default();
    for op in ops.into_iter().map(|op| &graph[op]) {
        let mut copy = Op::new(op.kind, op.attr.clone(), &op.inputs, &op.outputs);
        (copy.location, copy.origin) = ((&*op.location).into(), op.origin);
        let is_literal = matches!(op.kind, OpKind::Const | OpKind::ConstShape);
        for (place, id) in copy.inputs.iter_mut().chain(&mut copy.outputs).enumerate() {
            let (original, value) = (*id, &graph[*id]);
            *id = *copies.entry(original).or_insert_with(|| {
                let new = block.add_value(value.borrowed());
                if value.is_constant() {
                    let is_shape = value.kind == ValueKind::Shape;
                    let kind = if is_shape { OpKind::ConstShape } else { OpKind::Const };
                    block.add_op(Op {
                        origin: op.origin,
                        ..Op::new(kind, Attr::Empty {}, &[], &[new])
                    });
                }
                originals.push(original);
                is_made.push(value.is_constant() || value.is_variable());
                new
            });
            if place >= op.inputs.len() {
                is_made[id.index()] = true;
                block.outputs.extend(leaves(original).then_some(*id));
            }
        }
        if !is_literal {
            block.add_op(copy);
        }
    }
    block.inputs = block.value_ids().filter(|id| !is_made[id.index()]).collect();
    Extract { block, originals }
}

impl Editor<'_> {
    /// The live ones of `ops`, with outputs for the results that anything else uses.
    pub(crate) fn extract_block(&self, ops: &[OpId]) -> Extract<'_> {
        let live = || ops.iter().copied().filter(|&op| self.is_live(op));
        let mut reads: HashMap<ValueId, usize> = HashMap::default();
        for &operand in live().flat_map(|op| self.operands(op)) {
            *reads.entry(operand).or_default() += 1;
        }
        extract(&self.block, live(), |value| {
            let is_used_elsewhere = reads.get(&value).copied().unwrap_or(0) < self.uses(value);
            is_used_elsewhere && !self.block[value].is_constant()
        })
    }

    /// A model of `ops` alone. It has an input for each tensor that they take from the rest of
    /// the graph, and an output for each result that the rest uses.
    pub fn extract(&self, ops: &[OpId]) -> Model<'_> {
        let mut block = self.extract_block(ops).block;
        for (index, input) in block.inputs.clone().into_iter().enumerate() {
            if block[input].name.is_empty() {
                block[input].name = format!("extracted_input_{index}").into();
            }
        }
        tidy(&mut block);
        let mut model = self.rest.clone();
        let main = model.main_id().expect("an editor has a main graph");
        if block.ops.iter().all(|op| op.attr.graphs().is_none()) {
            return Model::of_block(block);
        }
        model[main] = block;
        model
    }
}
