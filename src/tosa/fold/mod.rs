//! Evaluates operators at rewrite time: constants are folded, and small functions tried in full.
//!
//! It follows the specification's pseudocode and shares no arithmetic with the interpreter, which
//! `verify` uses to check its results. Operators must be valid TOSA, apart from CAST pairs.

mod element;
mod float;
mod grid;
mod layout;
mod reduce;
mod scale;
#[cfg(test)]
mod tests;
mod window;

pub(crate) use element::Element;
pub(crate) use float::decode as decode_float;
pub(crate) use scale::Scale;

use crate::ir::{DType, OpKind, OpView, Value};

/// The most elements that a folded result may have.
pub(crate) const MAX_ELEMENTS: u64 = 1 << 24;
/// The most multiplications or comparisons that a convolution, pool or MATMUL may take.
pub(crate) const MAX_WORK: u64 = 1 << 26;

/// The elements of the result of `op`, ready for [`Value::with_ints`]: a float is its bit pattern.
///
/// `None` if an operand is not constant, the operator does float arithmetic or is control flow,
/// a REQUIRE fails, or [`MAX_ELEMENTS`] or [`MAX_WORK`] is passed.
pub(crate) fn evaluate(op: OpView<'_>) -> Option<Vec<i64>> {
    let is_whole = |value: &Value<'_>| {
        value.is_constant() && value.byte_len().is_some_and(|len| len <= value.data.len() as u64)
    };
    if op.inputs.is_empty() || op.outputs.len() != 1 || !op.input_values().all(is_whole) {
        return None;
    }
    op.output().element_count().filter(|&count| count <= MAX_ELEMENTS)?;
    if layout::handles(op.kind) {
        return layout::evaluate(op);
    }
    if op.kind != OpKind::Cast && op.input_values().any(|value| value.dtype.is_float()) {
        return None;
    }
    if Element::arity(op.kind).is_some() {
        return element::evaluate(op);
    }
    if op.attr.axis().is_some() { reduce::evaluate(op) } else { window::evaluate(op) }
}

/// `value`, unless it is outside `dtype`: the specification's REQUIRE against overflow.
fn require_fit(value: i64, dtype: DType) -> Option<i64> {
    let (lo, hi) = dtype.bounds()?;
    (lo..=hi).contains(&value).then_some(value)
}

fn saturate(value: i64, dtype: DType) -> Option<i64> {
    let (lo, hi) = dtype.bounds()?;
    Some(value.clamp(lo, hi))
}
