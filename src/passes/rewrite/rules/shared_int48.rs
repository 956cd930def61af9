//! An int16 convolution that several RESCALEs read is run once for each.
//!
//! Its int48 sums exist only in the NPU's accumulators, where a single RESCALE can reach them.

use crate::ir::DType::I48;
use crate::ir::OpKind;
use crate::rewrite::emitter::{Apply, Call, Emitter, Lowered, Rule, When};
use crate::rewrite::spatial::{is_convolution, scaled, with_rescale};

pub(super) const RULE: Rule = Rule {
    name: "shared-int48",
    summary: "an int16 convolution is repeated for each RESCALE that reads it",
    when: When::Emulating,
    kinds: &[OpKind::Rescale],
    apply: Apply::Any(apply),
    examples: &[
        "%s: i48[1,2,2,1] = conv2d %x: i16[1,2,2,2], i8[1,1,1,2](100, -3), i48(7), i16(0), i8(0) {acc_type = i48}
         %a: i16[1,2,2,1] = rescale %s, i16(23170), i8(21), i48(0), i16(0) {scale32 = false}
         %b: i16[1,2,2,1] = rescale %s, i16(20000), i8(25), i48(0), i16(0) {scale32 = false}
         %y: i16[2,2,2,1] = concat %a, %b {axis = 0}",
    ],
};

fn apply(op: &Call, e: &Emitter<'_>) -> Lowered {
    let applies =
        |op: &Call| is_convolution(op) && op.dtype == I48 && e.is_read_otherwise(op.outputs[0]);
    with_rescale(op, e, applies, |op, scale, e| {
        Ok(scaled(e, e.op(op.kind, op.attr.clone(), &op.inputs, I48), scale))
    })
}
