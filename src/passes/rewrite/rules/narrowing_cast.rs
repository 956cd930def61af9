//! TOSA's narrowing CAST keeps the low bits, and the U55's saturates.
//!
//! So the value is first brought into range, by taking off the nearest multiple of 2^bits. If its
//! range shows that it fits already, only the width changes.

use crate::ir::DType::{I8, I16, I32};
use crate::ir::OpKind;
use crate::rewrite::emitter::{Apply, Call, Decline, Emitter, Lowered, Rule, When};

pub(super) const RULE: Rule = Rule {
    name: "narrowing-cast",
    summary: "the low bits are kept by arithmetic",
    when: When::Emulating,
    kinds: &[OpKind::Cast],
    apply: Apply::Foreign(apply),
    examples: &[
        "%y: i8[2,3] = cast %x: i32[2,3]",
        "%y: i16[2,3] = cast %x: i32[2,3]",
        "%y: i8[2,3] = cast %x: i16[2,3]",
        "%p: i32[4] = mul %a: i8[4], %b: i8[4], i8(0)\n%y: i16[4] = cast %p",
    ],
};

fn apply(cast: &Call, e: &Emitter<'_>) -> Lowered {
    let [x] = cast.operands();
    match (cast.from, cast.dtype) {
        (I16 | I32, I8 | I16) => Ok(e.wrap(x, cast.dtype.bits())),
        _ => Err(Decline::Pass),
    }
}
