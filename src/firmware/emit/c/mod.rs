//! Generates C99, which also compiles as C++.

mod code;
mod data;
mod header;
mod supplied;
mod text;

pub(super) use code::invoke;
pub(super) use data::data;
pub(super) use header::{
    conversions, header, header_end, header_start, include_header, summary_macros,
};
pub(super) use text::{DIAGNOSE, NPU, POLL, SELF_TEST};
