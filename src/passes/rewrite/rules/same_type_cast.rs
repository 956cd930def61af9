//! A CAST to the type a value already has is no TOSA operator, and Vela fails on it.
//!
//! If it joined an input to an output, the emitter leaves an IDENTITY, which Vela compiles.

use crate::ir::OpKind;
use crate::rewrite::emitter::{Apply, Call, Decline, Emitter, Lowered, Rule, When};

pub(super) const RULE: Rule = Rule {
    name: "same-type-cast",
    summary: "a cast that changes nothing is removed",
    when: When::Always,
    kinds: &[OpKind::Cast],
    apply: Apply::Any(apply),
    examples: &[
        "%y: i32[2,3] = cast %x: i32[2,3]",
        "%c: i8[4] = cast %x: i8[4]\n%y: i16[4] = cast %c",
        "%y: bool[] = cast %x: bool[]",
    ],
};

fn apply(cast: &Call, _: &Emitter<'_>) -> Lowered {
    if cast.from == cast.dtype { Ok(cast.inputs[0]) } else { Err(Decline::Pass) }
}
