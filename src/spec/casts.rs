//! Which pairs of types CAST converts between.

use crate::ir::DType::{self, *};

/// Whether TOSA 1.0 has this CAST in some profile or extension. A same-type cast is not one.
pub(crate) fn cast_is_legal(from: DType, to: DType) -> bool {
    from != to
        && matches!(
            (from, to),
            (Bool | I8 | I16 | I32, Bool | I8 | I16 | I32)
                | (I8 | I16 | I32 | F8E4M3 | F8E5M2 | F32, F16 | Bf16 | F32)
                | (F16 | Bf16 | F32, I8 | I16 | I32 | F8E4M3 | F8E5M2 | F32)
        )
}

/// How to get the effect of an illegal CAST with legal operators, in words.
pub(crate) fn cast_route(from: DType, to: DType) -> Option<String> {
    let is_fp8 = |dtype| matches!(dtype, F8E4M3 | F8E5M2);
    let through = |steps: &str| Some(format!("cast {from} -> {steps} -> {to}"));
    match (from, to) {
        // A detour through an integer would turn 0.25 into false.
        (F16 | Bf16 | F32, Bool) => Some("use EQUAL with zero, then LOGICAL_NOT".into()),
        (F8E4M3 | F8E5M2, Bool) => {
            Some("cast to f32, then use EQUAL with zero and LOGICAL_NOT".into())
        }
        (Bool, _) if is_fp8(to) => through("i8 -> f32"),
        (Bool, F16 | Bf16 | F32) => through("i8"),
        _ if cast_is_legal(from, F32) && cast_is_legal(F32, to) => through("f32"),
        _ => None,
    }
}
