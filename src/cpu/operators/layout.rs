//! Operators that only move elements.

use crate::cpu::builder::{Axis, Builder, Unsupported, merged};
use crate::cpu::routine::Statement;
use crate::cpu::tensor::Tensor;
use crate::spec;

/// Elements of a tensor: where the first is, and the step along each axis of a traversal.
struct View<'t> {
    tensor: &'t Tensor,
    start: i64,
    strides: Vec<i64>,
}

impl<'t> View<'t> {
    fn of(tensor: &'t Tensor) -> Self {
        Self { tensor, start: 0, strides: tensor.strides() }
    }

    fn from_corner(tensor: &'t Tensor, corner: impl Iterator<Item = i64>) -> Self {
        let strides = tensor.strides();
        let start = corner.zip(&strides).map(|(position, stride)| position * stride).sum();
        Self { tensor, start, strides }
    }
}

/// Copies a box of `extents`, in the longest rows that are contiguous on both sides.
fn transfer(code: &mut Builder<'_>, extents: &[i64], to: &View<'_>, from: &View<'_>) {
    let mut axes = merged(extents.iter().enumerate().map(|(axis, &extent)| Axis {
        extent,
        strides: vec![to.strides[axis], from.strides[axis]],
    }));
    let row = axes.pop_if(|axis| axis.strides == [1, 1]).map_or(1, |axis| axis.extent);
    code.traverse(&axes, &[to.start, from.start], |code, indices| {
        let (target, source) = (indices[0].clone(), indices[1].clone());
        code.copy(to.tensor.address(target), from.tensor.address(source), row);
    });
}

pub(super) fn identity(code: &mut Builder<'_>) -> Result<(), Unsupported> {
    let input = code.input(0);
    code.allow_in_place(&input);
    code.push(Statement::Adopt { to: code.output(0).buffer, from: input.buffer });
    Ok(())
}

pub(super) fn concat(code: &mut Builder<'_>) -> Result<(), Unsupported> {
    let axis = spec::axis(code.op).ok_or(Unsupported::Operator)?;
    let output = code.output(0);
    let mut to = View::of(&output);
    for index in 0..code.op.inputs.len() {
        let input = code.input(index);
        transfer(code, &input.dims, &to, &View::of(&input));
        to.start += input.dims[axis] * to.strides[axis];
    }
    Ok(())
}

pub(super) fn pad(code: &mut Builder<'_>) -> Result<(), Unsupported> {
    let (input, filler, output) = (code.input(0), code.parameter(2), code.output(0));
    let padding = code.shape(1, 2 * input.dims.len())?;
    let bytes = filler.baked.map(i64::to_le_bytes);
    let size = output.cell.size() as usize;
    match bytes.filter(|bytes| bytes[..size].iter().all(|&byte| byte == bytes[0])) {
        _ if input.count() == output.count() => {}
        Some([byte, ..]) => code.push(Statement::Fill { to: output.buffer, byte }),
        None => {
            let filler = code.name("filler", filler.load(0.into()));
            code.repeat("i", output.count(), |code, index| code.store(&output, index, filler));
        }
    }
    let interior = View::from_corner(&output, padding.into_iter().step_by(2));
    transfer(code, &input.dims, &interior, &View::of(&input));
    Ok(())
}

pub(super) fn reverse(code: &mut Builder<'_>) -> Result<(), Unsupported> {
    let axis = spec::axis(code.op).ok_or(Unsupported::Operator)?;
    let (input, output) = (code.input(0), code.output(0));
    let mut from = View::of(&input);
    from.start = (input.dims[axis] - 1) * from.strides[axis];
    from.strides[axis] *= -1;
    transfer(code, &output.dims, &View::of(&output), &from);
    Ok(())
}

pub(super) fn slice(code: &mut Builder<'_>) -> Result<(), Unsupported> {
    let (input, output) = (code.input(0), code.output(0));
    let from = View::from_corner(&input, code.shape(1, input.dims.len())?.into_iter());
    transfer(code, &output.dims, &View::of(&output), &from);
    Ok(())
}

/// Each axis becomes two: the repetition, along which the input stands still, and the original.
pub(super) fn tile(code: &mut Builder<'_>) -> Result<(), Unsupported> {
    let (input, output) = (code.input(0), code.output(0));
    let pairs = output.dims.iter().zip(&input.dims);
    let extents: Vec<_> = pairs.flat_map(|(&long, &short)| [long / short, short]).collect();
    let strides = input.strides().into_iter().flat_map(|stride| [0, stride]).collect();
    let from = View { tensor: &input, start: 0, strides };
    transfer(code, &extents, &View::of(&output.shaped(&extents)), &from);
    Ok(())
}

pub(super) fn transpose(code: &mut Builder<'_>) -> Result<(), Unsupported> {
    let (input, output) = (code.input(0), code.output(0));
    let own = input.strides();
    let strides = code.op.attr.perms().iter().map(|&axis| own[axis as usize]).collect();
    transfer(code, &output.dims, &View::of(&output), &View { tensor: &input, start: 0, strides });
    Ok(())
}
