//! What a model's own format said that TOSA has no place for.

use std::borrow::Cow;
use std::sync::Arc;

use serde::Serialize;

use super::HashMap;
use super::value::owned;

/// How an integer stands for a real number: `real = scale * (integer - zero_point)`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Quantization {
    /// The real distance between two neighbouring integers.
    pub scale: f32,
    /// The integer that stands for zero.
    pub zero_point: i32,
}

/// Empty for a model that was read as TOSA. Passes hand it on, and writing drops it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Import<'a> {
    pub ports: Vec<ImportedPort>,
    /// Where the lowering is not exact, one line each. A build repeats them to the user.
    pub caveats: Vec<String>,
    /// The bytes of the `.tflite` file.
    pub bytes: Cow<'a, [u8]>,
    pub original: Option<Arc<Original>>,
}

/// The subgraph of a `.tflite` file that a model was lowered from.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Original {
    pub subgraph: i32,
    /// The tensor of each input port and each output port.
    pub inputs: Vec<i32>,
    pub outputs: Vec<i32>,
    /// Those that were lowered, in the order of the file.
    pub operators: Vec<OriginalOperator>,
    /// The tensors of those operators and ports, by their index in the subgraph.
    pub tensors: HashMap<i32, OriginalTensor>,
    /// From the location of a TOSA operator to a place in `operators`.
    pub by_location: HashMap<String, usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct OriginalOperator {
    /// Its place in the subgraph.
    pub index: usize,
    /// Such as `FULLY_CONNECTED`, or a custom operator's own.
    pub name: String,
    /// Indices of tensors. An operand that is left out is -1.
    pub inputs: Vec<i32>,
    pub outputs: Vec<i32>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct OriginalTensor {
    /// As in the file, but cut short if it is long. It may be empty.
    pub name: String,
    /// The file's type, such as `UINT8`.
    pub element: &'static str,
    pub quantization: Option<Quantization>,
    /// The name of the main graph's value that holds it, with its true shape; a uint8 as the int8
    /// that is 128 less. Tensors can share one. A constant, or a tensor that its reader took in
    /// (as a convolution does a PAD), has none.
    pub value: Option<String>,
    /// Its true shape, if it was given a value at all.
    pub dims: Option<Vec<i32>>,
    /// For a result that was computed from constants: the data of its TOSA value.
    pub folded: Option<Vec<u8>>,
}

impl Original {
    /// The operator that a TOSA operator with this location stems from. Within control flow it is
    /// the outermost IF or WHILE. Constants and the changes of sign at uint8 ports have none.
    pub(crate) fn operator_at(&self, location: &str) -> Option<&OriginalOperator> {
        self.by_location.get(location).map(|&place| &self.operators[place])
    }
}

/// An input or output, by the name of its tensor.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ImportedPort {
    pub name: String,
    /// TOSA's integers have no sign, so a uint8 port is an `i8` with this set.
    pub unsigned: bool,
    pub quantization: Option<Quantization>,
}

impl Import<'_> {
    pub(super) fn detached(self) -> Import<'static> {
        let Self { ports, caveats, bytes, original } = self;
        Import { ports, caveats, bytes: owned(bytes), original }
    }
}
