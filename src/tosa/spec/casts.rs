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

#[cfg(test)]
mod tests {
    use super::*;

    fn pairs() -> impl Iterator<Item = (DType, DType)> {
        DType::ALL.iter().flat_map(|&from| DType::ALL.iter().map(move |&to| (from, to)))
    }

    #[test]
    fn the_specification_lists_46_casts() {
        assert_eq!(pairs().filter(|&(from, to)| cast_is_legal(from, to)).count(), 46);
        for (from, to) in [(F32, Bool), (Bool, F32), (F16, Bf16), (I8, F8E4M3), (I32, I64)] {
            assert!(!cast_is_legal(from, to), "{from} -> {to}");
        }
    }

    #[test]
    fn every_pair_of_castable_types_has_a_cast_or_a_route() {
        let castable = |dtype| cast_is_legal(dtype, F32) || cast_is_legal(dtype, I8);
        for (from, to) in pairs().filter(|&(from, to)| from != to && castable(from) && castable(to))
        {
            assert!(cast_is_legal(from, to) || cast_route(from, to).is_some(), "{from} -> {to}");
        }
    }
}
