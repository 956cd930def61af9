//! Ranges of elementwise operators. `None` means that only the result's type bounds it.

use super::{Operand, Range};
use crate::ir::{Attr, DType, OpKind, OpView, RoundingMode};
use crate::spec::typed;

pub(super) fn range(op: OpView<'_>, operand: Operand<'_>) -> Option<Range> {
    use OpKind::*;
    let dtype = op.output().dtype;
    let unless_it_wraps = |range: Range| range.fits(dtype).then_some(range);
    let count = || operand(1)?.intersect(Range::new(0, i64::from(dtype.bits()) - 1));
    Some(match op.kind {
        Abs => operand(0)?.abs(),
        Add => operand(0)? + operand(1)?,
        Sub => operand(0)? - operand(1)?,
        Negate => (operand(2)? - (operand(0)? - operand(1)?)).clamp(Range::of_type(dtype)),
        Maximum => operand(0)?.combine(operand(1)?, i64::max),
        Minimum => operand(0)?.combine(operand(1)?, i64::min),
        Mul => {
            let (a, b) = (operand(0)?, operand(1)?);
            let product = if op.inputs[0] == op.inputs[1] { a.abs() * a.abs() } else { a * b };
            let shift = operand(2)?.intersect(Range::new(0, 63))?.single()?;
            let result = product.map(|it| round_shift(it.into(), shift));
            if shift == 0 { unless_it_wraps(result)? } else { result }
        }
        IntDiv => {
            let (a, b) = (operand(0)?, operand(1)?);
            let signs = [Range::new(i64::MIN, -1), Range::new(1, i64::MAX)];
            let divisors = signs.into_iter().filter_map(|sign| b.intersect(sign));
            divisors.map(|b| a.combine(b, i64::saturating_div)).reduce(Range::union)?
        }
        ArithmeticRightShift => match op.attr {
            Attr::Shift { round: true } => {
                operand(0)?.combine(count()?, |a, n| round_shift(a.into(), n))
            }
            _ => operand(0)?.combine(count()?, |a, n| a >> n),
        },
        LogicalLeftShift => {
            unless_it_wraps(operand(0)?.combine(count()?, |a, n| saturate(i128::from(a) << n)))?
        }
        LogicalRightShift => {
            unless_it_wraps(as_unsigned(operand(0)?, dtype)?.combine(count()?, |a, n| a >> n))?
        }
        BitwiseNot => operand(0)?.map(|a| !a),
        BitwiseAnd => and(operand(0)?, operand(1)?),
        BitwiseOr => and(operand(0)?.map(|a| !a), operand(1)?.map(|b| !b)).map(|it| !it),
        BitwiseXor => {
            let both = operand(0)?.union(operand(1)?);
            let mask = magnitude_mask(both);
            Range::new(if both.lo < 0 { !mask } else { 0 }, mask)
        }
        Clz => as_unsigned(operand(0)?, DType::I32)?.map(|a| (a as u32).leading_zeros().into()),
        LogicalNot => Range::exactly(1) - operand(0)?,
        LogicalAnd => operand(0)?.combine(operand(1)?, i64::min),
        LogicalOr => operand(0)?.combine(operand(1)?, i64::max),
        LogicalXor => (operand(0)? - operand(1)?).abs(),
        Equal => (operand(0)? - operand(1)?).abs().map(|distance| (distance == 0).into()),
        Greater => operand(0)?.combine(operand(1)?, |a, b| (a > b).into()),
        GreaterEqual => operand(0)?.combine(operand(1)?, |a, b| (a >= b).into()),
        Select => {
            let (condition, chosen, other) = (operand(0)?, operand(1)?, operand(2)?);
            match condition.single() {
                Some(0) => other,
                Some(_) => chosen,
                None => chosen.union(other),
            }
        }
        Cast if op.attr == (Attr::Cast { input_unsigned: true }) => return None,
        Cast if dtype == DType::Bool => operand(0)?.abs().map(|a| (a != 0).into()),
        Cast => unless_it_wraps(operand(0)?)?,
        Clamp => {
            let [lo, hi] = typed::Clamp::of(op)?.bounds()?;
            operand(0)?.clamp(Range::new(lo, hi))
        }
        Table => table(op, operand)?,
        Rescale => rescale(op, operand)?,
        _ => return None,
    })
}

fn saturate(value: i128) -> i64 {
    value.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

/// `value / 2^shift`, with halves rounded up.
fn round_shift(value: i128, shift: i64) -> i64 {
    saturate((value + (1 << shift >> 1)) >> shift)
}

/// The same bits read as unsigned numbers.
fn as_unsigned(range: Range, dtype: DType) -> Option<Range> {
    let modulus = (dtype.bits() <= 48).then(|| 1 << dtype.bits())?;
    Some(match range {
        Range { lo: 0.., .. } => range,
        Range { hi: ..0, .. } => range + Range::exactly(modulus),
        _ => Range::new(0, modulus - 1),
    })
}

/// Ones in every bit where some value of `range` differs from its sign.
fn magnitude_mask(range: Range) -> i64 {
    let magnitude = range.hi.max(!range.lo).max(0);
    (u64::MAX >> 1 >> (magnitude.leading_zeros() - 1)) as i64
}

/// AND only clears bits, so it cannot exceed an operand whose sign it keeps.
fn and(a: Range, b: Range) -> Range {
    match (a.lo >= 0, b.lo >= 0) {
        (true, true) => Range::new(0, a.hi.min(b.hi)),
        (true, false) => Range::new(0, a.hi),
        (false, true) => Range::new(0, b.hi),
        (false, false) => Range::new(!magnitude_mask(a.union(b)), a.hi.max(b.hi)),
    }
}

/// Spans the entries that the input can reach.
fn table(op: OpView<'_>, operand: Operand<'_>) -> Option<Range> {
    let table = op.input_values().nth(1)?;
    let input = operand(0)?.intersect(Range::of_type(table.dtype))?;
    let (reach, gain) = match table.dtype {
        DType::I8 => (input.map(|x| x + 128), 1),
        // An int16 table interpolates towards the next entry and adds seven fraction bits.
        DType::I16 => (Range::new((input.lo + 32768) >> 7, (input.hi + 32768 + 127) >> 7), 128),
        _ => return None,
    };
    let entries = if table.is_constant() {
        Range::spanning((reach.lo..=reach.hi).filter_map(|index| table.int(index as usize)))?
    } else {
        operand(1)?
    };
    Some(entries * Range::exactly(gain))
}

fn rescale(op: OpView<'_>, operand: Operand<'_>) -> Option<Range> {
    let Attr::Rescale { scale32, rounding_mode, input_unsigned, output_unsigned, .. } = op.attr
    else {
        return None;
    };
    let (from, to) = (op.input_values().next()?.dtype, op.output().dtype);
    let read = |index, dtype, unsigned| {
        if unsigned { as_unsigned(operand(index)?, dtype) } else { operand(index) }
    };
    let centred = read(0, from, input_unsigned)? - read(3, from, input_unsigned)?;
    let output_zp = read(4, to, output_unsigned)?;
    let (multipliers, shifts) = (op.input(1), op.input(2));
    if !multipliers.is_constant() || !shifts.is_constant() {
        return None;
    }
    let channel = |(multiplier, shift): (i64, i64)| {
        if multiplier < 0 || !(2..=62).contains(&shift) {
            return None;
        }
        let half = 1i64 << (shift - 1);
        let defined =
            if scale32 { centred.intersect(Range::new(-half, half - 1))? } else { centred };
        let product = |x: i64| i128::from(x) * i128::from(multiplier);
        let nudge: i128 = if scale32 && shift > 31 { 1 << 30 } else { 0 };
        Some(match rounding_mode {
            RoundingMode::Single => defined.map(|x| round_shift(product(x), shift)),
            RoundingMode::Double => {
                defined.map(|x| round_shift(product(x) + if x < 0 { -nudge } else { nudge }, shift))
            }
            _ => defined.map(|x| round_shift(product(x), shift)) + Range::new(-1, 1),
        })
    };
    let scaled = multipliers.ints().zip(shifts.ints()).filter_map(channel).reduce(Range::union)?;
    let whole = Range::of_type(to);
    if !output_unsigned {
        return Some((scaled + output_zp).clamp(whole));
    }
    // An unsigned result is stored, and later read, as the signed number with the same bits.
    let all = as_unsigned(whole, to)?;
    let result = (scaled + output_zp).clamp(all);
    [result, result - Range::exactly(all.hi + 1)].into_iter().find(|it| it.within(whole))
}
