//! Two casts become one where the first loses nothing and one of them is illegal for the U55.
//!
//! The second cast then sees the numbers that the first was given. An integer cast wraps them as
//! a direct cast would. A cast from a float saturates instead, so there the result has to hold them.

use crate::ir::DType::{self, *};
use crate::ir::OpKind;
use crate::rewrite::emitter::{Apply, Call, Decline, Emitter, Lowered, Rule, When};
use crate::spec;

pub(super) const RULE: Rule = Rule {
    name: "cast-chain",
    summary: "a chain of casts is shortened",
    when: When::ForNpu,
    kinds: &[OpKind::Cast],
    apply: Apply::Any(apply),
    examples: &[
        "%w: i32[2,3] = cast %x: i8[2,3]\n%y: i16[2,3] = cast %w",
        "%w: i32[4] = cast %x: i8[4]\n%y: i8[4] = cast %w",
        "%w: i32[4] = cast %x: i16[4]\n%y: i8[4] = cast %w",
        "%w: f32[4] = cast %x: i16[4]\n%y: i32[4] = cast %w",
        "%w: f32[4] = cast %x: bool[4]\n%y: bool[4] = cast %w",
    ],
};

fn apply(second: &Call, e: &Emitter<'_>) -> Lowered {
    let first = e.producer(second.inputs[0]).filter(|it| it.kind == OpKind::Cast);
    let first = first.ok_or(Decline::Pass)?;
    let (from, middle, to) = (first.from, first.dtype, second.dtype);
    let is_exact = holds(middle, from) && (middle.is_integer() || to == Bool || holds(to, from));
    // A narrowing from int16 is harmless here, so a graph that is legal stays as it is.
    let is_legal = from == I8 && middle == I16 && to != Bool || e.is_native(second);
    // A cast that TOSA lacks would be spliced into this same chain again.
    let exists = from == to || spec::cast_is_legal(from, to);
    if is_exact && exists && !is_legal {
        Ok(e.cast(first.inputs[0], to))
    } else {
        Err(Decline::Pass)
    }
}

/// Whether `outer` has every number of the integer type `inner`.
fn holds(outer: DType, inner: DType) -> bool {
    matches!(
        (inner, outer),
        (Bool, Bool | I8 | I16 | I32 | F16 | Bf16 | F32)
            | (I8, I8 | I16 | I32 | F16 | Bf16 | F32)
            | (I16, I16 | I32 | F32)
    )
}
