//! The tensors that the firmware's caller sees.

use crate::ir::{DType, Quantization};

/// An input, output or variable, and where it lies in the scratch memory.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Port {
    /// The tensor's name.
    pub name: String,
    /// The element type. A bool is an `I8` that is 0 or 1, and an `I48` takes eight bytes.
    pub dtype: DType,
    /// Whether the integers have no sign, which TOSA's types do not say.
    pub unsigned: bool,
    /// The dimensions, outermost first. The elements are packed in that order.
    pub shape: Vec<u64>,
    /// In bytes, from the start of the scratch memory.
    pub offset: u64,
    /// In bytes. It is 0 for an input that no output depends on.
    pub size: u64,
    /// How the integers stand for real numbers, if that is known.
    pub quantization: Option<Quantization>,
    /// The integer that stands for zero, which a graph can give without a scale.
    pub zero_point: Option<i32>,
}

impl Port {
    /// Bytes without a name or a meaning.
    pub(crate) fn bytes(offset: u64, size: u64) -> Self {
        let (name, unsigned, quantization, zero_point) = Default::default();
        let (dtype, shape) = (DType::I8, vec![size]);
        Self { name, dtype, unsigned, shape, offset, size, quantization, zero_point }
    }

    /// The shape, as an [interpreter's tensor](crate::interp::Tensor) has it.
    pub fn dims(&self) -> Vec<usize> {
        self.shape.iter().map(|&dim| dim as usize).collect()
    }
}
