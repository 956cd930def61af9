//! AND, OR and XOR of any two tensors, byte by byte.
//!
//! A TABLE has 256 entries, which is one for each pair of nibbles. So two tables and an addition
//! pack a nibble of each operand into an index, and a third looks up the result. Only as many
//! bytes are worked on as the operands' ranges need.

use crate::ir::DType::I8;
use crate::ir::OpKind::{BitwiseAnd, BitwiseOr, BitwiseXor};
use crate::ir::ValueId;
use crate::rewrite::emitter::{Apply, Call, Emitter, Lowered, Rule, When};

pub(super) const RULE: Rule = Rule {
    name: "bitwise",
    summary: "a bitwise operator is looked up nibble by nibble",
    when: When::Emulating,
    kinds: &[BitwiseAnd, BitwiseOr, BitwiseXor],
    apply: Apply::Foreign(apply),
    examples: &[
        "%y: i8[2,3] = bitwise_and %a: i8[2,3], %b: i8[2,3]",
        "%y: i8[2,3] = bitwise_or %a: i8[2,3], %b: i8[2,3]",
        "%y: i8[2,3] = bitwise_xor %a: i8[2,3], %b: i8[2,3]",
        "%y: i16[2,3] = bitwise_and %a: i16[2,3], %b: i16[2,3]",
        "%y: i32[2,3] = bitwise_or %a: i32[2,3], %b: i32[2,3]",
        "%y: i32[2,3] = bitwise_xor %a: i32[2,3], %b: i32[2,3]",
        "%y: i32[4] = bitwise_and %a: i32[4], i32(1431655765)",
        "%y: i16[4] = bitwise_xor i16[4](-32768, 255, 256, 21845), %b: i16[4]",
    ],
};

fn apply(op: &Call, e: &Emitter<'_>) -> Lowered {
    let [a, b] = op.operands();
    let combine = |a: i64, b: i64| match op.kind {
        BitwiseAnd => a & b,
        BitwiseOr => a | b,
        _ => a ^ b,
    };
    let count = Emitter::bytes_for(e.range(a).union(e.range(b)));
    let pairs = e.digits(a, I8, count).into_iter().zip(e.digits(b, I8, count));
    let digits: Vec<_> = pairs
        .enumerate()
        .map(|(place, (a, b))| {
            // Below the first digit 128 has been taken off, which flips the top bit.
            let flip = if place == 0 { 0 } else { -128 };
            byte(a, b, &|a, b| combine(a ^ flip, b ^ flip) ^ flip, e)
        })
        .collect();
    Ok(e.join(&digits, I8))
}

/// `combine` of two int8 tensors. It has to treat each bit by itself, and be symmetric.
fn byte(a: ValueId, b: ValueId, combine: &dyn Fn(i64, i64) -> i64, e: &Emitter<'_>) -> ValueId {
    let with_scalar = |x, other| {
        let scalar = e.scalar(other).filter(|_| e.count(other) == 1)?;
        Some(e.lookup(x, |x| combine(x, scalar)))
    };
    with_scalar(a, b).or_else(|| with_scalar(b, a)).unwrap_or_else(|| {
        let as_int8 = |bits: i64| i64::from(bits as i8);
        let nibble = |shift: u32| {
            let upper = e.lookup(a, |a| as_int8(a >> shift << 4));
            let lower = e.lookup(b, |b| b >> shift & 15);
            let at = |nibble: i64| as_int8(nibble << shift);
            e.lookup(e.add(upper, lower), |index| combine(at(index >> 4), at(index & 15)) & at(15))
        };
        e.to(e.add(nibble(4), nibble(0)), I8)
    })
}
