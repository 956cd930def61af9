//! The 75 operators of TOSA 1.0: operands, ranks, and legal types by profile and extension.

use std::ops::RangeInclusive;

use super::signature::TypeOf::{self, Always, Any, Column, Multiplier};
use super::{Features, Operand, Role, Row, Signature};
use crate::ir::DType::*;
use crate::ir::OpKind;

/// `I8 I32 => INT` is one row of types with what it needs; `EITHER` means either profile.
macro_rules! rows {
    ($($($dtype:ident)* => $($needs:ident)&+),* $(,)?) => {
        &[$(Row { types: &[$($dtype),*], needs: Features::empty()$(.union(needs!($needs)))+ }),*]
    };
}

macro_rules! needs {
    (EITHER) => {
        Features::empty()
    };
    ($name:ident) => {
        Features::$name
    };
}

macro_rules! op {
    ([$($input:expr),*] -> [$($output:expr),*], $rows:expr) => {
        op!([$($input),*] + None, [$($output),*] + None, $rows)
    };
    ([$($input:expr),*] + $inputs:expr, [$($output:expr),*] + $outputs:expr, $rows:expr) => {
        &const {
            Signature {
                inputs: &const { [$($input),*] },
                outputs: &const { [$($output),*] },
                more_inputs: $inputs,
                more_outputs: $outputs,
                rows: $rows,
            }
        }
    };
}

type Ranks = RangeInclusive<usize>;
const ANY_RANK: Ranks = 0..=usize::MAX;
const NOT_SCALAR: Ranks = 1..=usize::MAX;

const fn data(name: &'static str, column: usize, ranks: Ranks) -> Operand {
    Operand { name, dtype: Column(column), ranks, role: Role::Data }
}

const fn typed(name: &'static str, dtype: TypeOf, ranks: Ranks) -> Operand {
    Operand { name, dtype, ranks, role: Role::Data }
}

const fn vector(name: &'static str, dtype: TypeOf) -> Operand {
    Operand { name, dtype, ranks: 1..=1, role: Role::Constant }
}

const fn shape(name: &'static str) -> Operand {
    vector(name, Always(Shape))
}

const fn scalar(name: &'static str, dtype: TypeOf) -> Operand {
    Operand { name, dtype, ranks: 1..=1, role: Role::Scalar }
}

const fn zero_point(name: &'static str, column: usize) -> Operand {
    Operand { name, dtype: Column(column), ranks: 1..=1, role: Role::ZeroPoint }
}

const fn list(name: &'static str) -> Option<Operand> {
    Some(typed(name, Any, ANY_RANK))
}

const INPUT: Operand = data("input", 0, ANY_RANK);
const INPUT1: Operand = data("input1", 0, ANY_RANK);
const INPUT2: Operand = data("input2", 0, ANY_RANK);
const OUTPUT: Operand = data("output", 0, ANY_RANK);
/// A result whose type is in the second column.
const CONVERTED: Operand = data("output", 1, ANY_RANK);
const ARRAY_IN: Operand = data("input", 0, NOT_SCALAR);
const ARRAY_IN1: Operand = data("input1", 0, NOT_SCALAR);
const ARRAY_OUT: Operand = data("output", 0, NOT_SCALAR);
const IMAGE_IN: Operand = data("input", 0, 4..=4);
const IMAGE_OUT: Operand = data("output", 0, 4..=4);
const REAL_IN: Operand = data("input_real", 0, 3..=3);
const REAL_OUT: Operand = data("output_real", 0, 3..=3);
const IMAGINARY_OUT: Operand = data("output_imag", 0, 3..=3);
const INDICES: Operand = typed("indices", Always(I32), 2..=2);

const BOOL: &[Row] = rows![Bool => EITHER];
const INTEGERS: &[Row] = rows![I8 => INT, I16 => INT, I32 => INT];
const FLOATS: &[Row] = rows![F32 => FP, F16 => FP, Bf16 => BF16];
const I32_OR_FLOAT: &[Row] = rows![I32 => INT, F32 => FP, F16 => FP, Bf16 => BF16];
const NUMBERS: &[Row] =
    rows![I8 => INT, I16 => INT, I32 => INT, F32 => FP, F16 => FP, Bf16 => BF16];
const INDEXED: &[Row] = rows![
    I8 => INT, I16 => INT, I32 => INT,
    F32 => FP, F16 => FP, Bf16 => BF16, F8E4M3 => FP8E4M3, F8E5M2 => FP8E5M2,
];
const MOVED: &[Row] = rows![
    I8 => INT, I16 => INT, I32 => INT, Bool => EITHER,
    F32 => FP, F16 => FP, Bf16 => BF16, F8E4M3 => FP8E4M3, F8E5M2 => FP8E5M2,
];
const STORED: &[Row] = rows![
    I8 => EITHER, I32 => EITHER, I16 => EITHER, I48 => INT16, I4 => INT4, Bool => EITHER,
    F32 => FP, F16 => FP, Bf16 => BF16, F8E4M3 => FP8E4M3, F8E5M2 => FP8E5M2,
];
const VARIABLES: &[Row] = rows![I8 => INT & VARIABLE, F32 => FP & VARIABLE, F16 => FP & VARIABLE];
/// Input, weight, output, accumulator.
const CONVOLUTIONS: &[Row] = rows![
    I8 I8 I32 I32 => INT, I8 I4 I32 I32 => INT4, I16 I8 I48 I48 => INT16,
    F32 F32 F32 F32 => FP, F16 F16 F16 F16 => FP, F16 F16 F16 F32 => FP,
    Bf16 Bf16 Bf16 F32 => BF16,
    F8E4M3 F8E4M3 F16 F16 => FP8E4M3, F8E5M2 F8E5M2 F16 F16 => FP8E5M2,
];

macro_rules! convolution {
    ($rank:literal) => {
        op!(
            [
                data("input", 0, $rank..=$rank),
                data("weight", 1, $rank..=$rank),
                data("bias", 2, 1..=1),
                zero_point("input_zp", 0),
                zero_point("weight_zp", 1)
            ] -> [data("output", 2, $rank..=$rank)],
            CONVOLUTIONS
        )
    };
}

/// `None` for an operator that TOSA 1.0 does not have.
pub(crate) fn signature(kind: OpKind) -> Option<&'static Signature> {
    use OpKind::*;
    Some(match kind {
        ArgMax => op!([ARRAY_IN] -> [typed("output", Always(I32), ANY_RANK)], rows![
            I8 => INT, I16 => INT16,
            F32 => FP, F16 => FP, Bf16 => BF16, F8E4M3 => FP8E4M3, F8E5M2 => FP8E5M2,
        ]),
        AvgPool2d => op!(
            [IMAGE_IN, zero_point("input_zp", 0), zero_point("output_zp", 0)] -> [IMAGE_OUT],
            rows![
                I8 I32 => INT, I16 I32 => INT16, F32 F32 => FP, F16 F16 => FP, F16 F32 => FP,
                Bf16 F32 => BF16, F8E4M3 F16 => FP8E4M3, F8E5M2 F16 => FP8E5M2,
            ]
        ),
        MaxPool2d => op!([IMAGE_IN] -> [IMAGE_OUT], rows![
            I8 => INT, I16 => INT16,
            F32 => FP, F16 => FP, Bf16 => BF16, F8E4M3 => FP8E4M3, F8E5M2 => FP8E5M2,
        ]),
        Conv2d | DepthwiseConv2d | TransposeConv2d => convolution!(4),
        Conv3d => convolution!(5),
        Fft2d => op!(
            [REAL_IN, data("input_imag", 0, 3..=3)] -> [REAL_OUT, IMAGINARY_OUT],
            rows![F32 => FFT]
        ),
        Rfft2d => op!([REAL_IN] -> [REAL_OUT, IMAGINARY_OUT], rows![F32 => FFT]),
        MatMul => op!(
            [data("A", 0, 3..=3), data("B", 0, 3..=3), zero_point("A_zp", 0), zero_point("B_zp", 0)]
                -> [data("output", 1, 3..=3)],
            rows![
                I8 I32 => INT, I16 I48 => INT16, F32 F32 => FP, F16 F16 => FP, F16 F32 => FP,
                Bf16 F32 => BF16, F8E4M3 F16 => FP8E4M3, F8E5M2 F16 => FP8E5M2,
            ]
        ),

        Clamp => op!([INPUT] -> [OUTPUT], rows![
            I8 => INT, I16 => INT16, F32 => FP, F16 => FP, Bf16 => BF16,
        ]),
        Erf | Sigmoid | Tanh => op!([INPUT] -> [OUTPUT], FLOATS),
        Ceil | Cos | Exp | Floor | Log | Reciprocal | Rsqrt | Sin => {
            op!([INPUT1] -> [OUTPUT], FLOATS)
        }
        Abs => op!([INPUT1] -> [OUTPUT], I32_OR_FLOAT),
        BitwiseNot => op!([INPUT1] -> [OUTPUT], INTEGERS),
        Clz => op!([INPUT1] -> [OUTPUT], rows![I32 => INT]),
        LogicalNot => op!([INPUT1] -> [OUTPUT], BOOL),
        Negate => {
            op!([INPUT1, zero_point("input1_zp", 0), zero_point("output_zp", 0)] -> [OUTPUT], NUMBERS)
        }
        Table => op!(
            [INPUT1, vector("table", Column(0))] -> [CONVERTED],
            rows![I8 I8 => INT, I16 I32 => INT16]
        ),

        Add | Sub => op!([INPUT1, INPUT2] -> [OUTPUT], rows![
            I32 => EITHER, F32 => FP, F16 => FP, Bf16 => BF16,
        ]),
        ArithmeticRightShift | BitwiseAnd | BitwiseOr | BitwiseXor => {
            op!([INPUT1, INPUT2] -> [OUTPUT], INTEGERS)
        }
        IntDiv => op!([INPUT1, INPUT2] -> [OUTPUT], rows![I32 => EITHER]),
        LogicalAnd | LogicalOr | LogicalXor => op!([INPUT1, INPUT2] -> [OUTPUT], BOOL),
        LogicalLeftShift | LogicalRightShift => {
            op!([INPUT1, INPUT2] -> [OUTPUT], rows![I8 => EITHER, I16 => EITHER, I32 => EITHER])
        }
        Maximum | Minimum => op!([INPUT1, INPUT2] -> [OUTPUT], I32_OR_FLOAT),
        Mul => op!([INPUT1, INPUT2, scalar("shift", Always(I8))] -> [CONVERTED], rows![
            I32 I32 => EITHER, I8 I32 => INT, I16 I32 => INT,
            F32 F32 => FP, F16 F16 => FP, Bf16 Bf16 => BF16,
        ]),
        Pow => op!([INPUT1, INPUT2] -> [OUTPUT], FLOATS),
        Equal | Greater | GreaterEqual => {
            op!([INPUT1, INPUT2] -> [typed("output", Always(Bool), ANY_RANK)], I32_OR_FLOAT)
        }
        Select => op!(
            [typed("input1", Always(Bool), ANY_RANK), INPUT2, data("input3", 0, ANY_RANK)]
                -> [OUTPUT],
            rows![
                I8 => INT, I16 => INT, I32 => INT, Bool => EITHER,
                F32 => FP, F16 => FP, Bf16 => BF16,
            ]
        ),

        ReduceAll | ReduceAny => op!([ARRAY_IN] -> [ARRAY_OUT], BOOL),
        ReduceMax | ReduceMin => op!([ARRAY_IN] -> [ARRAY_OUT], NUMBERS),
        ReduceProduct => op!([ARRAY_IN] -> [ARRAY_OUT], FLOATS),
        ReduceSum => op!([ARRAY_IN] -> [ARRAY_OUT], I32_OR_FLOAT),

        Concat => op!(
            [ARRAY_IN1] + Some(ARRAY_IN1),
            [ARRAY_OUT] + None,
            rows![
                I8 => INT, I16 => INT16, I32 => INT, Bool => EITHER,
                F32 => FP, F16 => FP, Bf16 => BF16, F8E4M3 => FP8E4M3, F8E5M2 => FP8E5M2,
            ]
        ),
        Pad => {
            op!([ARRAY_IN1, shape("padding"), scalar("pad_const", Column(0))] -> [ARRAY_OUT], MOVED)
        }
        Reshape => op!([INPUT1, shape("shape")] -> [OUTPUT], MOVED),
        Reverse | Transpose => op!([ARRAY_IN1] -> [ARRAY_OUT], MOVED),
        Slice => op!([ARRAY_IN1, shape("start"), shape("size")] -> [ARRAY_OUT], MOVED),
        Tile => op!([ARRAY_IN1, shape("multiples")] -> [ARRAY_OUT], MOVED),
        Gather => op!([data("values", 0, 3..=3), INDICES] -> [data("output", 0, 3..=3)], INDEXED),
        Scatter => op!(
            [data("values_in", 0, 3..=3), INDICES, data("input", 0, 3..=3)]
                -> [data("values_out", 0, 3..=3)],
            INDEXED
        ),
        Resize => op!(
            [IMAGE_IN, shape("scale"), shape("offset"), shape("border")]
                -> [data("output", 1, 4..=4)],
            rows![
                I8 I8 => INT, I8 I32 => INT, I16 I16 => INT16, I16 I48 => INT16,
                F32 F32 => FP, F16 F16 => FP, Bf16 Bf16 => BF16,
            ]
        ),

        // `cast_is_legal` has the pairs of types.
        Cast => op!(
            [typed("input", Any, ANY_RANK)] -> [typed("output", Any, ANY_RANK)],
            rows![=> EITHER]
        ),
        Rescale => op!(
            [
                INPUT,
                vector("multiplier", Multiplier),
                vector("shift", Always(I8)),
                zero_point("input_zp", 0),
                zero_point("output_zp", 1)
            ] -> [CONVERTED],
            rows![
                I32 I8 => INT, I32 I16 => INT, I32 I32 => INT,
                I8 I8 => INT, I8 I16 => INT, I8 I32 => INT,
                I16 I8 => INT, I16 I16 => INT, I16 I32 => INT,
                I48 I8 => INT16, I48 I16 => INT16, I48 I32 => INT16,
            ]
        ),

        Const => op!([] -> [OUTPUT], STORED),
        ConstShape => op!([] -> [typed("output", Always(Shape), 1..=1)], rows![=> EITHER]),
        Identity => op!([INPUT1] -> [OUTPUT], STORED),
        Custom => op!([] + list("input_list"), [] + list("output_list"), rows![=> EITHER]),
        CondIf => op!(
            [typed("condition", Always(Bool), ANY_RANK)] + list("input_list"),
            [] + list("output_list"),
            rows![=> CONTROLFLOW]
        ),
        WhileLoop => op!([] + list("input_list"), [] + list("output_list"), rows![=> CONTROLFLOW]),
        // On the wire a variable is a tensor, so it takes the place of the `name` attribute.
        Variable => op!([] + None, [] + Some(data("variable", 0, ANY_RANK)), VARIABLES),
        VariableWrite => op!([INPUT1] -> [data("variable", 0, ANY_RANK)], VARIABLES),
        VariableRead => op!([data("variable", 0, ANY_RANK)] -> [OUTPUT], VARIABLES),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exactly_the_operators_of_tosa_1_0_have_a_signature() {
        for &kind in OpKind::ALL {
            assert_eq!(signature(kind).is_some(), kind.is_in_tosa_1_0(), "{kind}");
        }
    }
}
