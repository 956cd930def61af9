//! An operator whose meaning only the firmware's author knows: TOSA's CUSTOM.
//!
//! The firmware calls a function that it is given. So that all round that call can be verified, the
//! verifier puts one *stand-in* in its place, both in the model and in the program.

use std::hash::{DefaultHasher, Hash, Hasher};

use fastrand::Rng;

use super::storage::element_size;
use crate::ir::{Attr, DType, OpView, Value};

/// What the firmware's function is told.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Opaque {
    pub name: String,
    pub domain: String,
    pub options: Vec<u8>,
    /// Where it came from in the user's file.
    pub location: String,
    /// The type and shape of each operand, and then of each result.
    pub tensors: Vec<(DType, Vec<u64>)>,
}

impl Opaque {
    pub(super) fn of(op: OpView<'_>) -> Option<Self> {
        let Attr::Custom { operator_name, domain_name, implementation_attrs } = &op.attr else {
            return None;
        };
        let form = |it: &Value<'_>| (it.dtype, it.dims.iter().map(|&dim| dim as u64).collect());
        Some(Self {
            name: operator_name.as_deref().unwrap_or_default().into(),
            domain: domain_name.as_deref().unwrap_or_default().into(),
            options: implementation_attrs.to_vec(),
            location: op.location.to_string(),
            tensors: op.input_values().chain(op.output_values()).map(form).collect(),
        })
    }
}

/// The bytes of result number `result`, which depend on every byte of the operands. Wide integers
/// are often small, since they may be indices.
pub(crate) fn stand_in(operands: &[Vec<u8>], result: usize, dtype: DType, count: usize) -> Vec<u8> {
    let mut hasher = DefaultHasher::new();
    (operands, result).hash(&mut hasher);
    let mut rng = Rng::with_seed(hasher.finish());
    let width = [0, 1, 4, 8, 15][rng.usize(..5)];
    let elements = (0..count).map(|_| match (dtype, dtype.bounds()) {
        (DType::F32, _) => (4.0 * rng.f32() - 2.0).to_bits().into(),
        // Ordinary positive numbers, in every narrow float.
        (_, None) => rng.i64(0x3400..0x4400) >> (16 - dtype.bits()),
        (_, Some((least, most))) if dtype.bits() <= 16 => rng.i64(least..=most),
        _ => rng.i64(0..1 << width),
    });
    elements
        .flat_map(|it| it.to_le_bytes().into_iter().take(element_size(dtype) as usize))
        .collect()
}
