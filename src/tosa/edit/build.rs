//! A method for each operator.

use std::borrow::Cow;

use super::Sink;
use crate::ir::{Attr, DType, NanMode, OpKind, ResizeMode, RoundingMode, Value, ValueId, data};

/// How a convolution slides over `AXES` spatial axes, outermost first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Convolution<const AXES: usize = 2> {
    /// Before and after each axis. It is `out_pad` for a transposed convolution.
    pub pad: [[i32; 2]; AXES],
    /// 1 by default.
    pub stride: [i32; AXES],
    /// 1 by default. A transposed convolution has none.
    pub dilation: [i32; AXES],
    /// The input that stands for zero.
    pub input_zp: i64,
    /// The weight that stands for zero.
    pub weight_zp: i64,
}

impl<const AXES: usize> Default for Convolution<AXES> {
    fn default() -> Self {
        let ones = [1; AXES];
        Self { pad: [[0; 2]; AXES], stride: ones, dilation: ones, input_zp: 0, weight_zp: 0 }
    }
}

/// The window of a pool: height, then width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pool {
    /// Its size.
    pub kernel: [i32; 2],
    /// Its step.
    pub stride: [i32; 2],
    /// Before and after each axis.
    pub pad: [[i32; 2]; 2],
}

/// `(input - input_zp) * multiplier >> shift + output_zp`, rounded and saturated.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rescale {
    /// A multiplier and a shift: one pair, or one for each channel.
    pub scales: Vec<(i64, i64)>,
    /// Whether the multipliers have 32 bits or 16. An int48 input needs 16.
    pub scale32: bool,
    /// How to round.
    pub rounding: RoundingMode,
    /// The input that stands for zero.
    pub input_zp: i64,
    /// The output that stands for zero.
    pub output_zp: i64,
    /// Whether the input has no sign.
    pub input_unsigned: bool,
    /// Whether the output has no sign.
    pub output_unsigned: bool,
}

impl Rescale {
    /// One 32-bit scale, rounded once, between signed types without zero points.
    pub fn by(multiplier: i64, shift: i64) -> Self {
        Self {
            scales: vec![(multiplier, shift)],
            scale32: true,
            rounding: RoundingMode::Single,
            input_zp: 0,
            output_zp: 0,
            input_unsigned: false,
            output_unsigned: false,
        }
    }
}

/// A scale of 1, which is defined for inputs of up to 30 bits.
impl Default for Rescale {
    fn default() -> Self {
        Self::by(1 << 30, 30)
    }
}

/// Operators whose result has the type of the first operand, unless another is given.
macro_rules! elementwise {
    ($($name:ident($first:ident $(, $more:ident)*) = $kind:ident $(-> $dtype:ident)?;)*) => {$(
        #[doc = concat!("TOSA's `", stringify!($name), "`.")]
        fn $name(&mut self, $first: ValueId $(, $more: ValueId)*) -> ValueId {
            let dtype = [$(DType::$dtype,)? self.dtype($first)][0];
            self.plain(OpKind::$kind, &[$first $(, $more)*], dtype)
        }
    )*};
}

macro_rules! along_an_axis {
    ($($name:ident = $kind:ident $(-> $dtype:ident)?;)*) => {$(
        #[doc = concat!("TOSA's `", stringify!($name), "`.")]
        fn $name(&mut self, input: ValueId, axis: usize) -> ValueId {
            let dtype = [$(DType::$dtype,)? self.dtype(input)][0];
            self.along(OpKind::$kind, &[input], axis, dtype)
        }
    )*};
}

macro_rules! convolutions {
    ($($name:ident = $kind:ident, $axes:literal;)*) => {$(
        #[doc = concat!("TOSA's `", stringify!($name), "`. The result has the type of `bias`.")]
        fn $name(
            &mut self,
            input: ValueId,
            weight: ValueId,
            bias: ValueId,
            how: Convolution<$axes>,
        ) -> ValueId {
            convolve(self, OpKind::$kind, [input, weight, bias], how)
        }
    )*};
}

/// Adds operators to a graph. Each method adds exactly the operator that it names, with constants
/// for its parameters, and returns the result. NaNs propagate.
///
/// # Panics
///
/// If it is given a value of another graph.
#[expect(private_bounds, reason = "only this crate can receive operators")]
pub trait Build<'a>: Sink<'a> {
    /// The type of `value`'s elements.
    fn dtype(&self, value: ValueId) -> DType {
        self.type_of(value).0
    }

    /// The dimensions of `value`, outermost first.
    fn dims(&self, value: ValueId) -> Vec<i32> {
        self.type_of(value).1.to_vec()
    }

    /// A constant of integers or bools. For a float type, the elements are bit patterns.
    fn constant(
        &mut self,
        dtype: DType,
        dims: &[i32],
        elements: impl IntoIterator<Item = i64>,
    ) -> ValueId {
        self.literal(Value::tensor("", dtype, dims).with_ints(elements))
    }

    /// A constant of packed little-endian elements, which may stay borrowed.
    fn constant_bytes(
        &mut self,
        dtype: DType,
        dims: &[i32],
        bytes: impl Into<Cow<'a, [u8]>>,
    ) -> ValueId {
        self.literal(Value { data: bytes.into(), ..Value::tensor("", dtype, dims) })
    }

    /// A constant of `f32`.
    fn floats(&mut self, dims: &[i32], elements: impl IntoIterator<Item = f32>) -> ValueId {
        self.constant(DType::F32, dims, elements.into_iter().map(|float| float.to_bits().into()))
    }

    /// One element, with the type and rank of `like`, to which it broadcasts.
    fn scalar_like(&mut self, like: ValueId, element: i64) -> ValueId {
        let (dtype, dims) = self.type_of(like);
        self.constant(dtype, &vec![1; dims.len()], [element])
    }

    elementwise! {
        abs(input) = Abs;
        bitwise_not(input) = BitwiseNot;
        ceil(input) = Ceil;
        clz(input) = Clz;
        cos(input) = Cos;
        erf(input) = Erf;
        exp(input) = Exp;
        floor(input) = Floor;
        identity(input) = Identity;
        log(input) = Log;
        logical_not(input) = LogicalNot;
        reciprocal(input) = Reciprocal;
        rsqrt(input) = Rsqrt;
        sigmoid(input) = Sigmoid;
        sin(input) = Sin;
        tanh(input) = Tanh;
        add(left, right) = Add;
        bitwise_and(left, right) = BitwiseAnd;
        bitwise_or(left, right) = BitwiseOr;
        bitwise_xor(left, right) = BitwiseXor;
        intdiv(left, right) = IntDiv;
        logical_and(left, right) = LogicalAnd;
        logical_left_shift(input, amount) = LogicalLeftShift;
        logical_or(left, right) = LogicalOr;
        logical_right_shift(input, amount) = LogicalRightShift;
        logical_xor(left, right) = LogicalXor;
        maximum(left, right) = Maximum;
        minimum(left, right) = Minimum;
        pow(base, exponent) = Pow;
        sub(left, right) = Sub;
        equal(left, right) = Equal -> Bool;
        greater(left, right) = Greater -> Bool;
        greater_equal(left, right) = GreaterEqual -> Bool;
        gather(values, indices) = Gather;
        scatter(values, indices, input) = Scatter;
    }

    along_an_axis! {
        argmax = ArgMax -> I32;
        reduce_all = ReduceAll;
        reduce_any = ReduceAny;
        reduce_max = ReduceMax;
        reduce_min = ReduceMin;
        reduce_product = ReduceProduct;
        reduce_sum = ReduceSum;
        reverse = Reverse;
    }

    convolutions! {
        conv2d = Conv2d, 2;
        conv3d = Conv3d, 3;
        depthwise_conv2d = DepthwiseConv2d, 2;
        transpose_conv2d = TransposeConv2d, 2;
    }

    /// TOSA's `arithmetic_right_shift`.
    fn arithmetic_right_shift(&mut self, input: ValueId, amount: ValueId, round: bool) -> ValueId {
        let (kind, dtype) = (OpKind::ArithmeticRightShift, self.dtype(input));
        self.op(kind, Attr::Shift { round }, &[input, amount], dtype)
    }

    /// TOSA's `avg_pool2d`, with the zero points of the input and the output.
    fn avg_pool2d(&mut self, input: ValueId, pool: Pool, zero_points: [i64; 2]) -> ValueId {
        let dtype = self.dtype(input);
        let [input_zp, output_zp] = zero_points.map(|zp| self.constant(dtype, &[1], [zp]));
        let attr = Attr::AvgPool {
            kernel: pool.kernel.into(),
            stride: pool.stride.into(),
            pad: pool.pad.as_flattened().into(),
            acc_type: if dtype.is_float() { float_accumulator(dtype) } else { DType::I32 },
        };
        self.op(OpKind::AvgPool2d, attr, &[input, input_zp, output_zp], dtype)
    }

    /// TOSA's `cast`.
    fn cast(&mut self, input: ValueId, to: DType) -> ValueId {
        self.plain(OpKind::Cast, &[input], to)
    }

    /// TOSA's `clamp`. For a float type, the bounds are bit patterns.
    fn clamp(&mut self, input: ValueId, min: i64, max: i64) -> ValueId {
        let dtype = self.dtype(input);
        let [min_val, max_val] = [min, max].map(|bound| data::pack(dtype, [bound]).into());
        let attr = Attr::Clamp { min_val, max_val, nan_mode: NanMode::Propagate };
        self.op(OpKind::Clamp, attr, &[input], dtype)
    }

    /// TOSA's `concat`.
    fn concat(&mut self, inputs: &[ValueId], axis: usize) -> ValueId {
        let dtype = inputs.first().map(|&first| self.dtype(first)).unwrap_or_default();
        self.along(OpKind::Concat, inputs, axis, dtype)
    }

    /// TOSA's `matmul`, with a zero point for each operand.
    fn matmul(&mut self, a: ValueId, b: ValueId, zero_points: [i64; 2]) -> ValueId {
        let dtype = self.dtype(a);
        let [a_zp, b_zp] = zero_points.map(|zp| self.constant(dtype, &[1], [zp]));
        let sum = match dtype {
            DType::I8 => DType::I32,
            DType::I16 => DType::I48,
            float => float_accumulator(float),
        };
        self.plain(OpKind::MatMul, &[a, b, a_zp, b_zp], sum)
    }

    /// TOSA's `max_pool2d`.
    fn max_pool2d(&mut self, input: ValueId, pool: Pool) -> ValueId {
        let attr = Attr::MaxPool {
            kernel: pool.kernel.into(),
            stride: pool.stride.into(),
            pad: pool.pad.as_flattened().into(),
            nan_mode: NanMode::Propagate,
        };
        self.op(OpKind::MaxPool2d, attr, &[input], self.dtype(input))
    }

    /// TOSA's `mul`. A product of integers is an int32.
    fn mul(&mut self, left: ValueId, right: ValueId, shift: i64) -> ValueId {
        let dtype = Some(self.dtype(left)).filter(|dtype| dtype.is_float()).unwrap_or(DType::I32);
        let shift = self.constant(DType::I8, &[1], [shift]);
        self.plain(OpKind::Mul, &[left, right, shift], dtype)
    }

    /// TOSA's `negate`, with the zero points of the input and the output.
    fn negate(&mut self, input: ValueId, zero_points: [i64; 2]) -> ValueId {
        let dtype = self.dtype(input);
        let [input_zp, output_zp] = zero_points.map(|zp| self.constant(dtype, &[1], [zp]));
        self.plain(OpKind::Negate, &[input, input_zp, output_zp], dtype)
    }

    /// TOSA's `pad`: so many elements of `fill` before and after each axis.
    fn pad(&mut self, input: ValueId, padding: &[[i32; 2]], fill: i64) -> ValueId {
        let dtype = self.dtype(input);
        let padding = shape(self, padding.as_flattened());
        let fill = self.constant(dtype, &[1], [fill]);
        self.plain(OpKind::Pad, &[input, padding, fill], dtype)
    }

    /// TOSA's `rescale`.
    fn rescale(&mut self, input: ValueId, to: DType, how: &Rescale) -> ValueId {
        let &Rescale { scale32, input_unsigned, output_unsigned, ref scales, .. } = how;
        let count = [i32::try_from(scales.len()).unwrap_or(i32::MAX)];
        let width = if scale32 { DType::I32 } else { DType::I16 };
        let multiplier = self.constant(width, &count, scales.iter().map(|scale| scale.0));
        let shift = self.constant(DType::I8, &count, scales.iter().map(|scale| scale.1));
        let input_zp = self.constant(self.dtype(input), &[1], [how.input_zp]);
        let output_zp = self.constant(to, &[1], [how.output_zp]);
        let (rounding_mode, per_channel) = (how.rounding, scales.len() > 1);
        let attr =
            Attr::Rescale { scale32, rounding_mode, per_channel, input_unsigned, output_unsigned };
        self.op(OpKind::Rescale, attr, &[input, multiplier, shift, input_zp, output_zp], to)
    }

    /// TOSA's `reshape`.
    fn reshape(&mut self, input: ValueId, dims: &[i32]) -> ValueId {
        rearrange(self, OpKind::Reshape, input, &[dims])
    }

    /// TOSA's `resize`. `scale` is the numerator and denominator of the height, then the width.
    fn resize(
        &mut self,
        input: ValueId,
        mode: ResizeMode,
        scale: [i32; 4],
        offset: [i32; 2],
        border: [i32; 2],
    ) -> ValueId {
        let dtype = match (mode, self.dtype(input)) {
            (ResizeMode::Bilinear, DType::I8) => DType::I32,
            (ResizeMode::Bilinear, DType::I16) => DType::I48,
            (_, same) => same,
        };
        let [scale, offset, border] = [&scale[..], &offset, &border].map(|list| shape(self, list));
        self.op(OpKind::Resize, Attr::Resize { mode }, &[input, scale, offset, border], dtype)
    }

    /// TOSA's `select`.
    fn select(&mut self, condition: ValueId, if_true: ValueId, if_false: ValueId) -> ValueId {
        self.plain(OpKind::Select, &[condition, if_true, if_false], self.dtype(if_true))
    }

    /// TOSA's `slice`.
    fn slice(&mut self, input: ValueId, start: &[i32], size: &[i32]) -> ValueId {
        rearrange(self, OpKind::Slice, input, &[start, size])
    }

    /// TOSA's `table`: 256 entries for an int8, or 513 for an int16, which gives an int32.
    fn table(&mut self, input: ValueId, entries: impl IntoIterator<Item = i64>) -> ValueId {
        let dtype = self.dtype(input);
        let (count, result) = if dtype == DType::I16 { (513, DType::I32) } else { (256, dtype) };
        let table = self.constant(dtype, &[count], entries);
        self.plain(OpKind::Table, &[input, table], result)
    }

    /// TOSA's `tile`.
    fn tile(&mut self, input: ValueId, multiples: &[i32]) -> ValueId {
        rearrange(self, OpKind::Tile, input, &[multiples])
    }

    /// TOSA's `transpose`.
    fn transpose(&mut self, input: ValueId, perms: &[i32]) -> ValueId {
        let attr = Attr::Transpose { perms: perms.into() };
        self.op(OpKind::Transpose, attr, &[input], self.dtype(input))
    }
}

impl<'a, S: Sink<'a>> Build<'a> for S {}

fn shape<'a>(graph: &mut (impl Build<'a> + ?Sized), elements: &[i32]) -> ValueId {
    let elements: Vec<i64> = elements.iter().map(|&element| element.into()).collect();
    graph.literal(Value::shape("", &elements))
}

fn rearrange<'a>(
    graph: &mut (impl Build<'a> + ?Sized),
    kind: OpKind,
    input: ValueId,
    shapes: &[&[i32]],
) -> ValueId {
    let mut inputs = vec![input];
    inputs.extend(shapes.iter().map(|elements| shape(graph, elements)));
    graph.plain(kind, &inputs, graph.dtype(input))
}

fn convolve<'a, const AXES: usize>(
    graph: &mut (impl Build<'a> + ?Sized),
    kind: OpKind,
    [input, weight, bias]: [ValueId; 3],
    how: Convolution<AXES>,
) -> ValueId {
    let (from, dtype) = (graph.dtype(input), graph.dtype(bias));
    let input_zp = graph.constant(from, &[1], [how.input_zp]);
    let weight_zp = graph.constant(graph.dtype(weight), &[1], [how.weight_zp]);
    let acc_type = if from.is_float() { float_accumulator(from) } else { dtype };
    let (pad, stride, local_bound) = (how.pad.as_flattened().into(), how.stride.into(), false);
    let attr = match kind {
        OpKind::TransposeConv2d => {
            Attr::TransposeConv { out_pad: pad, stride, local_bound, acc_type }
        }
        _ => Attr::Conv { pad, stride, dilation: how.dilation.into(), local_bound, acc_type },
    };
    graph.op(kind, attr, &[input, weight, bias, input_zp, weight_zp], dtype)
}

fn float_accumulator(dtype: DType) -> DType {
    if dtype.bits() == 8 { DType::F16 } else { DType::F32 }
}
