//! The lowerings, a file for each family, and the arithmetic that they share.
//!
//! Of the exact spellings of an operator, each takes the one that Vela fuses best. Whether
//! scales are combined in floats or in doubles follows the kernel, since the last bit counts.

pub(super) mod activation;
pub(super) mod add;
pub(super) mod arithmetic;
pub(super) mod compare;
pub(super) mod control;
pub(super) mod convert;
pub(super) mod convolution;
pub(super) mod detection;
pub(super) mod fourier;
pub(super) mod function;
pub(super) mod gather;
pub(super) mod join;
pub(super) mod lstm;
pub(super) mod matrix;
pub(super) mod normalize;
pub(super) mod opaque;
pub(super) mod permute;
pub(super) mod pool;
pub(super) mod power;
pub(super) mod rank;
pub(super) mod reduce;
pub(super) mod resize;
pub(super) mod shape;
pub(super) mod slice;
pub(super) mod softmax;
pub(super) mod state;
pub(super) mod svdf;

mod blend;
mod divide;
mod fixed_point;
mod hybrid;
mod layout;
mod lstm_step;
mod rounding;
mod scaling;
mod sigmoid16;
mod steps;
mod window;

/// What nearly every lowering names.
mod prelude {
    pub(super) use crate::edit::Build;
    pub(super) use crate::ir::DType::{self, Bool, F32, I8, I16, I32, I48};
    pub(super) use crate::ir::ValueId;
    pub(super) use crate::tflite::file::Encoding;
    pub(super) use crate::tflite::graph::{Graph, Operand, required, restates};
    pub(super) use crate::tflite::refusal::{Result, ensure, malformed, unsupported};
    pub(super) use crate::tflite::wire::{ActivationFunctionType as Activation, TensorType};
}
