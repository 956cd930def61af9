//! The routine for each operator, from the pseudocode of the TOSA 1.0 specification.

mod convert;
mod elementwise;
mod fourier;
mod indexed;
mod layout;
mod pool;
mod product;
mod reduce;
mod resize;
mod sum;
mod window;

use super::builder::{Builder, Unsupported};
use super::routine::Routine;
use crate::ir::{OpKind, OpView};

pub(super) fn routine(op: OpView<'_>) -> Result<Routine, Unsupported> {
    use OpKind::*;
    let write = match op.kind {
        Abs | BitwiseNot | Ceil | Clamp | Clz | Cos | Erf | Exp | Floor | Log | LogicalNot
        | Negate | Reciprocal | Rsqrt | Sigmoid | Sin | Tanh => elementwise::unary,
        Add | ArithmeticRightShift | BitwiseAnd | BitwiseOr | BitwiseXor | Equal | Greater
        | GreaterEqual | IntDiv | LogicalAnd | LogicalLeftShift | LogicalOr | LogicalRightShift
        | LogicalXor | Maximum | Minimum | Mul | Pow | Sub => elementwise::binary,
        Select => elementwise::select,
        Cast => convert::cast,
        Rescale => convert::rescale,
        Table => indexed::table,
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
        _ => return Err(Unsupported::Operator),
    };
    let mut code = Builder::new(op)?;
    write(&mut code)?;
    Ok(code.finish())
}
