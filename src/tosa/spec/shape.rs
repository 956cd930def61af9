//! Shape inference: the shape that an operator's operands give its results.

use std::fmt;

use smallvec::{SmallVec, smallvec};

use crate::ir::{OpKind, OpView, Value};

/// Dimensions in a type wide enough to hold whatever the operands imply.
pub(crate) type Extents = SmallVec<[i64; 6]>;

/// Displays a list as `[1,2,3]`, cut short if it is long.
pub(crate) struct Shown<'a, T>(pub &'a [T]);

impl<T: fmt::Display> fmt::Display for Shown<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const LONGEST: usize = 16;
        f.write_str("[")?;
        for (index, item) in self.0.iter().take(LONGEST).enumerate() {
            write!(f, "{}{item}", if index == 0 { "" } else { "," })?;
        }
        f.write_str(if self.0.len() > LONGEST { ",...]" } else { "]" })
    }
}

/// The `axis` attribute, if it names an axis of the first operand.
pub(crate) fn axis(op: OpView<'_>) -> Option<usize> {
    let axis = usize::try_from(op.attr.axis()?).ok()?;
    (axis < op.input_values().next()?.rank()).then_some(axis)
}

/// One spatial axis of a convolution or a pool.
#[derive(Clone, Copy)]
pub(crate) struct Window {
    pub input: i64,
    pub kernel: i64,
    pub stride: i64,
    pub dilation: i64,
    pub pad: [i64; 2],
}

impl Window {
    /// The spatial axes of `op`, outermost first; none if it has no window.
    pub(crate) fn all(op: OpView<'_>) -> impl Iterator<Item = Self> {
        (0..3).map_while(move |axis| Self::of(op, axis))
    }

    fn of(op: OpView<'_>, axis: usize) -> Option<Self> {
        let at = |list: &[i32], index: usize| list.get(index).copied().map(i64::from);
        let kernel = match op.kind {
            OpKind::AvgPool2d | OpKind::MaxPool2d => at(op.attr.kernel(), axis),
            OpKind::DepthwiseConv2d => at(&op.input_values().nth(1)?.dims, axis),
            _ => at(&op.input_values().nth(1)?.dims, axis + 1),
        };
        Some(Self {
            input: at(&op.input_values().next()?.dims, axis + 1)?,
            kernel: kernel?,
            stride: at(op.attr.stride(), axis)?,
            dilation: at(op.attr.dilation(), axis).unwrap_or(1),
            pad: [at(op.attr.pad(), 2 * axis)?, at(op.attr.pad(), 2 * axis + 1)?],
        })
    }

    /// How far the kernel can slide over the padded input. The stride has to divide it.
    pub(crate) fn travel(self) -> i64 {
        self.input - 1 + self.pad[0] + self.pad[1] - (self.kernel - 1) * self.dilation
    }

    fn output(self, kind: OpKind) -> Option<i64> {
        match kind {
            OpKind::TransposeConv2d => {
                Some((self.input - 1) * self.stride + self.pad[0] + self.pad[1] + self.kernel)
            }
            _ => Some(self.travel().checked_div_euclid(self.stride)? + 1),
        }
    }
}

/// The shape of each result of `op`, whose operands must be static.
///
/// `None` if the operands do not decide it: for constants, control flow and custom operators, and
/// where they are too malformed or too large to give one. Operands that merely disagree with each
/// other still give a shape, so inference is no substitute for checking.
pub(crate) fn result_dims(op: OpView<'_>) -> Option<Extents> {
    use OpKind::*;
    let operand = |index: usize| op.inputs.get(index).map(|&id| &op.block[id]);
    let dim = |index: usize, axis: usize| operand(index)?.dims.get(axis).copied().map(i64::from);
    let mut dims: Extents = operand(0)?.dims.iter().map(|&dim| i64::from(dim)).collect();
    match op.kind {
        Add | ArithmeticRightShift | BitwiseAnd | BitwiseOr | BitwiseXor | IntDiv | LogicalAnd
        | LogicalLeftShift | LogicalRightShift | LogicalOr | LogicalXor | Maximum | Minimum
        | Mul | Pow | Sub | Equal | Greater | GreaterEqual | Select => {
            let operands = if op.kind == Select { 3 } else { 2 };
            for other in op.input_values().take(operands).skip(1) {
                for (dim, &other) in dims.iter_mut().zip(&other.dims).filter(|(dim, _)| **dim == 1)
                {
                    *dim = other.into();
                }
            }
        }
        ArgMax => drop(dims.remove(axis(op)?)),
        ReduceAll | ReduceAny | ReduceMax | ReduceMin | ReduceProduct | ReduceSum => {
            dims[axis(op)?] = 1;
        }
        AvgPool2d | MaxPool2d | Conv2d | Conv3d | DepthwiseConv2d | TransposeConv2d => {
            for (dim, window) in dims.iter_mut().skip(1).zip(Window::all(op)) {
                *dim = window.output(op.kind)?;
            }
            match op.kind {
                AvgPool2d | MaxPool2d => {}
                DepthwiseConv2d => *dims.last_mut()? = dim(1, 2)? * dim(1, 3)?,
                _ => *dims.last_mut()? = dim(1, 0)?,
            }
        }
        MatMul => *dims.last_mut()? = dim(1, 2)?,
        Rfft2d => *dims.last_mut()? = dims.last()? / 2 + 1,
        Concat => {
            let axis = axis(op)?;
            dims[axis] = (0..op.inputs.len()).map(|index| dim(index, axis)).sum::<Option<_>>()?;
        }
        Pad => {
            for (axis, dim) in dims.iter_mut().enumerate() {
                let [before, after] = [2 * axis, 2 * axis + 1].map(|index| operand(1)?.int(index));
                *dim = dim.checked_add(before?)?.checked_add(after?)?;
            }
        }
        Reshape => dims = reshaped(operand(0)?, operand(1)?)?,
        Slice => {
            for (axis, dim) in dims.iter_mut().enumerate() {
                // MLIR writes -1 for "to the end of the axis".
                *dim = match operand(2)?.int(axis)? {
                    -1 => dim.checked_sub(operand(1)?.int(axis)?)?,
                    size => size,
                };
            }
        }
        Tile => {
            for (axis, dim) in dims.iter_mut().enumerate() {
                *dim = dim.checked_mul(operand(1)?.int(axis)?)?;
            }
        }
        Transpose => {
            let source = |&axis: &i32| dim(0, usize::try_from(axis).ok()?);
            dims = op.attr.perms().iter().map(source).collect::<Option<_>>()?;
        }
        Gather => dims = smallvec![dim(0, 0)?, dim(1, 1)?, dim(0, 2)?],
        Resize => {
            let [scale, offset, border] = [operand(1)?, operand(2)?, operand(3)?];
            for (axis, dim) in dims.get_mut(1..3)?.iter_mut().enumerate() {
                let scaled = (*dim - 1).checked_mul(scale.int(2 * axis)?)?;
                let travel =
                    scaled.checked_sub(offset.int(axis)?)?.checked_add(border.int(axis)?)?;
                *dim = travel.checked_div_euclid(scale.int(2 * axis + 1)?)?.checked_add(1)?;
            }
        }
        Const | ConstShape | Custom | CondIf | WhileLoop | Variable => return None,
        kind if kind.is_in_tosa_1_0() => {}
        _ => return None,
    }
    Some(dims)
}

/// The target shape, with a single -1 standing for whatever makes the element counts equal.
fn reshaped(input: &Value<'_>, shape: &Value<'_>) -> Option<Extents> {
    const LONGEST: usize = 64;
    let mut dims: Extents = shape.is_constant().then(|| shape.ints().take(LONGEST).collect())?;
    if let Some(free) = dims.iter().position(|&dim| dim == -1) {
        dims[free] = 1;
        let known = dims.iter().try_fold(1i64, |count, &dim| count.checked_mul(dim.max(0)))?;
        dims[free] = i64::try_from(input.element_count()?).ok()?.checked_div(known)?;
    }
    Some(dims)
}
