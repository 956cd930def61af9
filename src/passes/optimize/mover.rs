//! Computes part of a graph in another layout, by moving a TRANSPOSE back through it.
//!
//! Elementwise operators commute with any permutation of the axes. So do SLICE, PAD, TILE, CONCAT,
//! REVERSE and the reductions, once their parameters are permuted too.

use super::cone;
use super::draft::Draft;
use crate::edit::{Build, Sink};
use crate::fold::Element;
use crate::ir::{Attr, HashMap, HashSet, OpKind, Value, ValueId, ValueKind};
use crate::target::cost::LANES;

/// The most operators that one TRANSPOSE is moved through.
const MAX_OPERATORS: usize = 128;

/// The tensor operands of the operator that makes `value`, if that can be done in any layout.
pub(super) fn tensors<'d>(draft: &'d Draft<'_>, value: ValueId) -> Option<&'d [ValueId]> {
    use OpKind::*;
    let op = draft.maker(value)?;
    match op.kind {
        Concat => Some(&op.op.inputs),
        Identity | Pad | Reverse | Slice | Tile => Some(&op.op.inputs[..1]),
        ReduceMax | ReduceMin | ReduceSum => Some(&op.op.inputs),
        kind => {
            cone::lanes(op).filter(|_| Element::arity(kind).is_some() && !draft.ends_layer(value))
        }
    }
}

/// The values from `root` backwards that can be computed in any layout, each after its operands.
pub(super) fn region(draft: &Draft<'_>, root: ValueId) -> Vec<ValueId> {
    let (mut region, mut pending) = (HashSet::default(), vec![root]);
    while let Some(value) = pending.pop().filter(|_| region.len() < MAX_OPERATORS) {
        pending.extend(tensors(draft, value).filter(|_| region.insert(value)).unwrap_or_default());
    }
    let mut region = Vec::from_iter(region);
    region.sort_unstable();
    region
}

/// `root` transposed, with the values of `region` computed in that layout.
pub(super) fn transposed(
    draft: &mut Draft<'_>,
    root: ValueId,
    perms: &[i32],
    region: &[ValueId],
) -> Option<ValueId> {
    Mover { perms, region, moved: HashMap::default() }.moved(draft, root)
}

struct Mover<'m> {
    perms: &'m [i32],
    region: &'m [ValueId],
    moved: HashMap<ValueId, ValueId>,
}

impl Mover<'_> {
    fn moved(&mut self, draft: &mut Draft<'_>, value: ValueId) -> Option<ValueId> {
        if let Some(&done) = self.moved.get(&value) {
            return Some(done);
        }
        let result = match self.region.contains(&value) {
            true => self.through(draft, value)?,
            false => draft.transposed(value, self.perms)?,
        };
        self.moved.insert(value, result);
        Some(result)
    }

    fn through(&mut self, draft: &mut Draft<'_>, value: ValueId) -> Option<ValueId> {
        let op = draft.maker(value)?;
        let kind = op.kind;
        let axis = op.attr.axis().and_then(|old| self.perms.iter().position(|&axis| axis == old));
        let permuted = |shape: &Value<'_>| {
            let entries: Vec<i64> = shape.ints().collect();
            let axes: Vec<&[i64]> = entries.chunks(entries.len() / self.perms.len()).collect();
            let entries = self.perms.iter().flat_map(|&axis| axes[axis as usize]).copied();
            Value::shape("", &entries.collect::<Vec<_>>())
        };
        let shapes = op.input_values().filter(|operand| operand.kind == ValueKind::Shape);
        let shapes: Vec<Value<'static>> = shapes.map(permuted).collect();
        let mut operands = tensors(draft, value)?.to_vec();
        for operand in &mut operands {
            *operand = self.moved(draft, *operand)?;
        }
        if let (OpKind::ReduceSum, Some(axis)) = (kind, axis)
            && draft[operands[0]].dims[axis] < LANES
        {
            return sum_of_slices(draft, operands[0], axis);
        }
        operands.extend(shapes.into_iter().map(|shape| draft.literal(shape)));
        Some(draft.repeat_with(value, |op| {
            op.inputs[..operands.len()].copy_from_slice(&operands);
            if let (Attr::Axis { axis: old } | Attr::AxisNan { axis: old, .. }, Some(new)) =
                (&mut op.attr, axis)
            {
                *old = new as i32;
            }
        }))
    }
}

/// Vela would transpose the tensor back to sum it. The terms are added in the same order.
fn sum_of_slices(draft: &mut Draft<'_>, value: ValueId, axis: usize) -> Option<ValueId> {
    let mut size = draft.dims(value);
    let (length, mut start) = (std::mem::replace(&mut size[axis], 1), vec![0; size.len()]);
    let mut total = None;
    for index in 0..length {
        start[axis] = index;
        let term = draft.sliced(value, &start, &size);
        total = Some(total.map_or(term, |total| draft.add(total, term)));
    }
    total
}
