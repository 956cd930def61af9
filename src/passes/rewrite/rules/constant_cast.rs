//! A CAST of a constant is done now, so the NPU need not be able to do it. One that the NPU can
//! do stays, if the result would take more flash.

use crate::fold;
use crate::ir::OpKind;
use crate::rewrite::emitter::{Apply, Call, Decline, Emitter, Lowered, Rule, When};

pub(super) const RULE: Rule = Rule {
    name: "constant-cast",
    summary: "the cast of a constant is folded",
    when: When::ForNpu,
    kinds: &[OpKind::Cast],
    apply: Apply::Any(apply),
    examples: &[
        "%c: i8[4] = cast i32[4](127, 128, -129, 256)\n%y: i32[4] = mul %c, %x: i8[4], i8(0)",
        "%b: bool[4] = cast i16[4](0, 2, -1, 256)\n%c: i32[4] = cast %b\n%y: i32[4] = add %c, %x: i32[4]",
        "%y: i8[3] = cast f32[3](0.5, 1.5, -300.0)",
    ],
};

fn apply(cast: &Call, e: &Emitter<'_>) -> Lowered {
    if !e.is_constant(cast.inputs[0]) || e.is_staged() {
        return Err(Decline::Pass);
    }
    e.once(cast, || {
        let elements = e.view(cast, fold::evaluate).ok_or(Decline::Pass)?;
        Ok(e.constant(cast.dtype, &cast.dims, elements))
    })
}
