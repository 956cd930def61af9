//! Refuses whatever an operator's options and tensors say that its lowering does not heed.
//!
//! A lowering gets one scale and zero point for each tensor, and the options that the schema has.
//! All else is refused here for every operator alike, so that a new lowering cannot overlook it.
//! Where LiteRT's kernel runs and ignores a scale, as RESHAPE does, that is the file's meaning.

use super::file::{Tensor, quoted};
use super::graph::Graph;
use super::options::RawOptions;
use super::refusal::{Result, unsupported};
use super::wire::{BuiltinOperator as Code, BuiltinOptions, TensorType};

macro_rules! option_tables {
    ($($table:ident: $fields:literal, $($code:ident)*;)*) => {
        /// Each table of the schema, how many fields it has there, and the operators that read it.
        pub(super) const OPTION_TABLES: &[(BuiltinOptions, usize, &[Code])] =
            &[$((BuiltinOptions::$table, $fields, &[$(Code::$code),*])),*];
    };
}

option_tables! {
    AddOptions: 2, ADD;
    ArgMaxOptions: 1, ARG_MAX;
    ArgMinOptions: 1, ARG_MIN;
    BatchMatMulOptions: 3, BATCH_MATMUL;
    CallOnceOptions: 1, CALL_ONCE;
    CastOptions: 2, CAST;
    ConcatenationOptions: 2, CONCATENATION;
    Conv2DOptions: 7, CONV_2D;
    CumsumOptions: 2, CUMSUM;
    DepthToSpaceOptions: 1, DEPTH_TO_SPACE;
    DepthwiseConv2DOptions: 7, DEPTHWISE_CONV_2D;
    DivOptions: 1, DIV;
    FullyConnectedOptions: 5, FULLY_CONNECTED;
    GatherOptions: 2, GATHER;
    GeluOptions: 1, GELU;
    IfOptions: 2, IF;
    LeakyReluOptions: 1, LEAKY_RELU;
    MirrorPadOptions: 1, MIRROR_PAD;
    MulOptions: 1, MUL;
    OneHotOptions: 1, ONE_HOT;
    PackOptions: 2, PACK;
    Pool2DOptions: 6, AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D;
    ReducerOptions: 1, MEAN REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD SUM;
    ReshapeOptions: 1, RESHAPE;
    ResizeBilinearOptions: 4, RESIZE_BILINEAR;
    ResizeNearestNeighborOptions: 2, RESIZE_NEAREST_NEIGHBOR;
    SVDFOptions: 3, SVDF;
    ShapeOptions: 1, SHAPE;
    SoftmaxOptions: 1, SOFTMAX;
    SpaceToDepthOptions: 1, SPACE_TO_DEPTH;
    SplitOptions: 1, SPLIT;
    SplitVOptions: 1, SPLIT_V;
    SqueezeOptions: 1, SQUEEZE;
    StridedSliceOptions: 6, STRIDED_SLICE;
    SubOptions: 2, SUB;
    TransposeConvOptions: 5, TRANSPOSE_CONV;
    UnidirectionalSequenceLSTMOptions: 5, UNIDIRECTIONAL_SEQUENCE_LSTM;
    UnpackOptions: 2, UNPACK;
    VarHandleOptions: 2, VAR_HANDLE;
    WhileOptions: 2, WHILE;
}

/// The kernels that copy integers, and insist that those mean the same on both sides.
const KEEP_THE_SCALE: &[Code] = &[
    Code::BATCH_TO_SPACE_ND,
    Code::CONCATENATION,
    Code::MIRROR_PAD,
    Code::PACK,
    Code::REDUCE_MAX,
    Code::REDUCE_MIN,
    Code::SPACE_TO_BATCH_ND,
    Code::UNPACK,
];

/// The operators in which an int16 may have a zero point, besides those that only move it.
const OFFSET_INT16: &[Code] = &[Code::DEQUANTIZE, Code::QUANTIZE, Code::SOFTMAX, Code::SVDF];

/// Their kernels take all constants to be symmetric.
const RECURRENT: &[Code] = &[Code::SVDF, Code::UNIDIRECTIONAL_SEQUENCE_LSTM];

pub(super) fn options(graph: &Graph<'_>, code: Code) -> Result<()> {
    let operator = graph.operator();
    let is_read = |(table, _, readers): &&(_, _, &[Code])| {
        *table == operator.builtin_options_type() && readers.contains(&code)
    };
    let known = OPTION_TABLES.iter().find(is_read).map_or(0, |(_, fields, _)| *fields);
    match RawOptions::of(graph.file, operator)?.and_then(|options| options.set_after(known)) {
        Some(field) => Err(unsupported(format!("setting field {field} of the options"))),
        None => Ok(()),
    }
}

/// To be called after the lowering. One that `moves` elements does not care what they stand for.
pub(super) fn tensors(graph: &Graph<'_>, code: Code, moves: bool) -> Result<()> {
    let [inputs, outputs] =
        [graph.operator().inputs(), graph.operator().outputs()].map(Option::unwrap_or_default);
    let seen = graph.scope.operands_seen.get();
    if let Some(extra) = inputs.iter().skip(seen).position(|index| index != -1) {
        return Err(unsupported(format!("an operand {}", seen + extra)));
    }
    for index in inputs.iter().chain(outputs).filter(|&index| index != -1) {
        let tensor = graph.tensor(index)?;
        let Tensor { encoding, scales, zero_points, .. } = &tensor;
        let refuse = |what: &str| {
            Err(unsupported(format!("{what}, as in tensor {index} {},", quoted(tensor.name))))
        };
        let by_channel = scales.len().max(zero_points.len()) > 1 && encoding.dtype.is_integer();
        if by_channel && !moves && !graph.scope.by_channel.contains(&index) {
            return refuse("a scale for each channel");
        }
        let is_offset = encoding.stored == TensorType::INT16 && encoding.zero_point != 0;
        if is_offset && !moves && !OFFSET_INT16.contains(&code) {
            return refuse("an INT16 with a zero point");
        }
        if RECURRENT.contains(&code)
            && encoding.zero_point != 0
            && !tensor.is_variable
            && !tensor.data.is_empty()
        {
            return refuse("a zero point of the weights");
        }
        if encoding.is_foreign() && !moves && !takes_foreign(code, encoding.stored) {
            return refuse(&format!("the type {:?}", encoding.stored));
        }
        if encoding.is_narrow() && keeps_the_scale(code, encoding.stored) {
            let result = graph.result()?;
            if result.stored == encoding.stored && result != *encoding {
                return refuse("another scale or zero point than the result's");
            }
        }
    }
    Ok(())
}

fn keeps_the_scale(code: Code, stored: TensorType) -> bool {
    KEEP_THE_SCALE.contains(&code) && (code, stored) != (Code::CONCATENATION, TensorType::UINT8)
}

fn takes_foreign(code: Code, stored: TensorType) -> bool {
    match stored {
        TensorType::COMPLEX64 => {
            [Code::COMPLEX_ABS, Code::IMAG, Code::REAL, Code::RFFT2D].contains(&code)
        }
        _ => (code, stored) == (Code::CAST, TensorType::UINT32),
    }
}
