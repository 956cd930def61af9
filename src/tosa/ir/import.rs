//! What a model's own format said that TOSA has no place for.

use std::borrow::Cow;

use serde::Serialize;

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
    /// The `.tflite` file, which Vela can also compile itself.
    pub tflite: Option<Cow<'a, [u8]>>,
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
        Import { ports: self.ports, caveats: self.caveats, tflite: self.tflite.map(owned) }
    }
}
