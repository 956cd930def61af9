//! TOSA has no RESCALE from int32 or int48 to an unsigned type, but converters write one.
//!
//! An unsigned value is its signed twin plus half the range, and saturates where the twin does. So
//! the sums are scaled to the twin, and a second RESCALE only moves the zero point. An int16 may
//! have no zero point, so there the half is subtracted in int32.

use crate::edit::{Build, Rescale};
use crate::ir::DType::{I8, I16, I32, I48};
use crate::ir::{Attr, OpKind};
use crate::rewrite::emitter::{Apply, Call, Decline, Emitter, Lowered, Rule, When};

pub(super) const RULE: Rule = Rule {
    name: "unsigned-rescale",
    summary: "a RESCALE from a wide type to an unsigned one is split in two",
    when: When::Always,
    kinds: &[OpKind::Rescale],
    apply: Apply::Any(apply),
    examples: &[
        "%y: i8[8] = rescale %x: i32[8], i32(1073741824), i8(31), i32(0), i8(-128) {output_unsigned = true}",
        "%y: i8[8] = rescale %x: i32[8], i32(1518500250), i8(33), i32(0), i8(3) {output_unsigned = true}",
        "%y: i16[8] = rescale %x: i32[8], i32(1073741824), i8(31), i32(0), i16(-32768) {output_unsigned = true}",
        "%y: i16[8] = rescale %x: i32[8], i32(1073741824), i8(31), i32(0), i16(0) {output_unsigned = true}",
    ],
};

fn apply(op: &Call, e: &Emitter<'_>) -> Lowered {
    let mut signed = op.attr.clone();
    let (Attr::Rescale { output_unsigned: unsigned @ true, .. }, I32 | I48, I8 | I16) =
        (&mut signed, op.from, op.dtype)
    else {
        return Err(Decline::Pass);
    };
    *unsigned = false;
    let [sums, multiplier, shift, input_zp, output_zp] = op.operands();
    let half = 1i64 << (op.dtype.bits() - 1);
    let zero_point = e.scalar(output_zp).ok_or(Decline::Pass)?.rem_euclid(2 * half);
    let scale = |dtype, zero_point| {
        let operands = [sums, multiplier, shift, input_zp, e.parameter(dtype, zero_point)];
        e.op(OpKind::Rescale, signed.clone(), &operands, dtype)
    };
    let twin = if op.dtype == I8 || zero_point == half {
        scale(op.dtype, zero_point - half)
    } else {
        let mut graph = e.build();
        let wide = scale(I32, 0);
        let [zero, top, half] = [0, 2 * half - 1, half].map(|bound| graph.scalar_like(wide, bound));
        let raised = graph.maximum(wide, zero);
        let clipped = graph.minimum(raised, top);
        let centred = graph.sub(clipped, half);
        graph.rescale(centred, I16, &Rescale::default())
    };
    let how = Rescale { output_zp: half, output_unsigned: true, ..Rescale::default() };
    Ok(e.build().rescale(twin, op.dtype, &how))
}
