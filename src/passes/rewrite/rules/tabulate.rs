//! An elementwise operator that depends on a single int8 tensor has at most 256 cases.
//!
//! They are all evaluated here, through any elementwise steps with scalar constants that lie
//! between, and the result is looked up. That is how a quantized threshold becomes two operators.

use crate::fold::Element;
use crate::ir::DType::I8;
use crate::ir::OpKind::*;
use crate::ir::ValueId;
use crate::ranges::Range;
use crate::rewrite::emitter::{Apply, Call, Decline, Emitter, Lowered, Rule, When};

pub(super) const RULE: Rule = Rule {
    name: "tabulate",
    summary: "a function of one int8 tensor is looked up",
    when: When::Emulating,
    kinds: &[
        ArithmeticRightShift,
        BitwiseAnd,
        BitwiseNot,
        BitwiseOr,
        BitwiseXor,
        Cast,
        Equal,
        Greater,
        GreaterEqual,
        IntDiv,
        LogicalAnd,
        LogicalLeftShift,
        LogicalNot,
        LogicalOr,
        LogicalRightShift,
        LogicalXor,
        Select,
    ],
    apply: Apply::Foreign(apply),
    examples: &[
        "%w: i32[2,3] = rescale %x: i8[2,3], i32(1518500250), i8(20), i8(-5), i32(0)
         %y: bool[2,3] = greater %w, i32[1,1](20000)",
        "%w: i32[4] = cast %x: i8[4]\n%y: bool[4] = greater_equal i32(-128), %w",
        "%w: i32[4] = cast %x: i8[4]\n%y: bool[4] = equal %w, i32(7)",
        "%w: i32[4] = cast %x: i8[4]\n%y: bool[4] = greater %w, i32(300)",
        "%w: i32[4] = cast %x: i8[4]\n%y: i32[4] = intdiv %w, i32(-3)",
        "%y: i8[4] = bitwise_xor %x: i8[4], i8(90)",
        "%y: i8[4] = logical_right_shift i8(-100), %n: i8[4]",
        "%y: i8[4] = bitwise_not %x: i8[4]",
        "%y: bool[] = logical_not %x: bool[]",
        "%y: i8[4] = select %c: bool[4], i8(-3), i8(100)",
    ],
};

/// How many steps back the int8 tensor may lie.
const MAX_STEPS: usize = 6;

fn apply(op: &Call, e: &Emitter<'_>) -> Lowered {
    // No cast could widen the table's result that far.
    if op.dtype.bits() > 32 {
        return Err(Decline::Pass);
    }
    let (root, results) = cases(op, e, MAX_STEPS).ok_or(Decline::Pass)?;
    let defined = Range::spanning(results.iter().flatten().copied());
    let defined =
        defined.filter(|it| it.fits(I8) && e.dims(root) == op.dims).ok_or(Decline::Pass)?;
    let least = e.range(root).lo;
    Ok(e.lookup(root, |x| results[(x - least) as usize].unwrap_or(defined.lo)))
}

/// The int8 tensor that `op` depends on, and its result for each value in that tensor's range.
fn cases(op: &Call, e: &Emitter<'_>, steps: usize) -> Option<(ValueId, Vec<Option<i64>>)> {
    let operands = &op.inputs[..Element::arity(op.kind)?];
    let scalars: Vec<Option<i64>> = operands.iter().map(|&operand| e.scalar(operand)).collect();
    let mut varying = operands.iter().zip(&scalars).filter(|it| it.1.is_none()).map(|it| *it.0);
    let operand = varying.next().filter(|&first| varying.all(|other| other == first))?;
    let (root, arguments): (_, Vec<_>) = if e.dtype(operand) == I8 {
        let range = e.range(operand);
        (operand, (range.lo..=range.hi).map(Some).collect())
    } else {
        cases(&e.producer(operand)?, e, steps.checked_sub(1)?)?
    };
    e.view(op, |view| {
        let element = Element::of(view).filter(|it| !it.is_per_channel())?;
        let column = |scalar: &Option<i64>| match scalar {
            Some(_) => vec![*scalar; arguments.len()],
            None => arguments.clone(),
        };
        let columns: Vec<_> = scalars.iter().map(column).collect();
        Some((root, element.tabulate(&columns.iter().map(Vec::as_slice).collect::<Vec<_>>())))
    })
}
