//! Treats axes that an operator keeps together as one axis.
//!
//! Vela builds a TRANSPOSE from swaps of two axes, so NCHW to NHWC takes two where `[C, H*W]`
//! takes one. It repeats a SLICE or CONCAT for each index of the axes before the last three,
//! and copies slowly where the last axis is short.

use super::Rewrite;
use crate::ir::{Attr, Dims, OpKind, OpView, ValueId};
use crate::optimize::emit::Emitter;
use crate::optimize::graph::Graph;
use crate::optimize::trial;
use crate::target::limits::MAX_AXIS;

pub(super) const REWRITE: Rewrite =
    Rewrite { name: "merge-axes", summary: "TRANSPOSE, SLICE or CONCAT done on fewer axes", apply };

type Build = fn(&mut Emitter<'_, '_>, ValueId) -> Option<ValueId>;

fn apply(graph: &mut Graph<'_>, value: ValueId) -> bool {
    let Some(op) = graph.producer(value) else { return false };
    let build: Build = match op.kind {
        _ if op.output().rank() <= 2 => return false,
        OpKind::Transpose => transpose,
        OpKind::Slice => slice,
        OpKind::Concat => concat,
        _ => return false,
    };
    let dims = op.output().dims.clone();
    trial::best_of(graph, value, [()], |emit, ()| {
        let result = build(emit, value)?;
        Some(emit.reshape(result, &dims))
    })
}

/// `None` if the merged axis would be longer than the NPU's.
fn merged(dims: &[i32]) -> Option<i32> {
    dims.iter().try_fold(1i32, |all, &dim| all.checked_mul(dim)).filter(|&it| it <= MAX_AXIS as i32)
}

fn transpose(emit: &mut Emitter<'_, '_>, value: ValueId) -> Option<ValueId> {
    let op = emit.graph.producer(value)?;
    let (input, dims) = (op.inputs[0], &op.input(0).dims);
    // Runs of input axes, in the order of the result: the first axis, the last and the size.
    let mut runs: Vec<(usize, usize, i32)> = Vec::new();
    for axis in op.attr.perms().iter().map(|&axis| axis as usize).filter(|&it| dims[it] != 1) {
        let follows = |last: usize| last < axis && dims[last + 1..axis].iter().all(|&it| it == 1);
        let run = runs.last_mut().filter(|run| follows(run.1));
        match run.and_then(|run| Some((merged(&[run.2, dims[axis]])?, run))) {
            Some((size, run)) => *run = (run.0, axis, size),
            None => runs.push((axis, axis, dims[axis])),
        }
    }
    let mut sorted = runs.clone();
    sorted.sort_unstable();
    let sizes: Dims = sorted.iter().map(|run| run.2).collect();
    let perms: Dims = runs.iter().map(|run| sorted.partition_point(|it| it < run) as i32).collect();
    let flat = emit.reshape(input, &sizes);
    Some(emit.transpose(flat, &perms))
}

fn slice(emit: &mut Emitter<'_, '_>, value: ValueId) -> Option<ValueId> {
    let op = emit.graph.producer(value)?;
    let (input, axes) = (op.inputs[0], slice_axes(op));
    let [whole, size] = [0, 2].map(|field| axes.iter().map(|it| it[field]).collect::<Dims>());
    let flat = emit.reshape(input, &whole);
    let [start, extent] = [1, 2].map(|field| emit.shape(axes.iter().map(|it| it[field].into())));
    emit.repeat(value, &[flat, start, extent], &size, None)
}

/// The length, start and size along each axis. One that is taken whole joins the axis before it.
fn slice_axes(op: OpView<'_>) -> Vec<[i32; 3]> {
    let mut axes: Vec<[i32; 3]> = Vec::new();
    let sizes = op.input(0).dims.iter().zip(&op.output().dims);
    for ((&length, &size), start) in sizes.zip(op.input(1).ints()) {
        match axes.last_mut().filter(|last| size == length && merged(&[last[0], length]).is_some())
        {
            Some(last) => *last = last.map(|it| it * length),
            None => axes.push([length, start as i32, size]),
        }
    }
    axes
}

fn concat(emit: &mut Emitter<'_, '_>, value: ValueId) -> Option<ValueId> {
    let op = emit.graph.producer(value)?;
    let (mut parts, axis) = (op.inputs.to_vec(), op.attr.axis()? as usize);
    let view = |dims: &[i32]| Some([merged(&dims[..axis])?, merged(&dims[axis..])?]);
    let result = view(&emit.dims(value))?;
    for part in &mut parts {
        *part = emit.reshape(*part, &view(&emit.dims(*part))?);
    }
    emit.repeat(value, &parts, &result, Some(Attr::Axis { axis: 1 }))
}
