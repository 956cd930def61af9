//! Recognises graphs in which each output element depends on one element of each input.
//!
//! Trying every combination of input values then covers such a graph, however large its tensors.

use crate::interp::plan::Graph;
use crate::ir::{OpKind, OpView, ValueId};

/// What is known of a pointwise graph.
#[derive(Clone, Copy)]
pub(super) struct Pointwise {
    /// The most elements in any tensor that depends on an input.
    pub lanes: usize,
    /// Every position computes the same function, because no constant varies with position.
    pub uniform: bool,
    /// Such a tensor changes shape, which would change what a smaller input is broadcast over.
    pub reshapes: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    Splat,
    Constant,
    Input,
}

pub(super) fn analyse(graph: &Graph<'_>) -> Option<Pointwise> {
    let block = graph.block;
    let mut known = vec![None; block.values.len()];
    let mut found = Pointwise { lanes: 1, uniform: true, reshapes: false };
    for &id in &block.inputs {
        known[id.index()] = Some(Source::Input);
        found.lanes = found.lanes.max(block[id].element_count()? as usize);
    }
    let stored = |id: ValueId| {
        let value = &block[id];
        if value.ints().all(|it| Some(it) == value.int(0)) {
            Source::Splat
        } else {
            Source::Constant
        }
    };
    for op in graph.ops() {
        let source = |operand: usize| {
            let id = op.inputs[operand];
            *known[id.index()].get_or_insert_with(|| stored(id))
        };
        let sources: Vec<Source> = (0..op.inputs.len()).map(source).collect();
        let result = if !sources.contains(&Source::Input) {
            let is_splat = |count| sources[..count].iter().all(|&it| it == Source::Splat);
            if per_element(op).is_some_and(is_splat) { Source::Splat } else { Source::Constant }
        } else {
            let elements = &sources[..per_element(op)?];
            // RESCALE's per-channel operands line up with positions only while they are constant.
            let first_parameter = if op.kind == OpKind::Rescale { 1 } else { elements.len() };
            if sources[first_parameter..].contains(&Source::Input) {
                return None;
            }
            found.uniform &= !elements.contains(&Source::Constant);
            found.reshapes |= op.kind == OpKind::Reshape;
            found.lanes = found.lanes.max(op.output().element_count()? as usize);
            Source::Input
        };
        op.outputs.iter().for_each(|id| known[id.index()] = Some(result));
    }
    let varies =
        |&id: &ValueId| known[id.index()].unwrap_or_else(|| stored(id)) == Source::Constant;
    found.uniform &= !block.outputs.iter().any(varies);
    Some(found)
}

/// How many of a pointwise operator's operands, from the first, are read by position.
fn per_element(op: OpView<'_>) -> Option<usize> {
    use OpKind::*;
    Some(match op.kind {
        Abs | BitwiseNot | Cast | Ceil | Clamp | Clz | Floor | Identity | LogicalNot | Negate => 1,
        Reshape | Table => 1,
        // Only where it repeats an axis of one, as broadcasting does.
        Tile => {
            let mut axes = op.input(0).dims.iter().zip(&op.output().dims);
            axes.all(|(from, to)| from == to || *from == 1).then_some(1)?
        }
        Add | Sub | Mul | IntDiv | Maximum | Minimum | Equal | Greater | GreaterEqual => 2,
        ArithmeticRightShift | LogicalLeftShift | LogicalRightShift => 2,
        BitwiseAnd | BitwiseOr | BitwiseXor | LogicalAnd | LogicalOr | LogicalXor => 2,
        Select | Rescale => 3,
        _ => return None,
    })
}
