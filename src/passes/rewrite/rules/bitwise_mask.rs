//! BITWISE_NOT, and the other bitwise operators with a mask of one or two runs of ones.
//!
//! Clearing the low `k` bits of `x` is `floor(x / 2^k) * 2^k`, and the bits of one run are the
//! difference of two such values. OR and XOR follow from AND. Each sum joins numbers that have
//! no bit in common, so none overflows.

use crate::ir::OpKind::{BitwiseAnd, BitwiseNot, BitwiseOr, BitwiseXor};
use crate::ir::{DType, ValueId};
use crate::rewrite::emitter::{Apply, Call, Decline, Emitter, Lowered, Rule, When};

pub(super) const RULE: Rule = Rule {
    name: "bitwise-mask",
    summary: "a constant mask becomes shifts and differences",
    when: When::Emulating,
    kinds: &[BitwiseAnd, BitwiseNot, BitwiseOr, BitwiseXor],
    apply: Apply::Foreign(apply),
    examples: &[
        "%y: i32[2,3] = bitwise_not %x: i32[2,3]",
        "%y: i16[2,3] = bitwise_not %x: i16[2,3]",
        "%y: i32[4] = bitwise_and %x: i32[4], i32(31)",
        "%y: i32[4] = bitwise_and i32(-256), %x: i32[4]",
        "%y: i32[4] = bitwise_and %x: i32[4], i32(2147483647)",
        "%y: i32[4] = bitwise_and %x: i32[4], i32(0)",
        "%y: i32[4] = bitwise_or %x: i32[4], i32(-2147483647)",
        "%y: i32[4] = bitwise_xor %x: i32[4], i32(-2147483648)",
        "%y: i32[4] = bitwise_xor %x: i32[4], i32(-1)",
        "%y: i16[4] = bitwise_xor %x: i16[4], i16(2016)",
        "%y: i16[4] = bitwise_or %x: i16[4], i16(3855)",
    ],
};

/// Each costs four operators. Beyond this, going byte by byte is cheaper.
const MAX_EDGES: usize = 4;

fn apply(op: &Call, e: &Emitter<'_>) -> Lowered {
    if op.kind == BitwiseNot {
        return Ok(e.sub(-1, op.inputs[0]));
    }
    let [a, b] = op.operands();
    let masked = |x, mask| Some((x, e.scalar(mask)?)).filter(|_| e.dims(x) == op.dims);
    let (x, mask) = masked(a, b).or_else(|| masked(b, a)).ok_or(Decline::Pass)?;
    // Where a run of ones starts or ends, from the top. A negative mask has no last end.
    let edges: Vec<i64> =
        (0..32).rev().filter(|bit| (mask ^ (mask << 1)) >> bit & 1 == 1).collect();
    if edges.len() > MAX_EDGES {
        return Err(Decline::Pass);
    }
    let cleared = |bits: i64| clear_low_bits(x, bits, e);
    let runs = edges.rchunks(2).map(|run| match *run {
        [end, start] => e.sub(cleared(start), cleared(end)),
        _ => cleared(run[0]),
    });
    let both = runs.reduce(|sum, run| e.add(sum, run)).unwrap_or_else(|| e.mul(x, 0));
    Ok(match op.kind {
        BitwiseAnd => both,
        BitwiseOr => e.add(e.sub(x, both), mask),
        _ => e.add(e.sub(x, both), e.sub(mask, both)),
    })
}

fn clear_low_bits(x: ValueId, bits: i64, e: &Emitter<'_>) -> ValueId {
    match bits {
        0 => x,
        31 => e.mul(e.to(e.greater(0, x), DType::I32), i32::MIN),
        _ => e.mul(e.floor_shift(x, bits), 1i64 << bits),
    }
}
