//! One function per operator. A kernel may assume the types, shapes and attributes that `check`
//! accepts, and nothing about the values of its operands.

mod cast;
mod convolution;
mod float_sums;
mod floating;
mod fourier;
mod indexed;
mod int64;
mod integer;
mod layout;
mod pool;
mod products;
mod reduce;
mod rescale;
mod resize;
mod tolerance;
mod walk;
mod window;

use super::float::Format;
use super::tensor::is_wide;
use super::{Data, Options, Tensor};
use crate::ir::{DType, OpKind, OpView, Value};

pub(crate) type Kernel = fn(&Call<'_>) -> Computed;
type Computed = Result<Tensor, Failure>;

/// An operator with its operands, which it dereferences to.
pub(crate) struct Call<'c> {
    pub op: OpView<'c>,
    pub operands: &'c [Tensor],
    /// Which result to compute. Only the Fourier transforms have two.
    pub result: usize,
    /// The type and shape of that result.
    pub dtype: DType,
    pub shape: &'c [usize],
    pub options: &'c Options,
}

/// A REQUIRE that does not hold.
pub(crate) struct Failure {
    /// The row-major position in the result.
    pub element: Option<usize>,
    pub reason: String,
}

/// The kernel for `op`, if it is covered.
pub(super) fn choose(op: OpView<'_>) -> Option<Kernel> {
    use OpKind::*;
    let (input, _) = (op.input_values().next()?.dtype, op.output_values().next()?);
    let has_int64 =
        op.input_values().chain(op.output_values()).any(|value| value.dtype == DType::I64);
    Some(match op.kind {
        Identity | Reshape | VariableRead | VariableWrite => layout::reshape,
        Cast => cast::cast,
        Rescale => rescale::rescale,
        _ if has_int64 => for_narrow_types(op).map(|_| int64::as_int32)?,
        _ if is_wide(input) => return None,
        _ => for_narrow_types(op)?,
    })
}

fn for_narrow_types(op: OpView<'_>) -> Option<Kernel> {
    use OpKind::*;
    let float = op.input(0).dtype.is_float();
    Some(match op.kind {
        Concat => layout::concat,
        Pad => layout::pad,
        Reverse => layout::reverse,
        Slice => layout::slice,
        Tile => layout::tile,
        Transpose => layout::transpose,
        Select => layout::select,
        Gather => indexed::gather,
        Scatter => indexed::scatter,

        Add | Sub | Mul if float => floating::arithmetic,
        Maximum if float => |call| integer::total(call, floating::greater(call)),
        Minimum if float => |call| integer::total(call, floating::lesser(call)),
        Pow if float => floating::pow,
        Equal | Greater | GreaterEqual if float => floating::compare,
        Clamp if float => floating::clamp,
        Abs | Ceil | Floor | Negate | Reciprocal | Rsqrt if float => floating::unary,
        Cos | Erf | Exp | Log | Sigmoid | Sin | Tanh if float => floating::unary,
        ReduceMax if float => |call| reduce::fold(call, floating::greater(call)),
        ReduceMin if float => |call| reduce::fold(call, floating::lesser(call)),
        ReduceProduct if float => floating::product,
        ArgMax if float => floating::argmax,
        MaxPool2d if float => pool::float_maximum,
        Resize if float => resize::floats,
        kind if float && float_sums::covers(kind) => float_sums::compute,
        _ if float || op.output().dtype.is_float() => return None,

        Add | Sub | IntDiv => integer::checked,
        Mul => integer::mul,
        ArithmeticRightShift | LogicalLeftShift | LogicalRightShift => integer::shift,
        BitwiseAnd | LogicalAnd => |call| integer::total(call, |a, b| a & b),
        BitwiseOr | LogicalOr => |call| integer::total(call, |a, b| a | b),
        BitwiseXor | LogicalXor => |call| integer::total(call, |a, b| a ^ b),
        Maximum => |call| integer::total(call, i32::max),
        Minimum => |call| integer::total(call, i32::min),
        Equal => |call| integer::total(call, |a, b| (a == b).into()),
        Greater => |call| integer::total(call, |a, b| (a > b).into()),
        GreaterEqual => |call| integer::total(call, |a, b| (a >= b).into()),
        BitwiseNot => |call| call.map(|a| !a),
        LogicalNot => |call| call.map(|a| 1 - a),
        Clz => |call| call.map(|a| a.leading_zeros() as i32),
        Abs => integer::abs,
        Negate => integer::negate,
        Clamp => integer::clamp,
        Table => indexed::table,

        ReduceAll | ReduceMin => |call| reduce::fold(call, i32::min),
        ReduceAny | ReduceMax => |call| reduce::fold(call, i32::max),
        ReduceSum => reduce::sum,
        ArgMax => reduce::argmax,
        Conv2d | Conv3d | TransposeConv2d => convolution::dense,
        DepthwiseConv2d => convolution::depthwise,
        MatMul => convolution::matmul,
        AvgPool2d => pool::average,
        MaxPool2d => pool::maximum,
        Resize => resize::resize,
        _ => return None,
    })
}

pub(super) fn stand_in(call: &Call<'_>) -> Computed {
    let compute = call.options.stand_in.expect("the plan admits CUSTOM only with a stand-in");
    let operands: Vec<_> = call.iter().map(|it| it.to_le_bytes(it.dtype())).collect();
    let bytes = compute(&operands, call.result, call.dtype, call.count());
    Ok(Tensor::from_le_bytes(call.dtype, call.shape, &bytes))
}

/// A rough cost of `op`, where computing one element of an ADD counts one.
pub(super) fn work(op: OpView<'_>) -> u64 {
    let count = |value: &Value<'_>| value.element_count().unwrap_or(u64::MAX);
    let product = |dims: &[i32]| dims.iter().fold(1u64, |all, &it| all.saturating_mul(it as u64));
    // Dot products are vectorised, so four of their terms count one.
    let per_result = match op.kind {
        OpKind::Conv2d | OpKind::Conv3d | OpKind::TransposeConv2d => {
            product(&op.input(1).dims[1..]) / 4
        }
        OpKind::MatMul => product(&op.input(0).dims[2..]) / 4,
        OpKind::DepthwiseConv2d => product(&op.input(1).dims[..2]),
        OpKind::AvgPool2d | OpKind::MaxPool2d => {
            product(op.attr.kernel()).min(product(&op.input(0).dims[1..3]))
        }
        OpKind::Fft2d | OpKind::Rfft2d => {
            2 * u64::from(product(&op.input(0).dims[1..]).max(1).ilog2())
        }
        _ => 1,
    };
    let on_floats = op.input_values().next().is_some_and(|value| value.dtype.is_float());
    let per_result = per_result.max(1).saturating_mul(if on_floats { 4 } else { 1 });
    let results = op.output_values().map(|value| count(value).saturating_mul(per_result));
    op.input_values().map(count).chain(results).max().unwrap_or(0)
}

impl Call<'_> {
    fn dtype(&self) -> DType {
        self.dtype
    }

    fn format(&self) -> Format {
        Format::of(self.dtype).expect("the plan admits only the float types of TOSA 1.0")
    }

    fn count(&self) -> usize {
        self.shape.iter().product()
    }

    fn narrow(&self, cells: Vec<i32>) -> Computed {
        Ok(Tensor::new(self.dtype(), self.shape, Data::Narrow(cells)))
    }

    /// Applies `f` to each cell of the first operand.
    fn map(&self, f: impl Fn(i32) -> i32) -> Computed {
        self.narrow(self[0].narrow().iter().map(|&it| f(it)).collect())
    }

    /// Builds the result from one outcome per cell, stopping at the first that is undefined.
    fn try_collect(&self, outcomes: impl Iterator<Item = Result<i32, String>>) -> Computed {
        let mut cells = vec![0; self.count()];
        for (element, (cell, outcome)) in cells.iter_mut().zip(outcomes).enumerate() {
            *cell = outcome.map_err(|reason| Failure::at(element, reason))?;
        }
        self.narrow(cells)
    }
}

impl std::ops::Deref for Call<'_> {
    type Target = [Tensor];

    fn deref(&self) -> &[Tensor] {
        self.operands
    }
}

impl Failure {
    fn at(element: usize, reason: String) -> Self {
        Self { element: Some(element), reason }
    }

    fn whole(reason: String) -> Self {
        Self { element: None, reason }
    }
}

/// The least and greatest value of an integer type.
fn limits(dtype: DType) -> (i64, i64) {
    let unused = 64 - dtype.bits();
    (i64::MIN >> unused, i64::MAX >> unused)
}

/// The low `bits` bits of `value`, read as signed.
fn wrap(value: i64, bits: u32) -> i64 {
    value << (64 - bits) >> (64 - bits)
}

/// A zero point that arrives at run time escapes `check`, which allows one only for int8.
fn zero_point(tensor: &Tensor) -> Result<i32, Failure> {
    match (tensor.dtype(), tensor.narrow()[0]) {
        (DType::I8, value) | (_, value @ 0) => Ok(value),
        (dtype, value) => Err(Failure::whole(format!("{dtype} has the zero point {value}, not 0"))),
    }
}
