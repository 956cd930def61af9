//! Operators with their operands by name.
//!
//! `Rescale::of(op)` is `None` for another operator, and for one that lacks an operand. Beyond
//! that, a view trusts the operator to be valid TOSA.

use std::ops::Deref;

use crate::ir::{Attr, OpKind, OpView, RoundingMode, Value, ValueId, data};

/// An operand or result. It dereferences to its value.
#[derive(Clone, Copy)]
pub(crate) struct Named<'m> {
    pub id: ValueId,
    pub value: &'m Value<'m>,
}

impl<'m> Deref for Named<'m> {
    type Target = Value<'m>;

    fn deref(&self) -> &Value<'m> {
        self.value
    }
}

impl Named<'_> {
    /// The first element of a constant, such as a zero point; 0 if it is not constant.
    pub(crate) fn scalar(self) -> i64 {
        self.int(0).unwrap_or(0)
    }

    /// The elements of a shape operand.
    pub(crate) fn list(self) -> Vec<i32> {
        self.ints().map(|element| element as i32).collect()
    }
}

macro_rules! views {
    ($($name:ident($($operand:ident),*) = $($kind:ident)|+;)*) => {$(
        /// It dereferences to the operator, which has the attribute.
        #[derive(Clone, Copy)]
        #[allow(dead_code, reason = "a view is complete, whatever its users need")]
        pub(crate) struct $name<'m> {
            pub op: OpView<'m>,
            $(pub $operand: Named<'m>,)*
            pub output: Named<'m>,
        }

        #[allow(dead_code, reason = "every operator has a view")]
        impl<'m> $name<'m> {
            pub(crate) fn of(op: OpView<'m>) -> Option<Self> {
                if !matches!(op.kind, $(OpKind::$kind)|+) {
                    return None;
                }
                let named = |&id: &ValueId| Named { id, value: &op.block[id] };
                let mut operands = op.op.inputs.iter().map(named);
                let output = named(op.op.outputs.first()?);
                Some(Self { op, $($operand: operands.next()?,)* output })
            }
        }

        impl<'m> Deref for $name<'m> {
            type Target = OpView<'m>;

            fn deref(&self) -> &OpView<'m> {
                &self.op
            }
        }
    )*};
}

views! {
    AvgPool(input, input_zp, output_zp) = AvgPool2d;
    Binary(left, right) = Add | ArithmeticRightShift | BitwiseAnd | BitwiseOr | BitwiseXor | IntDiv
        | LogicalAnd | LogicalLeftShift | LogicalRightShift | LogicalOr | LogicalXor | Maximum
        | Minimum | Mul | Pow | Sub | Equal | Greater | GreaterEqual;
    Cast(input) = Cast;
    Clamp(input) = Clamp;
    Convolution(input, weight, bias, input_zp, weight_zp) =
        Conv2d | Conv3d | DepthwiseConv2d | TransposeConv2d;
    Gather(values, indices) = Gather;
    MatMul(a, b, a_zp, b_zp) = MatMul;
    Mul(left, right, shift) = Mul;
    Negate(input, input_zp, output_zp) = Negate;
    Pad(input, padding, fill) = Pad;
    Pool(input) = AvgPool2d | MaxPool2d;
    Reduction(input) =
        ArgMax | ReduceAll | ReduceAny | ReduceMax | ReduceMin | ReduceProduct | ReduceSum;
    Rescale(input, multiplier, shift, input_zp, output_zp) = Rescale;
    Reshape(input, shape) = Reshape;
    Resize(input, scale, offset, border) = Resize;
    Reverse(input) = Reverse;
    Scatter(values, indices, input) = Scatter;
    Select(condition, if_true, if_false) = Select;
    Slice(input, start, size) = Slice;
    Table(input, table) = Table;
    Tile(input, multiples) = Tile;
    Transpose(input) = Transpose;
    Unary(input) = Abs | BitwiseNot | Ceil | Clz | Cos | Erf | Exp | Floor | Identity | Log
        | LogicalNot | Reciprocal | Rsqrt | Sigmoid | Sin | Tanh;
}

impl Clamp<'_> {
    /// The least and the greatest result. For a float they are bit patterns.
    pub(crate) fn bounds(self) -> Option<[i64; 2]> {
        let Attr::Clamp { min_val, max_val, .. } = &self.attr else { return None };
        let [min, max] = [min_val, max_val].map(|bytes| data::element(self.input.dtype, bytes, 0));
        Some([min?, max?])
    }
}

impl Rescale<'_> {
    /// Whether the input, and the output, have no sign.
    pub(crate) fn unsigned(self) -> [bool; 2] {
        match self.attr {
            Attr::Rescale { input_unsigned, output_unsigned, .. } => {
                [input_unsigned, output_unsigned]
            }
            _ => [false; 2],
        }
    }

    /// Of the input and the output, read without a sign where the tensor has none.
    pub(crate) fn zero_points(self) -> [i64; 2] {
        let read = |zp: Named<'_>, unsigned: bool| match unsigned {
            true => zp.scalar() & ((1 << zp.dtype.bits().min(48)) - 1),
            false => zp.scalar(),
        };
        let [input_unsigned, output_unsigned] = self.unsigned();
        [read(self.input_zp, input_unsigned), read(self.output_zp, output_unsigned)]
    }

    /// The multiplier and shift of each channel, or the one pair for all.
    pub(crate) fn scales(&self) -> impl ExactSizeIterator<Item = (i64, i64)> + Clone + '_ {
        self.multiplier.ints().zip(self.shift.ints())
    }

    pub(crate) fn rounding(self) -> RoundingMode {
        match self.attr {
            Attr::Rescale { rounding_mode, .. } => rounding_mode,
            _ => RoundingMode::Single,
        }
    }

    pub(crate) fn is_scale32(self) -> bool {
        matches!(self.attr, Attr::Rescale { scale32: true, .. })
    }
}
