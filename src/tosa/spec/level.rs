//! The limits of level 8K, the only level that TOSA 1.0 defines for real hardware.

pub(crate) const MAX_RANK: usize = 6;
/// Also the limit on padding and on the sides of an FFT.
pub(crate) const MAX_KERNEL: i64 = 8192;
pub(crate) const MAX_STRIDE: i64 = 8192;
pub(crate) const MAX_SCALE: i64 = 256;
pub(crate) const MAX_TENSOR_BYTES: u64 = (1 << 31) - 1;
pub(crate) const MAX_NESTING: usize = 6;
pub(crate) const MAX_TENSOR_LIST: usize = 64;
