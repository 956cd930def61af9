//! Moves a TRANSPOSE back through operators that work in any layout until it meets another.
//!
//! PyTorch pads, slices and concatenates in NCHW, between convolutions that TOSA runs in NHWC.

use super::Rewrite;
use crate::fold::{self, Element};
use crate::ir::{Attr, Dims, HashMap, OpKind, OpView, ValueId, ValueKind};
use crate::optimize::emit::Emitter;
use crate::optimize::graph::Graph;
use crate::optimize::{cone, trial};

pub(super) const REWRITE: Rewrite =
    Rewrite { name: "cancel-transposes", summary: "TRANSPOSE pair merged or cancelled", apply };

/// The most operators that one TRANSPOSE is moved through.
const MAX_OPERATORS: usize = 96;

fn apply(graph: &mut Graph<'_>, value: ValueId) -> bool {
    let Some(op) = graph.made_by(value, OpKind::Transpose) else { return false };
    let (input, perms) = (op.inputs[0], Dims::from_slice(op.attr.perms()));
    let mut meets = HashMap::default();
    meets_transpose(graph, input, &mut meets)
        && trial::best_of(graph, value, [()], |emit, ()| {
            Mover { perms: &perms, meets: &meets, moved: HashMap::default() }.moved(emit, input)
        })
}

/// The tensor operands of `op`, if it can be done in any layout.
fn tensors<'m>(op: OpView<'m>) -> Option<&'m [ValueId]> {
    use OpKind::*;
    match op.kind {
        Concat => Some(&op.op.inputs),
        Pad | Reverse | Slice | Tile => Some(&op.op.inputs[..1]),
        kind if kind == Identity || Element::arity(kind).is_some() => cone::lanes(op),
        _ => None,
    }
}

/// Notes for `value` and those behind it whether going further back leads to a TRANSPOSE.
fn meets_transpose(graph: &Graph<'_>, value: ValueId, meets: &mut HashMap<ValueId, bool>) -> bool {
    if let Some(&known) = meets.get(&value) {
        return known;
    }
    let Some(op) = graph.producer(value).filter(|_| meets.len() < MAX_OPERATORS) else {
        return false;
    };
    meets.insert(value, false);
    let mut found = op.kind == OpKind::Transpose;
    for &operand in tensors(op).unwrap_or_default() {
        found |= meets_transpose(graph, operand, meets);
    }
    meets.insert(value, found);
    found
}

struct Mover<'m> {
    perms: &'m [i32],
    meets: &'m HashMap<ValueId, bool>,
    moved: HashMap<ValueId, ValueId>,
}

impl Mover<'_> {
    /// `value`, transposed.
    fn moved(&mut self, emit: &mut Emitter<'_, '_>, value: ValueId) -> Option<ValueId> {
        if let Some(&done) = self.moved.get(&value) {
            return Some(done);
        }
        let result = if self.meets.get(&value) == Some(&true) {
            self.through(emit, value)?
        } else {
            let result = emit.transpose(value, self.perms);
            let is_constant = emit.graph.block[value].is_constant();
            match emit.graph.made_by(result, OpKind::Transpose).filter(|_| is_constant) {
                Some(op) => {
                    let elements = fold::evaluate(op)?;
                    emit.constant(emit.dtype(result), &emit.dims(result), elements)
                }
                None => result,
            }
        };
        self.moved.insert(value, result);
        Some(result)
    }

    fn through(&mut self, emit: &mut Emitter<'_, '_>, value: ValueId) -> Option<ValueId> {
        let axes = || self.perms.iter().map(|&axis| axis as usize);
        let op = emit.graph.producer(value)?;
        if op.kind == OpKind::Transpose {
            let (input, both) = (op.inputs[0], axes().map(|axis| op.attr.perms()[axis]));
            return Some(emit.transpose(input, &both.collect::<Dims>()));
        }
        let dims: Dims = axes().map(|axis| op.output().dims[axis]).collect();
        let place = op.attr.axis().and_then(|old| self.perms.iter().position(|&it| it == old));
        let attr = place.map(|axis| Attr::Axis { axis: axis as i32 });
        let shapes: Vec<Vec<i64>> = (op.input_values())
            .filter(|operand| operand.kind == ValueKind::Shape)
            .map(|shape| {
                let entries: Vec<i64> = shape.ints().collect();
                let per_axis = entries.len() / dims.len();
                axes().flat_map(|axis| entries[axis * per_axis..][..per_axis].to_vec()).collect()
            })
            .collect();
        let mut operands = tensors(op)?.to_vec();
        for operand in &mut operands {
            *operand = self.moved(emit, *operand)?;
        }
        operands.extend(shapes.into_iter().map(|entries| emit.shape(entries)));
        emit.repeat(value, &operands, &dims, attr)
    }
}
