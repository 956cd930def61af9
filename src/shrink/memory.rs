//! An estimate of the working memory in use at each step of a graph.
//!
//! Vela ignores the order of the file. It goes depth first from the last output, and takes an
//! operator's last operand first (`TraverseGraphFromEnd` in its `graph.hpp`). A CONCAT becomes one
//! copy for each part. A tensor is *folded* if Vela merges its producer into its readers: it then
//! takes no memory, and its operands live for as long as it would have.
//!
//! Cascades, buffers for weights and fragmentation are left out, so only Vela's own figure decides
//! whether a graph fits.

use std::ops::RangeInclusive;

use crate::edit::Editor;
use crate::ir::{OpId, OpKind, OpView, ValueId};
use crate::target::cost::BRICK;

pub(super) struct Usage {
    /// Each operator as it runs, with the bytes alive then. A CONCAT runs once for each part.
    pub steps: Vec<(OpId, u64)>,
    pub tensors: Vec<Stored>,
}

/// A tensor that takes memory.
pub(super) struct Stored {
    pub value: ValueId,
    pub bytes: u64,
    pub steps: RangeInclusive<usize>,
}

impl Usage {
    /// `temporaries` gives the bytes that an operator needs besides its operands and results.
    pub(super) fn of(graph: &Editor<'_>, temporaries: &dyn Fn(OpView<'_>) -> u64) -> Self {
        let (block, order) = (graph.block(), order(graph));
        let end = order.len().saturating_sub(1);
        let mut births = vec![None; block.values.len()];
        let mut deaths = vec![0; block.values.len()];
        block.inputs.iter().for_each(|input| births[input.index()] = Some(0));
        block.outputs.iter().for_each(|output| deaths[output.index()] = end);
        for (step, &(op, _)) in order.iter().enumerate() {
            // What is computed from constants alone is a constant.
            if block[op].inputs.iter().any(|input| births[input.index()].is_some()) {
                block[op].outputs.iter().for_each(|id| _ = births[id.index()].get_or_insert(step));
            }
        }
        for (step, &(op, reads)) in order.iter().enumerate().rev() {
            let folded = block[op].outputs.first().filter(|&&result| is_folded(graph, result));
            let until = folded.map_or(step, |result| deaths[result.index()].max(step));
            reads.iter().for_each(|id| deaths[id.index()] = deaths[id.index()].max(until));
        }
        let stored = |value: ValueId| {
            let birth = births[value.index()].filter(|_| !is_folded(graph, value))?;
            let steps = birth..=deaths[value.index()].max(birth);
            Some(Stored { value, bytes: bytes(graph, value), steps })
        };
        let tensors: Vec<Stored> = block.value_ids().filter_map(stored).collect();
        let totals = totals(tensors.iter(), 0..=end);
        let step = |(&(op, _), total): (&(OpId, _), u64)| (op, total + temporaries(block.view(op)));
        Self { steps: order.iter().zip(totals).map(step).collect(), tensors }
    }

    /// The first step at which the most is in use, and how much that is.
    pub(super) fn peak(&self) -> (usize, u64) {
        let totals = self.steps.iter().map(|&(_, bytes)| bytes).enumerate();
        totals.rev().max_by_key(|&(_, bytes)| bytes).unwrap_or_default()
    }

    pub(super) fn alive_at(&self, step: usize) -> impl Iterator<Item = &Stored> {
        self.tensors.iter().filter(move |tensor| tensor.steps.contains(&step))
    }

    /// The peak, and then how many steps reach it. Less is better.
    pub(super) fn pressure(&self) -> (u64, usize) {
        let (_, peak) = self.peak();
        (peak, self.steps.iter().filter(|&&(_, bytes)| bytes == peak).count())
    }
}

/// The bytes of `tensors` that are alive at each of `steps`, which cover all their lives.
pub(super) fn totals<'t>(
    tensors: impl Iterator<Item = &'t Stored>,
    steps: RangeInclusive<usize>,
) -> impl Iterator<Item = u64> {
    let mut changes = vec![0i64; steps.end() - steps.start() + 2];
    for tensor in tensors {
        changes[tensor.steps.start() - steps.start()] += tensor.bytes as i64;
        changes[tensor.steps.end() - steps.start() + 1] -= tensor.bytes as i64;
    }
    changes.into_iter().scan(0, |total, change| {
        *total += change;
        Some(*total as u64)
    })
}

/// The operators in Vela's order, each with what it reads. Constants are left out.
fn order<'g>(graph: &'g Editor<'_>) -> Vec<(OpId, &'g [ValueId])> {
    enum Task<'g> {
        Reach(ValueId),
        Run(OpId, &'g [ValueId]),
    }
    let mut is_reached = vec![false; graph.block().ops.len()];
    let mut tasks: Vec<Task<'g>> = graph.outputs().iter().copied().map(Task::Reach).collect();
    let mut order = Vec::new();
    while let Some(task) = tasks.pop() {
        let op = match task {
            Task::Run(op, reads) => {
                order.push((op, reads));
                continue;
            }
            Task::Reach(value) => graph.producer(value),
        };
        let Some(op) = op.filter(|op| !std::mem::replace(&mut is_reached[op.index()], true)) else {
            continue;
        };
        let operands = graph.operands(op);
        let at_once = if graph.kind(op) == OpKind::Concat { 1 } else { operands.len().max(1) };
        for reads in operands.chunks(at_once) {
            tasks.push(Task::Run(op, reads));
            tasks.extend(reads.iter().copied().map(Task::Reach));
        }
    }
    order
}

pub(super) fn is_folded(graph: &Editor<'_>, value: ValueId) -> bool {
    use OpKind::*;
    let Some(op) = graph.producer(value).filter(|_| !graph.is_output(value)) else { return false };
    let op = graph.block().view(op);
    let reader = graph.readers(value).next().filter(|_| graph.uses(value) == 1);
    let is_wide = op.output().dtype.bits() >= 32;
    match (op.kind, reader.map(|reader| graph.kind(reader))) {
        (Reshape | Identity | Slice, _) => true,
        (Conv2d | Conv3d | DepthwiseConv2d | TransposeConv2d | MatMul, Some(Rescale)) => true,
        (Add | Sub | Mul | Table, Some(Rescale)) => is_wide,
        (Rescale, Some(Add | Sub | Mul)) => op.input(0).dtype.bits() < 32,
        (Rescale, Some(Clamp | Table)) => true,
        _ => false,
    }
}

/// Between layers Vela keeps an image in bricks of 16 channels.
pub(super) fn bytes(graph: &Editor<'_>, value: ValueId) -> u64 {
    use OpKind::*;
    let tensor = &graph.block()[value];
    let plain = tensor.byte_len().unwrap_or(0).min(1 << 40);
    let keeps_bricks = |op: OpId| !matches!(graph.kind(op), Reshape | Transpose);
    match (&tensor.dims[..], graph.producer(value)) {
        (&[_, _, _, depth @ (1..)], Some(producer))
            if !graph.is_output(value)
                && graph.readers(value).chain([producer]).all(keeps_bricks) =>
        {
            plain / depth as u64 * (depth as u64).next_multiple_of(BRICK as u64)
        }
        _ => plain,
    }
}
