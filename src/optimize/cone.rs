//! Elementwise subgraphs that depend on a single tensor, and their value for each of its elements.

use std::collections::BTreeSet;

use super::graph::Graph;
use crate::fold::Element;
use crate::ir::{HashMap, OpKind, OpView, ValueId};
use crate::ranges::Range;

/// The most operators that are looked at behind one value.
const MAX_OPERATORS: usize = 256;

/// The operators behind a value, as far back as they depend on one tensor at a time.
pub(super) struct Cone {
    /// From the root backwards, each value before its operands.
    values: Vec<ValueId>,
    /// The places in `values` of those that the root is a function of, nearest first.
    sources: Vec<usize>,
}

/// The operands that `op` reads element by element, if it does the same to every element.
pub(super) fn lanes<'m>(op: OpView<'m>) -> Option<&'m [ValueId]> {
    let count = match op.kind {
        OpKind::Identity | OpKind::Reshape => 1,
        // The copy that keeps two operators apart. It goes only if they no longer need it.
        OpKind::Tile if op.input(0).dims == op.output().dims => 1,
        OpKind::Rescale if op.input(1).dims[..] != [1] => return None,
        kind => Element::arity(kind)?,
    };
    Some(&op.op.inputs[..count])
}

impl Cone {
    /// Values have to be numbered after their operands, as they are in a fresh graph.
    pub(super) fn behind(graph: &Graph<'_>, root: ValueId) -> Self {
        let size = graph.block[root].element_count();
        let mut cone = Self { values: Vec::new(), sources: Vec::new() };
        let mut frontier = BTreeSet::from([root]);
        while let Some(value) = frontier.pop_last() {
            // A smaller tensor is broadcast, so its elements no longer pair up with the root's.
            if graph.block[value].element_count() != size || cone.values.len() > MAX_OPERATORS {
                break;
            }
            if frontier.is_empty() && value != root {
                cone.sources.push(cone.values.len());
            }
            cone.values.push(value);
            let Some(operands) = graph.producer(value).and_then(lanes) else { break };
            if operands.iter().any(|&operand| operand > value) {
                break;
            }
            frontier.extend(operands.iter().filter(|&&it| graph.range(it).single().is_none()));
        }
        cone
    }

    /// The tensors that each determine the root on their own, nearest first.
    pub(super) fn sources(&self) -> impl DoubleEndedIterator<Item = ValueId> + Clone + '_ {
        self.sources.iter().map(|&place| self.values[place])
    }

    /// The root for each value of `source` in `domain`; `None` where TOSA leaves it undefined.
    pub(super) fn tabulate(
        &self,
        graph: &Graph<'_>,
        source: ValueId,
        domain: Range,
    ) -> Option<Vec<Option<i64>>> {
        let cases: Vec<Option<i64>> = (domain.lo..=domain.hi).map(Some).collect();
        let count = cases.len();
        let mut columns = HashMap::from_iter([(source, cases)]);
        let steps = self.values.iter().position(|&it| it == source)?;
        for &value in self.values[..steps].iter().rev() {
            let op = graph.producer(value)?;
            for &operand in lanes(op)? {
                columns
                    .entry(operand)
                    .or_insert_with(|| vec![graph.range(operand).single(); count]);
            }
            let operands: Vec<_> = lanes(op)?.iter().map(|it| &columns[it]).collect();
            let column = if Element::arity(op.kind).is_none() {
                operands[0].clone()
            } else {
                let element = Element::of(op)?;
                let case = |index: usize| {
                    let mut row = [0; 3];
                    for (cell, column) in row.iter_mut().zip(&operands) {
                        *cell = column[index]?;
                    }
                    element.apply(&row)
                };
                (0..count).map(case).collect()
            };
            columns.insert(value, column);
        }
        columns.remove(&self.values[0])
    }
}
