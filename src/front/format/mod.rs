//! The `.tosa` flatbuffer: telling it from other files, reading it, writing it.
#![allow(unsafe_code)]

mod attributes;
pub(crate) mod file;
#[allow(warnings, clippy::all)]
#[rustfmt::skip]
mod generated;
pub(crate) mod identify;
pub(crate) mod read;
#[cfg(test)]
mod tests;
pub(crate) mod write;

/// A flatbuffer's offsets are signed 32-bit numbers, so it can be no longer than this.
pub(crate) const MAX_FILE_BYTES: u64 = i32::MAX as u64;
const FILE_TOO_LARGE: &str = "the file is larger than the limit of 2 GiB";
/// The most operators, and the most tensors, in one model.
pub(crate) const MAX_OPERATORS: usize = 2_000_000;

pub(crate) fn too_many_operators() -> crate::Error {
    let limit = format!("the limit of {MAX_OPERATORS} operators or tensors");
    crate::Error::TooLarge(format!("the model is past {limit}"))
}
