//! How tensors lie in the firmware's memory.

use std::borrow::Cow;

use crate::ir::{DType, Value};

/// Where a tensor's first byte is. Elements are packed in row-major order, little-endian and
/// aligned to their size. A bool or int4 takes a byte, and an int48 eight.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Scratch(u64),
    Weights(u64),
}

/// The bytes of one element, which is also its alignment.
pub(crate) fn element_size(dtype: DType) -> u64 {
    u64::from(dtype.bits().div_ceil(8).next_power_of_two())
}

/// The bytes of a tensor, unless its shape is dynamic or that overflows.
pub(crate) fn stored_size(value: &Value<'_>) -> Option<u64> {
    value.element_count()?.checked_mul(element_size(value.dtype))
}

/// The data of a constant, or the initial value of a variable, as it lies in memory.
pub(crate) fn stored<'v>(value: &'v Value<'_>) -> Cow<'v, [u8]> {
    if matches!(value.dtype, DType::Bool | DType::I4 | DType::I48) {
        let size = element_size(value.dtype) as usize;
        return value.ints().flat_map(|cell| cell.to_le_bytes().into_iter().take(size)).collect();
    }
    let size = stored_size(value).unwrap_or(0).min(value.data.len() as u64);
    Cow::Borrowed(&value.data[..size as usize])
}
