//! How the elements of a port are declared.

use crate::firmware::Compiled;
use crate::ir::{DType, Quantization};
use crate::program::Port;

/// The type of a port's elements. A float that the languages lack is given as its bits.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Element {
    /// In `enum tosa_u55_type`, after its prefix.
    pub enumerator: &'static str,
    /// The value of that, which an image stores.
    pub code: u32,
    pub c: &'static str,
    /// In Rust's `Type`.
    pub variant: &'static str,
    pub rust: &'static str,
}

impl Element {
    pub fn of(port: &Port) -> Self {
        let (enumerator, code, c, variant, rust) = match (port.dtype, port.unsigned) {
            (DType::I8, true) => ("UINT8", 0x11, "uint8_t", "U8", "u8"),
            (DType::I16, true) => ("UINT16", 0x12, "uint16_t", "U16", "u16"),
            (DType::I16, false) => ("INT16", 2, "int16_t", "I16", "i16"),
            (DType::I32, _) => ("INT32", 4, "int32_t", "I32", "i32"),
            (DType::I48 | DType::I64, _) => ("INT64", 8, "int64_t", "I64", "i64"),
            (DType::F32, _) => ("FLOAT32", 0x24, "float", "F32", "f32"),
            (DType::F16, _) => ("FLOAT16", 0x22, "uint16_t", "F16", "u16"),
            (DType::Bf16, _) => ("BFLOAT16", 0x32, "uint16_t", "Bf16", "u16"),
            (DType::F8E4M3, _) => ("FLOAT8_E4M3", 0x21, "uint8_t", "F8E4M3", "u8"),
            (DType::F8E5M2, _) => ("FLOAT8_E5M2", 0x31, "uint8_t", "F8E5M2", "u8"),
            _ => ("INT8", 1, "int8_t", "I8", "i8"),
        };
        Self { enumerator, code, c, variant, rust }
    }
}

/// The zero point, as far as it is known.
pub(super) fn zero_point(port: &Port) -> Option<i32> {
    port.quantization.map(|known| known.zero_point).or(port.zero_point)
}

/// What it takes to convert between a port's integers and real numbers, if they can be.
pub(super) fn conversion(port: &Port) -> Option<Quantization> {
    let is_integer = matches!(port.dtype, DType::I8 | DType::I16 | DType::I32);
    port.quantization.filter(|_| is_integer && port.size > 0)
}

/// Whether a real number that lies between two integers goes to the one further from zero, as
/// TFLite's QUANTIZE has it. Otherwise it goes to the even one, as TOSA's CAST has it.
pub(super) fn ties_go_away(model: &Compiled) -> bool {
    model.source.import.original.is_some()
}

pub(super) fn element_count(port: &Port) -> u64 {
    port.shape.iter().product()
}
