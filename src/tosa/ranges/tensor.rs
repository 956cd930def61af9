//! Ranges of operators that move or accumulate elements. `None` leaves the bounds to the type.

use super::{Operand, Range};
use crate::ir::{Attr, OpKind, OpView, ResizeMode, Value, element_count};

/// In bytes. A larger constant that is only being rearranged is probably weights, and is left unread.
const LARGEST_MOVED_CONSTANT: usize = 4096;

pub(super) fn range(op: OpView<'_>, operand: Operand<'_>) -> Option<Range> {
    use OpKind::*;
    let input = op.input_values().next()?;
    let is_large = input.data.len() > LARGEST_MOVED_CONSTANT;
    let length = || {
        let length = *input.dims.get(usize::try_from(op.attr.axis()?).ok()?)?;
        (length > 0).then_some(i64::from(length))
    };
    Some(match op.kind {
        Identity | Reshape | Reverse | Slice | Tile | Transpose if !is_large => operand(0)?,
        Gather | MaxPool2d | ReduceAll | ReduceAny | ReduceMax | ReduceMin => operand(0)?,
        Concat => {
            (1..op.inputs.len()).try_fold(operand(0)?, |all, i| Some(all.union(operand(i)?)))?
        }
        Pad | Scatter => operand(0)?.union(operand(2)?),
        ArgMax => Range::new(0, length()? - 1),
        ReduceSum => operand(0)? * Range::exactly(length()?),
        AvgPool2d => {
            // The reciprocal is high by up to 2^-30, which cannot move a 16-bit mean past its ends.
            (operand(0)? - operand(1)? + operand(2)?).clamp(Range::of_type(input.dtype))
        }
        MatMul => {
            let terms = i64::from(*input.dims.get(2).filter(|&&it| it >= 0)?);
            let products = (operand(0)? - operand(2)?) * (operand(1)? - operand(3)?);
            products * Range::exactly(terms)
        }
        Conv2d | Conv3d | DepthwiseConv2d | TransposeConv2d => convolution(op, operand)?,
        Resize if op.attr == (Attr::Resize { mode: ResizeMode::Nearest }) => operand(0)?,
        Resize => {
            let scale = op.input_values().nth(1)?;
            operand(0)? * Range::exactly(scale.int(0)?.checked_mul(scale.int(2)?)?)
        }
        _ => return None,
    })
}

/// Goes by the types and sizes of input and weights, so nothing before it has to be analysed.
fn convolution(op: OpView<'_>, operand: Operand<'_>) -> Option<Range> {
    let (bias, input_zp, weight_zp) = (operand(2)?, operand(3)?, operand(4)?);
    let (input, weights) = (op.input(0), op.input(1));
    let window = match op.kind {
        OpKind::DepthwiseConv2d => weights.dims.get(..2)?,
        _ => weights.dims.get(1..)?,
    };
    let terms = i64::try_from(element_count(window)?).ok()?;
    let centred = |value: &Value<'_>, zp| Range::of_type(value.dtype) - zp;
    // Padding contributes zeros.
    let product = (centred(input, input_zp) * centred(weights, weight_zp)).union(Range::exactly(0));
    Some(product * Range::exactly(terms) + bias)
}
