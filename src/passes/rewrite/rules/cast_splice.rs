//! Casts that TOSA 1.0 lacks, built from those it has.
//!
//! A float becomes a bool by comparison with zero: a detour through an integer would turn 0.25
//! into false. NaN equals nothing, so it is true, and -0.0 equals zero, so it is false.
//!
//! Every other route goes through f32, which holds all smaller floats and int16 exactly, so the
//! value is rounded once. An int32 that f32 rounds is far beyond the range of either fp8.

use crate::ir::DType::*;
use crate::ir::OpKind;
use crate::rewrite::emitter::{Apply, Call, Decline, Emitter, Lowered, Rule, When};
use crate::spec::cast_is_legal;

pub(super) const RULE: Rule = Rule {
    name: "cast-splice",
    summary: "a cast that TOSA lacks becomes a sequence of legal operators",
    when: When::Always,
    kinds: &[OpKind::Cast],
    apply: Apply::Any(apply),
    examples: &[],
};

fn apply(cast: &Call, e: &Emitter<'_>) -> Lowered {
    let [x] = cast.operands();
    match (cast.from, cast.dtype) {
        (from, to) if cast_is_legal(from, to) => Err(Decline::Pass),
        (from @ (F16 | Bf16 | F32), Bool) => {
            let is_zero = e.plain(OpKind::Equal, &[x, e.splat(from, cast.dims.len(), 0)], Bool);
            Ok(e.plain(OpKind::LogicalNot, &[is_zero], Bool))
        }
        (Bool, to @ (F16 | Bf16 | F32 | F8E4M3 | F8E5M2)) => Ok(e.cast(e.cast(x, I8), to)),
        (from, to) if cast_is_legal(from, F32) && (to == Bool || cast_is_legal(F32, to)) => {
            Ok(e.cast(e.cast(x, F32), to))
        }
        _ => Err(Decline::Pass),
    }
}
