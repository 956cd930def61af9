//! Treats axes that an operator keeps together as one axis.
//!
//! Vela repeats a SLICE, PAD or CONCAT for each index of the axes before the last three, and copies
//! slowly where the last axis is short. Merging axes leaves every element where it is in memory.

use super::Rewrite;
use crate::edit::Build;
use crate::ir::{Dims, OpKind, ValueId};
use crate::optimize::draft::Draft;
use crate::optimize::trial;
use crate::spec::typed::{Pad, Slice};
use crate::target::limits::MAX_AXIS;

pub(super) const REWRITE: Rewrite = Rewrite {
    name: "merge-axes",
    summary: "SLICE, PAD or CONCAT done on fewer axes",
    is_early: false,
    apply,
};

type Form = fn(&mut Draft<'_>, ValueId) -> Option<ValueId>;

fn apply(draft: &mut Draft<'_>, value: ValueId) -> bool {
    let Some(op) = draft.maker(value) else { return false };
    let build: Form = match op.kind {
        _ if op.output().rank() <= 2 => return false,
        OpKind::Pad => pad,
        OpKind::Slice => slice,
        OpKind::Concat => concat,
        _ => return false,
    };
    trial::attempt(draft, value, |draft| build(draft, value))
}

/// `None` if the merged axis would be longer than the NPU's.
fn merged(dims: &[i32]) -> Option<i32> {
    dims.iter()
        .try_fold(1i32, |all, &dim| all.checked_mul(dim))
        .filter(|&size| size <= MAX_AXIS as i32)
}

fn slice(draft: &mut Draft<'_>, value: ValueId) -> Option<ValueId> {
    let op = Slice::of(draft.maker(value)?)?;
    let [whole, start, size] = windows(&op.input.dims, op.start.list(), &op.output.dims)?;
    let flat = draft.reshaped(op.input.id, &whole);
    Some(draft.slice(flat, &start, &size))
}

fn pad(draft: &mut Draft<'_>, value: ValueId) -> Option<ValueId> {
    let op = Pad::of(draft.maker(value)?)?;
    let before = op.padding.list().into_iter().step_by(2).collect();
    let (fill, [whole, start, size]) =
        (op.fill.int(0)?, windows(&op.output.dims, before, &op.input.dims)?);
    let padding: Vec<_> =
        (0..size.len()).map(|axis| [start[axis], whole[axis] - start[axis] - size[axis]]).collect();
    let flat = draft.reshaped(op.input.id, &size);
    Some(draft.pad(flat, &padding, fill))
}

/// The lengths, starts and sizes of a window, once each axis that it takes whole has joined the
/// axis before it. `None` if none does.
fn windows(lengths: &[i32], starts: Vec<i32>, sizes: &[i32]) -> Option<[Dims; 3]> {
    let mut axes: Vec<[i32; 3]> = Vec::new();
    for ((&length, &size), start) in lengths.iter().zip(sizes).zip(starts) {
        match axes.last_mut().filter(|last| size == length && merged(&[last[0], length]).is_some())
        {
            Some(last) => *last = last.map(|field| field * length),
            None => axes.push([length, start, size]),
        }
    }
    (axes.len() < lengths.len())
        .then(|| [0, 1, 2].map(|field| axes.iter().map(|axis| axis[field]).collect()))
}

fn concat(draft: &mut Draft<'_>, value: ValueId) -> Option<ValueId> {
    let op = draft.maker(value)?;
    let (mut parts, axis) = (op.inputs.to_vec(), op.attr.axis()? as usize);
    let view = |dims: &[i32]| Some([merged(&dims[..axis])?, merged(&dims[axis..])?]);
    view(&draft.dims(value))?;
    for part in &mut parts {
        *part = draft.reshaped(*part, &view(&draft.dims(*part))?);
    }
    Some(draft.concat(&parts, 1))
}
