//! The one table of lowerings. docs/tflite-operators.md is generated from it.

use super::graph::Graph;
use super::lower::{
    activation, add, arithmetic, compare, control, convert, convolution, detection, fourier,
    function, gather, join, lstm, matrix, normalize, permute, pool, power, rank, reduce, resize,
    shape, slice, softmax, state, svdf,
};
use super::refusal::Result;
use super::wire::{BuiltinOperator, TensorType};
use crate::ir::ValueId;

pub(super) struct Lowering {
    pub code: BuiltinOperator,
    /// Which operand is the data, and the types that it may have. None stands for any.
    pub subject: usize,
    pub types: &'static [TensorType],
    pub lower: Lower,
}

#[derive(Clone, Copy)]
pub(super) enum Lower {
    One(fn(&mut Graph<'_>) -> Result<ValueId>),
    /// It gives no values if its results have no elements.
    Many(fn(&mut Graph<'_>) -> Result<Vec<ValueId>>),
    /// It changes the state, and has no result that is a value.
    Effect(fn(&mut Graph<'_>) -> Result<()>),
}

pub(super) fn find(code: BuiltinOperator) -> Option<&'static Lowering> {
    LOWERINGS.iter().find(|lowering| lowering.code == code)
}

/// The one custom operator that is not opaque.
pub(super) const DETECTION: Lowering = Lowering {
    code: BuiltinOperator::CUSTOM,
    subject: 0,
    types: &[TensorType::UINT8, TensorType::FLOAT32],
    lower: Lower::Many(detection::post_process),
};

macro_rules! codes {
    ($($code:ident)*) => { &[$(BuiltinOperator::$code),*] };
}

/// The operators whose floats are sums in no fixed order, or come from the C library.
pub(super) const APPROXIMATE: &[BuiltinOperator] = codes! {
    AVERAGE_POOL_2D BATCH_MATMUL COMPLEX_ABS CONV_2D COS CUMSUM DEPTHWISE_CONV_2D ELU EXP FLOOR_MOD
    FULLY_CONNECTED GELU HARD_SWISH L2_NORMALIZATION L2_POOL_2D LOG LOG_SOFTMAX LOGISTIC MEAN POW
    REDUCE_PROD RESIZE_BILINEAR RFFT2D RSQRT SIN SOFTMAX SQRT SUM SVDF TANH TRANSPOSE_CONV
    UNIDIRECTIONAL_SEQUENCE_LSTM
};

/// `SPLIT[1] (INT8 INT16) => Many(slice::split)` takes its data as operand 1, in two types.
macro_rules! lowerings {
    ($($code:ident $([$subject:literal])? ($($type:ident)*) => $kind:ident($lower:expr);)*) => {
        pub(super) const LOWERINGS: &[Lowering] = &[$(Lowering {
            code: BuiltinOperator::$code,
            subject: 0 $(+ $subject)?,
            types: &[$(TensorType::$type),*],
            lower: Lower::$kind($lower),
        }),*];
    };
}

lowerings! {
    ABS (INT8 INT16 INT32 FLOAT32) => One(activation::abs);
    ADD (INT8 UINT8 INT16 INT32 INT64 FLOAT32) => One(add::add);
    ADD_N (INT32 FLOAT32) => One(add::add_n);
    ARG_MAX (INT8 UINT8 INT32 FLOAT32) => One(reduce::arg_max);
    ARG_MIN (INT8 UINT8 INT32 FLOAT32) => One(reduce::arg_min);
    ASSIGN_VARIABLE () => Effect(state::assign_variable);
    AVERAGE_POOL_2D (INT8 UINT8 INT16 FLOAT32) => One(pool::average);
    BATCH_MATMUL (INT8 INT16 FLOAT32) => One(matrix::batch_matmul);
    BATCH_TO_SPACE_ND () => One(permute::batch_to_space);
    BROADCAST_ARGS (INT32 INT64) => One(shape::broadcast_args);
    BROADCAST_TO () => One(shape::broadcast_to);
    CALL_ONCE () => Effect(state::call_once);
    CAST (BOOL INT8 UINT8 INT16 INT32 UINT32 INT64 FLOAT32) => One(convert::cast);
    CEIL (FLOAT32) => One(function::ceil);
    COMPLEX_ABS (COMPLEX64) => One(fourier::magnitude);
    CONCATENATION () => One(join::concatenation);
    CONV_2D (INT8 UINT8 INT16 FLOAT32) => One(convolution::conv_2d);
    COS (FLOAT32) => One(function::cos);
    CUMSUM (INT32 INT64 FLOAT32) => One(reduce::cumsum);
    DEPTH_TO_SPACE () => One(permute::depth_to_space);
    DEPTHWISE_CONV_2D (INT8 UINT8 INT16 FLOAT32) => One(convolution::depthwise_conv_2d);
    DEQUANTIZE (INT4 INT8 UINT8 INT16 FLOAT16) => One(convert::dequantize);
    DIV (INT8 UINT8 INT16 INT32 FLOAT32) => One(arithmetic::div);
    DYNAMIC_UPDATE_SLICE (INT8 INT16 INT32 INT64 FLOAT32) => One(gather::dynamic_update_slice);
    ELU (INT8 FLOAT32) => One(function::elu);
    EMBEDDING_LOOKUP[1] (INT8 FLOAT32) => One(gather::embedding_lookup);
    EQUAL (BOOL INT8 UINT8 INT16 INT32 INT64 FLOAT32) => One(compare::equal);
    EXP (INT8 INT16 FLOAT32) => One(function::exp);
    EXPAND_DIMS () => One(shape::expand_dims);
    FILL () => One(shape::fill);
    FLOOR (FLOAT32) => One(function::floor);
    FLOOR_DIV (INT32 FLOAT32) => One(arithmetic::floor_div);
    FLOOR_MOD (INT32 INT64 FLOAT32) => One(arithmetic::floor_mod);
    FULLY_CONNECTED (INT8 UINT8 INT16 FLOAT32) => One(matrix::fully_connected);
    GATHER (INT8 UINT8 INT16 INT32 INT64 FLOAT32) => One(gather::gather);
    GATHER_ND (INT8 UINT8 INT16 INT32 INT64 FLOAT32) => One(gather::gather_nd);
    GELU (INT8 UINT8 INT16 FLOAT32) => One(function::gelu);
    GREATER (INT8 UINT8 INT16 INT32 INT64 FLOAT32) => One(compare::greater);
    GREATER_EQUAL (INT8 UINT8 INT16 INT32 INT64 FLOAT32) => One(compare::greater_equal);
    HARD_SWISH (INT8 UINT8 FLOAT32) => One(activation::hard_swish);
    IF (BOOL) => Many(control::branch);
    IMAG (COMPLEX64) => One(fourier::imaginary);
    L2_NORMALIZATION (INT8 UINT8 FLOAT32) => One(normalize::l2_normalization);
    L2_POOL_2D (FLOAT32) => One(pool::l2);
    LEAKY_RELU (INT8 UINT8 INT16 FLOAT32) => One(activation::leaky_relu);
    LESS (INT8 UINT8 INT16 INT32 INT64 FLOAT32) => One(compare::less);
    LESS_EQUAL (INT8 UINT8 INT16 INT32 INT64 FLOAT32) => One(compare::less_equal);
    LOG (INT8 INT16 FLOAT32) => One(function::log);
    LOG_SOFTMAX (INT8 UINT8 FLOAT32) => One(softmax::log_softmax);
    LOGICAL_AND (BOOL) => One(compare::logical_and);
    LOGICAL_NOT (BOOL) => One(compare::logical_not);
    LOGICAL_OR (BOOL) => One(compare::logical_or);
    LOGISTIC (INT8 UINT8 INT16 FLOAT32) => One(function::logistic);
    MAX_POOL_2D (INT8 UINT8 INT16 FLOAT32) => One(pool::max);
    MAXIMUM (INT8 UINT8 INT16 INT32 INT64 FLOAT32) => One(arithmetic::maximum);
    MEAN (INT8 UINT8 INT16 FLOAT32) => One(reduce::mean);
    MINIMUM (INT8 UINT8 INT16 INT32 INT64 FLOAT32) => One(arithmetic::minimum);
    MIRROR_PAD () => One(join::mirror_pad);
    MUL (INT8 UINT8 INT16 INT32 INT64 FLOAT32) => One(arithmetic::mul);
    NEG (INT8 INT16 INT32 INT64 FLOAT32) => One(activation::neg);
    NOT_EQUAL (BOOL INT8 UINT8 INT16 INT32 INT64 FLOAT32) => One(compare::not_equal);
    ONE_HOT (INT32 INT64) => One(compare::one_hot);
    PACK () => One(join::pack);
    PAD () => One(join::pad);
    PADV2 () => One(join::pad);
    POW (FLOAT32) => One(power::pow);
    PRELU (INT8 UINT8 INT16 FLOAT32) => One(activation::prelu);
    QUANTIZE (INT8 UINT8 INT16 INT32 FLOAT32) => One(convert::quantize);
    RANGE (INT32 INT64) => One(shape::range);
    RANK () => One(shape::rank);
    READ_VARIABLE () => One(state::read_variable);
    REAL (COMPLEX64) => One(fourier::real);
    REDUCE_ALL (BOOL) => One(reduce::all);
    REDUCE_ANY (BOOL) => One(reduce::any);
    REDUCE_MAX (INT8 UINT8 INT16 INT32 INT64 FLOAT32) => One(reduce::max);
    REDUCE_MIN (INT8 UINT8 INT16 INT32 INT64 FLOAT32) => One(reduce::min);
    REDUCE_PROD (INT32 INT64 FLOAT32) => One(reduce::product);
    RELU (INT8 UINT8 INT16 FLOAT32) => One(activation::relu);
    RELU_0_TO_1 (INT8 UINT8 FLOAT32) => One(activation::relu_0_to_1);
    RELU_N1_TO_1 (INT8 UINT8 FLOAT32) => One(activation::relu_n1_to_1);
    RELU6 (INT8 UINT8 INT16 FLOAT32) => One(activation::relu6);
    RESHAPE () => One(shape::reshape);
    RESIZE_BILINEAR (INT8 UINT8 INT16 FLOAT32) => One(resize::bilinear);
    RESIZE_NEAREST_NEIGHBOR (INT8 UINT8 INT16 FLOAT32) => One(resize::nearest);
    REVERSE_V2 () => One(permute::reverse);
    RFFT2D (FLOAT32) => One(fourier::rfft2d);
    ROUND (FLOAT32) => One(function::round);
    RSQRT (INT8 INT16 FLOAT32) => One(function::rsqrt);
    SCATTER_ND[1] (INT8 UINT8 INT32 FLOAT32) => One(gather::scatter_nd);
    SELECT (BOOL) => One(compare::select);
    SELECT_V2 (BOOL) => One(compare::select_v2);
    SHAPE () => One(shape::shape);
    SIGN (INT32 FLOAT32) => One(compare::sign);
    SIN (FLOAT32) => One(function::sin);
    SLICE () => Many(slice::slice);
    SOFTMAX (INT8 UINT8 INT16 FLOAT32) => One(softmax::softmax);
    SPACE_TO_BATCH_ND () => One(permute::space_to_batch);
    SPACE_TO_DEPTH () => One(permute::space_to_depth);
    SPLIT () => Many(slice::split);
    SPLIT_V () => Many(slice::split_v);
    SQRT (INT8 FLOAT32) => One(function::sqrt);
    SQUARE (FLOAT32) => One(arithmetic::square);
    SQUARED_DIFFERENCE (INT8 INT16 INT32 FLOAT32) => One(add::squared_difference);
    SQUEEZE () => One(shape::squeeze);
    STRIDED_SLICE () => One(slice::strided_slice);
    SUB (INT8 UINT8 INT16 INT32 INT64 FLOAT32) => One(add::sub);
    SUM (INT8 UINT8 INT16 INT32 INT64 FLOAT32) => One(reduce::sum);
    SVDF (INT8 FLOAT32) => One(svdf::svdf);
    TANH (INT8 UINT8 INT16 FLOAT32) => One(function::tanh);
    TILE () => One(shape::tile);
    TOPK_V2 (INT8 UINT8 INT16 FLOAT32) => Many(rank::top_k);
    TRANSPOSE () => One(permute::transpose);
    TRANSPOSE_CONV[2] (INT8 UINT8 INT16 FLOAT32) => One(convolution::transpose_conv);
    UNIDIRECTIONAL_SEQUENCE_LSTM (INT8 INT16 FLOAT32) => One(lstm::lstm);
    UNPACK () => Many(slice::unpack);
    VAR_HANDLE () => Effect(state::var_handle);
    WHILE () => Many(control::repeat);
    ZEROS_LIKE () => One(shape::zeros_like);
}
