//! Reads Vela's table of layers, and finds the operator behind each row.
//!
//! A row has the *kind* of operator that it stems from, and the *name* of the tensor that it writes.
//! That tensor is one of three things:
//!
//! - One of ours. A CONV2D is named after the RESCALE merged into it, so we search back for the kind.
//! - A temporary of Vela's, such as `#41` or `x_int32`, on the way to the next row of the same kind.
//! - One of ours with a suffix, such as `t_propagated_reshape`. We search around that tensor.

use std::collections::VecDeque;

use crate::ir::{Block, HashMap, HashSet, OpId, OpKind, ValueId, Wiring};

/// How many operators a search looks at. Vela merges only a few.
const REACH: usize = 24;

/// One operation of a stream.
#[derive(Debug, PartialEq)]
pub(super) struct Layer {
    pub op: Option<OpId>,
    pub cycles: u64,
    /// The stream's own bytes of SRAM that are alive.
    pub sram: u64,
}

struct Row<'t> {
    kind: &'t str,
    name: &'t str,
    cycles: u64,
    sram: u64,
}

/// Vela quotes nothing, but only the last column can hold a comma.
fn rows(table: &str) -> Option<Vec<Row<'_>>> {
    let mut lines = table.lines();
    let header: Vec<_> = lines.next()?.split(',').collect();
    let column = |title| header.iter().position(|&own| own == title);
    let (kind, name) = (column("Original Operator")?, column("Name")?);
    let (cycles, sram) = (column("Op Cycles")?, column("Staging Usage")?);
    let rows = lines.filter_map(|line| {
        let cells: Vec<_> = line.splitn(header.len(), ',').collect();
        let number = |column: usize| cells.get(column)?.parse().ok();
        let (kind, name) = (cells.get(kind)?, cells.get(name)?);
        Some(Row { kind, name, cycles: number(cycles)?, sram: number(sram)? })
    });
    Some(rows.collect())
}

/// Whether Vela calls an operator of `kind` by `name`.
fn is_called(kind: OpKind, name: &str) -> bool {
    use OpKind::*;
    let own = match kind {
        AvgPool2d => "AvgPool",
        MaxPool2d => "MaxPool",
        ArithmeticRightShift => "Asr",
        LogicalLeftShift => "SHL",
        LogicalRightShift => "SHR",
        BitwiseAnd => "And",
        BitwiseOr => "Or",
        BitwiseXor => "Xor",
        BitwiseNot => "Not",
        IntDiv => "Div",
        Negate => "Neg",
        _ => &kind.to_string().replace('_', ""),
    };
    own.eq_ignore_ascii_case(name)
}

struct Finder<'b> {
    block: &'b Block<'b>,
    wiring: Wiring,
    values: HashMap<&'b str, ValueId>,
}

impl Finder<'_> {
    /// The nearest operator of `kind` that leads to `value`, or with `forward` that it leads to.
    fn search(&self, value: ValueId, kind: &str, forward: bool) -> Option<OpId> {
        let (mut pending, mut seen) = (VecDeque::from([value]), HashSet::default());
        while let Some(value) = pending.pop_front().filter(|_| seen.len() < REACH) {
            let producer = self.wiring.producer(value);
            let next = if forward { self.wiring.consumers(value) } else { producer.as_slice() };
            for &id in next.iter().take(REACH).filter(|&&id| seen.insert(id)) {
                let op = &self.block[id];
                if is_called(op.kind, kind) {
                    return Some(id);
                }
                let beyond = if forward { &op.outputs[..] } else { &op.inputs[..] };
                pending.extend(beyond.iter().filter(|&&value| !self.block[value].is_constant()));
            }
        }
        None
    }

    fn by_exact_name(&self, row: &Row<'_>) -> Option<OpId> {
        let value = *self.values.get(row.name)?;
        self.search(value, row.kind, false).or(self.wiring.producer(value))
    }

    fn by_stem(&self, row: &Row<'_>) -> Option<OpId> {
        let mut stems = row.name.rmatch_indices('_').map(|(end, _)| &row.name[..end]);
        let value = *stems.find_map(|stem| self.values.get(stem))?;
        let producer = self.wiring.producer(value);
        let own = producer.filter(|&op| is_called(self.block[op].kind, row.kind));
        let around = || [true, false].into_iter().find_map(|way| self.search(value, row.kind, way));
        own.or_else(around).or(producer)
    }
}

/// The rows of `table`, which Vela wrote for `block`.
pub(super) fn layers(table: &str, block: &Block<'_>) -> Vec<Layer> {
    let values = block.value_ids().map(|id| (&*block[id].name, id)).collect();
    let finder = Finder { block, wiring: Wiring::of(block), values };
    let mut layers = Vec::new();
    let mut later: Option<(&str, OpId)> = None;
    for row in rows(table).unwrap_or_default().iter().rev() {
        let leads_to = later.filter(|(kind, _)| *kind == row.kind).map(|(_, op)| op);
        let behind_later = || {
            let (_, op) = later?;
            finder.search(*block[op].outputs.first()?, row.kind, false).or(Some(op))
        };
        let op = (finder.by_exact_name(row).or(leads_to))
            .or_else(|| finder.by_stem(row))
            .or_else(behind_later);
        // A merged activation has a row that costs nothing.
        if row.cycles > 0 {
            later = op.map(|op| (row.kind, op));
            layers.push(Layer { op, cycles: row.cycles, sram: row.sram });
        }
    }
    layers.reverse();
    layers
}
