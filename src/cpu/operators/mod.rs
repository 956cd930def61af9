//! The routine for each operator, from the pseudocode of the TOSA 1.0 specification.

mod chain;
mod convert;
mod elementwise;
mod exponential;
mod fourier;
mod indexed;
mod layout;
mod pool;
mod product;
mod quantize;
mod reduce;
mod resize;
mod sum;
mod window;

pub(crate) use chain::can_precede;

use super::builder::{Builder, Unsupported};
use super::routine::Routine;
use crate::ir::{OpKind, OpView};

/// For one operator, or for a chain.
pub(super) fn routine(ops: &[OpView<'_>]) -> Result<Routine, Unsupported> {
    let mut code = Builder::new(ops)?;
    match ops {
        &[op] if !chain::is_elementwise(op) => write(&mut code)?,
        _ => chain::write(&mut code, ops)?,
    }
    Ok(code.finish())
}

fn write(code: &mut Builder<'_>) -> Result<(), Unsupported> {
    use OpKind::*;
    let write = match code.op.kind {
        Gather => indexed::gather,
        Scatter => indexed::scatter,
        ArgMax => reduce::argmax,
        ReduceAll | ReduceAny | ReduceMax | ReduceMin | ReduceProduct | ReduceSum => reduce::fold,
        Conv2d | Conv3d | DepthwiseConv2d | TransposeConv2d => product::convolution,
        MatMul => product::matmul,
        AvgPool2d => pool::average,
        MaxPool2d => pool::maximum,
        Fft2d | Rfft2d => fourier::transform,
        Resize => resize::resize,
        Identity | Reshape => layout::identity,
        Concat => layout::concat,
        Pad => layout::pad,
        Reverse => layout::reverse,
        Slice => layout::slice,
        Tile => layout::tile,
        Transpose => layout::transpose,
        Custom if !code.op.outputs.is_empty() => return Ok(()),
        _ => return Err(Unsupported::Operator),
    };
    write(code)
}
