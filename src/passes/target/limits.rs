//! The limits themselves, as data. They are the same on all six NPUs.

use crate::ir::DType::{self, *};

pub(crate) const MAX_RANK: usize = 6;
/// The longest axis of one NPU operation. Vela splits longer ones, except for transposition
/// and the channels under a kernel.
pub(crate) const MAX_AXIS: i64 = 65_536;
/// The most int32 channels that can ride along while two other axes are swapped.
pub(crate) const MAX_TRANSPOSED_INT32_DEPTH: i64 = 16_384;
pub(crate) const MAX_STRIDE: i64 = 3;
/// Vela splits a convolution with a larger dilation into several that step over the input.
pub(crate) const MAX_DILATION: i64 = 2;
pub(crate) const MAX_PADDED_AVERAGE_KERNEL: i64 = 8;
/// Vela packs the index into the low seven bits of an int16.
pub(crate) const MAX_ARGMAX_CLASSES: i32 = 127;
/// The NPU doubles an image as it reads it, and Vela chains up to three such reads.
pub(crate) const RESIZE_FACTORS: [i64; 3] = [2, 4, 8];
/// Up to this shift, single and double rounding agree.
pub(crate) const MAX_SINGLE_ROUND_SHIFT: i64 = 31;
/// One operator that becomes more NPU operations than this is worth a warning.
pub(crate) const MANY_NPU_OPERATIONS: u64 = 2_000;

pub(crate) const INT8: &[DType] = &[I8];
pub(crate) const INT32: &[DType] = &[I32];
pub(crate) const NARROW: &[DType] = &[I8, I16];
/// What the NPU reads and writes.
pub(crate) const STORED: &[DType] = &[I8, I16, I32];
pub(crate) const RESCALED: &[DType] = &[I8, I16, I32, I48];
/// What Vela can hold as a constant or copy unchanged.
pub(crate) const COPIED: &[DType] = &[I4, I8, I16, I32, I48, Shape];
