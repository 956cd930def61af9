//! A bool is stored as 0 or 1, so a cast from it changes only the width. A cast to it is a test
//! against zero.

use crate::ir::DType::Bool;
use crate::ir::OpKind;
use crate::rewrite::emitter::{Apply, Call, Decline, Emitter, Lowered, Rule, When};

pub(super) const RULE: Rule = Rule {
    name: "bool-cast",
    summary: "bool is held as 0 or 1",
    when: When::Emulating,
    kinds: &[OpKind::Cast],
    apply: Apply::Any(apply),
    examples: &[
        "%y: i8[2,3] = cast %x: bool[2,3]",
        "%y: i32[2,3] = cast %x: bool[2,3]",
        "%y: bool[2,3] = cast %x: i8[2,3]",
        "%y: bool[2,3] = cast %x: i16[2,3]",
        "%y: bool[2,3] = cast %x: i32[2,3]",
        "%a: i32[4] = abs %x: i32[4]\n%y: bool[4] = cast %a",
    ],
};

fn apply(cast: &Call, e: &Emitter<'_>) -> Lowered {
    match (cast.from, cast.dtype) {
        (Bool, to) if to.is_integer() => Ok(cast.inputs[0]),
        (from, Bool) if from.is_integer() => Ok(e.nonzero(cast.inputs[0])),
        _ => Err(Decline::Pass),
    }
}
