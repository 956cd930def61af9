//! An int16 MATMUL with its RESCALE, or an int8 MATMUL too large for Vela to transpose.
//!
//! Vela itself makes a MATMUL from MUL and REDUCE_SUM, and so does this. For int16 the right
//! operand goes in a byte at a time, so that 256 products fit int32. The int48 total is then kept
//! in three int32 limbs, and the RESCALE is worked out on those exactly.

use crate::DType;
use crate::ir::OpKind;
use crate::rewrite::emitter::{Apply, Call, Decline, Emitter, Lowered, Rule, When};
use crate::rewrite::spatial::{Products, Scale, scaled, with_rescale};

pub(super) const RULE: Rule = Rule {
    name: "matmul",
    summary: "MUL and REDUCE_SUM, with int48 held in int32 parts",
    when: When::Emulating,
    kinds: &[OpKind::MatMul, OpKind::Rescale],
    apply: Apply::Any(apply),
    examples: &[
        "%s: i48[2,3,4] = matmul %a: i16[2,3,5], %b: i16[2,5,4], i16(0), i16(0)
         %y: i16[2,3,4] = rescale %s, i16(23171), i8(31), i48(0), i16(0) {scale32 = false}",
        "%s: i48[1,2,2] = matmul %a: i16[1,2,300], %b: i16[1,300,2], i16(0), i16(0)
         %y: i8[1,2,2] = rescale %s, i16[2](16384, 32767), i8[2](42, 45), i48(0), i8(-5) {scale32 = false, per_channel = true}",
    ],
};

fn apply(op: &Call, e: &Emitter<'_>) -> Lowered {
    let applies = |op: &Call| op.kind == OpKind::MatMul && !e.is_native(op);
    with_rescale(op, e, applies, multiply)
}

fn multiply(op: &Call, scale: Option<&Scale>, e: &Emitter<'_>) -> Lowered {
    let [a, b, a_zp, b_zp] = op.operands();
    let (a_zp, b_zp) = e.scalar(a_zp).zip(e.scalar(b_zp)).ok_or(Decline::Pass)?;
    let products = Products::centred(e, [(a, a_zp), (e.transpose(b, &[0, 2, 1]), b_zp)]);
    match scale {
        Some(scale) if op.dtype == DType::I48 => Ok(products.wide(e)?.rescale(scale)),
        _ => Ok(scaled(e, products.narrow(e)?, scale)),
    }
}
