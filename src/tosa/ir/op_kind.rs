//! The one table of operators.

use super::Attr;
use super::attr::blank;
use super::open_enum::open_enum;

macro_rules! ops {
    ($($variant:ident = $wire:literal, $text:literal, $attr:ident;)*) => {
        open_enum! {
            /// What an operator does. Its wire number is also the tag of its attribute.
            pub enum OpKind { $($variant = $wire, $text;)* }
        }

        impl OpKind {
            /// An index for tables by kind, up to the length of `ALL`. Unknown kinds share 0.
            #[inline]
            pub(crate) const fn slot(self) -> usize {
                match self {
                    $(Self::$variant => $wire,)*
                    Self::Unknown(_) => 0,
                }
            }

            /// This operator's attribute with every field at its wire default.
            pub(crate) fn blank_attr(self) -> Attr {
                match self {
                    $(Self::$variant => blank::$attr(),)*
                    Self::Unknown(_) => Attr::Empty {},
                }
            }
        }
    };
}

ops! {
    ArgMax = 1, "argmax", AxisNan;
    AvgPool2d = 2, "avg_pool2d", AvgPool;
    Conv2d = 3, "conv2d", Conv;
    Conv3d = 4, "conv3d", Conv;
    DepthwiseConv2d = 5, "depthwise_conv2d", Conv;
    Fft2d = 6, "fft2d", Fft;
    MatMul = 7, "matmul", Empty;
    MaxPool2d = 8, "max_pool2d", MaxPool;
    Rfft2d = 9, "rfft2d", Rfft;
    TransposeConv2d = 10, "transpose_conv2d", TransposeConv;
    Clamp = 11, "clamp", Clamp;
    Erf = 12, "erf", Empty;
    Sigmoid = 13, "sigmoid", Empty;
    Tanh = 14, "tanh", Empty;
    Add = 15, "add", Empty;
    ArithmeticRightShift = 16, "arithmetic_right_shift", Shift;
    BitwiseAnd = 17, "bitwise_and", Empty;
    BitwiseOr = 18, "bitwise_or", Empty;
    BitwiseXor = 19, "bitwise_xor", Empty;
    IntDiv = 20, "intdiv", Empty;
    LogicalAnd = 21, "logical_and", Empty;
    LogicalLeftShift = 22, "logical_left_shift", Empty;
    LogicalRightShift = 23, "logical_right_shift", Empty;
    LogicalOr = 24, "logical_or", Empty;
    LogicalXor = 25, "logical_xor", Empty;
    Maximum = 26, "maximum", Nan;
    Minimum = 27, "minimum", Nan;
    Mul = 28, "mul", Empty;
    Pow = 29, "pow", Empty;
    Sub = 30, "sub", Empty;
    Table = 31, "table", Empty;
    Abs = 32, "abs", Empty;
    BitwiseNot = 33, "bitwise_not", Empty;
    Ceil = 34, "ceil", Empty;
    Clz = 35, "clz", Empty;
    Cos = 36, "cos", Empty;
    Exp = 37, "exp", Empty;
    Floor = 38, "floor", Empty;
    Log = 39, "log", Empty;
    LogicalNot = 40, "logical_not", Empty;
    Negate = 41, "negate", Empty;
    Reciprocal = 42, "reciprocal", Empty;
    Rsqrt = 43, "rsqrt", Empty;
    Sin = 44, "sin", Empty;
    Select = 45, "select", Empty;
    Equal = 46, "equal", Empty;
    Greater = 47, "greater", Empty;
    GreaterEqual = 48, "greater_equal", Empty;
    ReduceAll = 49, "reduce_all", Axis;
    ReduceAny = 50, "reduce_any", Axis;
    ReduceMax = 51, "reduce_max", AxisNan;
    ReduceMin = 52, "reduce_min", AxisNan;
    ReduceProduct = 53, "reduce_product", Axis;
    ReduceSum = 54, "reduce_sum", Axis;
    Concat = 55, "concat", Axis;
    Pad = 56, "pad", Empty;
    Reshape = 57, "reshape", Empty;
    Reverse = 58, "reverse", Axis;
    Slice = 59, "slice", Empty;
    Tile = 60, "tile", Empty;
    Transpose = 61, "transpose", Transpose;
    Gather = 62, "gather", Empty;
    Scatter = 63, "scatter", Empty;
    Resize = 64, "resize", Resize;
    Cast = 65, "cast", Cast;
    Rescale = 66, "rescale", Rescale;
    Const = 67, "const", Empty;
    Identity = 68, "identity", Empty;
    Custom = 69, "custom", Custom;
    CondIf = 70, "cond_if", CondIf;
    WhileLoop = 71, "while_loop", WhileLoop;
    Variable = 72, "variable", Empty;
    VariableWrite = 73, "variable_write", Empty;
    VariableRead = 74, "variable_read", Empty;
    ConstShape = 75, "const_shape", Empty;
    MatMulTBlockScaled = 76, "matmul_t_block_scaled", BlockScaled;
    CastFromBlockScaled = 77, "cast_from_block_scaled", BlockScaled;
    CastToBlockScaled = 78, "cast_to_block_scaled", BlockScaled;
    Dim = 79, "dim", Axis;
    ConcatShape = 80, "concat_shape", Empty;
    AddShape = 81, "add_shape", Empty;
    SubShape = 82, "sub_shape", Empty;
    MulShape = 83, "mul_shape", Empty;
    SliceShape = 84, "slice_shape", Empty;
    Exp2Shape = 85, "exp2_shape", Empty;
    Log2CeilShape = 86, "log2_ceil_shape", Empty;
    Log2FloorShape = 87, "log2_floor_shape", Empty;
    MaxShape = 88, "max_shape", Empty;
    MinShape = 89, "min_shape", Empty;
    ModShape = 90, "mod_shape", Empty;
    DivCeilShape = 91, "div_ceil_shape", Empty;
    DivFloorShape = 92, "div_floor_shape", Empty;
    AssertEqualShape = 93, "assert_equal_shape", AssertShape;
    Conv2dBlockScaled = 94, "conv2d_block_scaled", BlockScaled;
    MaxPool2dAdaptive = 95, "max_pool2d_adaptive", Nan;
    AvgPool2dAdaptive = 96, "avg_pool2d_adaptive", Accumulator;
    ReshapeBlockScaled = 97, "reshape_block_scaled", BlockScaled;
    RowGatherBlockScaled = 98, "row_gather_block_scaled", BlockScaled;
    RowGather = 99, "row_gather", Empty;
    MatMulT = 100, "matmul_t", Empty;
    ArgMin = 101, "argmin", AxisNan;
}

impl OpKind {
    /// Whether TOSA 1.0 has this operator. The later ones follow it on the wire.
    pub(crate) const fn is_in_tosa_1_0(self) -> bool {
        matches!(self.slot(), 1..=75)
    }

    /// The name as the specification spells it, for messages: `CONV2D`.
    pub(crate) fn spec_name(self) -> String {
        let mut name = self.to_string();
        name.make_ascii_uppercase();
        name
    }
}
