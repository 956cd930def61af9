//! Computes only the part of a tensor that a SLICE keeps.
//!
//! A transformer that classifies reads one token of its last layer, and so needs one row of that
//! layer's attention and feed-forward block. A *window* is a range along each axis. Going back
//! from the SLICE, each operator says which windows of its operands its own window depends on. It
//! is then repeated on those alone, and gives the same elements because it reads the same ones.
//! A value with a reader outside is needed whole, and ends the walk.

use super::Rewrite;
use std::collections::BTreeMap;
use std::ops::Range;

use crate::fold::Element;
use crate::ir::{HashMap, OpKind, OpView, ValueId};
use crate::optimize::draft::Draft;
use crate::optimize::trial;
use crate::spec::typed::Slice;

pub(super) const REWRITE: Rewrite = Rewrite {
    name: "crop",
    summary: "work left out whose result a SLICE drops",
    is_early: true,
    apply,
};

const MAX_OPERATORS: usize = 256;

type Window = Vec<Range<i32>>;

/// A value of which only `window` is computed, from these windows of its leading operands.
struct Link {
    value: ValueId,
    window: Window,
    operands: Vec<(ValueId, Window)>,
}

fn apply(draft: &mut Draft<'_>, value: ValueId) -> bool {
    if draft.made_by(value, OpKind::Slice).is_none() {
        return false;
    }
    let steps = walk(draft, value);
    steps.len() > 1 && trial::attempt(draft, value, |draft| rebuild(draft, &steps))
}

/// From the SLICE backwards.
fn walk(draft: &Draft<'_>, slice: ValueId) -> Vec<Link> {
    // With each window, how many of the value's readers have asked for it.
    let mut wanted = BTreeMap::from([(slice, (whole(&draft[slice].dims), draft.uses(slice)))]);
    let mut steps: Vec<Link> = Vec::new();
    while let Some((value, (mut window, reads))) = wanted.pop_last() {
        let is_private = reads == draft.uses(value) && steps.len() < MAX_OPERATORS;
        let Some(op) = draft.maker(value).filter(|_| is_private) else { continue };
        let channels = op.output().dims.last().copied().unwrap_or(1);
        // Weights and scales are not cropped.
        if let Some(last) =
            window.last_mut().filter(|_| draft.is_per_channel(value) || draft.ends_layer(value))
        {
            *last = 0..channels;
        }
        let is_smaller = value == slice || window != whole(&op.output().dims);
        let is_ordered = op.inputs.iter().all(|&operand| operand < value);
        let Some(operands) = needs(draft, op, &window).filter(|_| is_smaller && is_ordered) else {
            continue;
        };
        for (operand, needed) in &operands {
            let (all, reads) = wanted.entry(*operand).or_insert_with(|| (needed.clone(), 0));
            for (all, needed) in all.iter_mut().zip(needed) {
                *all = all.start.min(needed.start)..all.end.max(needed.end);
            }
            *reads += 1;
        }
        steps.push(Link { value, window, operands });
    }
    steps
}

fn whole(dims: &[i32]) -> Window {
    dims.iter().map(|&dim| 0..dim).collect()
}

fn sizes(window: &[Range<i32>]) -> Vec<i32> {
    window.iter().map(|axis| axis.end - axis.start).collect()
}

/// The windows of the operands on which `window` of the result of `op` depends.
fn needs(draft: &Draft<'_>, op: OpView<'_>, window: &Window) -> Option<Vec<(ValueId, Window)>> {
    use OpKind::*;
    // Floats are verified operator by operator, within a tolerance, so each has to stay whole.
    let input = &op.input_values().next().filter(|first| !first.dtype.is_float())?.dims;
    let with_all_of = |axis: usize, dims: &[i32], window: &[Range<i32>]| {
        let mut window = window.to_vec();
        window[axis] = 0..dims[axis];
        window
    };
    let windows = match op.kind {
        Slice => {
            let starts = self::Slice::of(op)?.start.list();
            vec![
                window
                    .iter()
                    .zip(starts)
                    .map(|(axis, at)| axis.start + at..axis.end + at)
                    .collect(),
            ]
        }
        Reshape => vec![before_reshape(window, &op.output().dims, input)?],
        Transpose => {
            let mut moved = window.clone();
            for (&from, axis) in op.attr.perms().iter().zip(window) {
                moved[from as usize] = axis.clone();
            }
            vec![moved]
        }
        ReduceMax | ReduceMin | ReduceSum => {
            vec![with_all_of(op.attr.axis()? as usize, input, window)]
        }
        MatMul => vec![with_all_of(2, input, window), with_all_of(1, &op.input(1).dims, window)],
        Conv2d
            if op.input(1).dims[1..3] == [1, 1]
                && input[..3] == op.output().dims[..3]
                && op.attr.pad() == [0; 4] =>
        {
            vec![with_all_of(3, input, window)]
        }
        // A tail has to stay with a kernel that cannot be cropped.
        Rescale | Clamp | Table if draft.ends_layer(op.outputs[0]) => {
            needs(draft, draft.maker(op.inputs[0])?, window)?;
            vec![window.clone()]
        }
        kind => {
            let broadcast = |dims: &[i32]| {
                dims.iter()
                    .zip(window)
                    .map(|(&dim, axis)| if dim == 1 { 0..1 } else { axis.clone() })
                    .collect()
            };
            op.input_values()
                .take(Element::arity(kind)?)
                .map(|operand| broadcast(&operand.dims))
                .collect()
        }
    };
    Some(op.inputs.iter().copied().zip(windows).collect())
}

/// The same elements as a window of a tensor of shape `from`, if they are one. Axes are taken in
/// groups of equal size, in each of which the elements have to be consecutive.
fn before_reshape(window: &[Range<i32>], to: &[i32], from: &[i32]) -> Option<Window> {
    let mut result = whole(from);
    let (mut i, mut j) = (0, 0);
    while i < to.len() && j < from.len() {
        let (first, mut size, mut other) = (j, 1, 1);
        let (mut start, mut last, mut count) = (0, 0, 1);
        while size == 1 && i < to.len() || size != other {
            if size <= other {
                let (axis, dim) = (window.get(i)?, to[i]);
                (start, last) = (start * dim + axis.start, last * dim + axis.end - 1);
                (size, count, i) = (size * dim, count * (axis.end - axis.start), i + 1);
            } else {
                (other, j) = (other * from.get(j)?, j + 1);
            }
        }
        let is_consecutive = last + 1 - start == count;
        for axis in (first..j).rev() {
            result[axis] = start % from[axis]..last % from[axis] + 1;
            (start, last) = (start / from[axis], last / from[axis]);
        }
        let found = sizes(&result[first..j]);
        let is_block = found.iter().all(|&size| size > 0) && found.iter().product::<i32>() == count;
        if !is_consecutive || !is_block {
            return None;
        }
    }
    Some(result)
}

fn rebuild(draft: &mut Draft<'_>, steps: &[Link]) -> Option<ValueId> {
    let mut cropped: HashMap<ValueId, (ValueId, &Window)> = HashMap::default();
    let mut pieces: HashMap<(ValueId, &Window), ValueId> = HashMap::default();
    let mut result = None;
    for Link { value, window, operands } in steps.iter().rev() {
        let mut inputs = Vec::new();
        for (operand, needed) in operands {
            let mut start: Vec<i32> = needed.iter().map(|axis| axis.start).collect();
            let mut source = *operand;
            if let Some(&(part, held)) = cropped.get(operand) {
                start.iter_mut().zip(held).for_each(|(start, held)| *start -= held.start);
                source = part;
            }
            let piece = pieces.entry((*operand, needed));
            inputs.push(*piece.or_insert_with(|| draft.sliced(source, &start, &sizes(needed))));
        }
        let part = match draft.maker(*value)?.kind {
            OpKind::Slice => inputs[0],
            OpKind::Reshape => draft.reshaped(inputs[0], &sizes(window)),
            _ => draft.repeat(*value, &inputs),
        };
        cropped.insert(*value, (part, window));
        result = Some(part);
    }
    result
}
