//! Formulas for CAST and RESCALE.

use super::elementwise::{round_shift, round_shift_high};
use crate::cpu::builder::{Builder, Unsupported};
use crate::cpu::expr::Expr;
use crate::cpu::helpers::Helper;
use crate::cpu::tensor::{decode, encode, masked, wrapped};
use crate::cpu::word::Type;
use crate::ir::{Attr, DType, RoundingMode};

/// The value of an integer's bits, read without a sign.
fn unsigned(cell: Expr, dtype: DType) -> Result<Expr, Unsupported> {
    match dtype {
        DType::I8 | DType::I16 => Ok(masked(cell, dtype.bits())),
        _ => Err(Unsupported::Type(dtype)),
    }
}

/// Between any two types, since front ends write more pairs than TOSA 1.0 has.
pub(super) fn cast(code: &mut Builder<'_>, cells: &[Expr]) -> Result<Expr, Unsupported> {
    let (from, output) = (code.input(0).dtype, code.output(0));
    let x = match code.op.attr {
        Attr::Cast { input_unsigned: true } => unsigned(cells[0].clone(), from)?,
        _ => decode(from, cells[0].clone()),
    };
    let value = match output.dtype {
        DType::Bool => x.to(Type::Bool),
        DType::Bf16 if from == DType::I32 => Expr::call(Helper::OddFloat, [x]),
        to if to.is_float() => x.to(Type::F32),
        DType::I32 if from.is_float() => Expr::call(Helper::SaturateI32, [nearest(x)]),
        DType::I64 if from.is_float() => Expr::call(Helper::SaturateI64, [nearest(x)]),
        to if from.is_float() => {
            let saturate = if to.bits() > 32 { Helper::SaturateI64 } else { Helper::SaturateI32 };
            Expr::call(saturate, [nearest(x)]).clamp(output.bounds())
        }
        // These two are narrower than their cells, so the store does not wrap them.
        to @ (DType::I4 | DType::I48) if from.bits() > to.bits() => {
            wrapped(x.to(output.cell.loaded()), to.bits())
        }
        _ => x,
    };
    Ok(encode(output.dtype, value))
}

fn nearest(value: Expr) -> Expr {
    Expr::call(Helper::Rint, [value])
}

/// A value beyond the range that TOSA requires for the shift saturates.
pub(super) fn rescale(code: &mut Builder<'_>, cells: &[Expr]) -> Result<Expr, Unsupported> {
    let (
        Attr::Rescale { rounding_mode, input_unsigned, output_unsigned, .. },
        [x, multiplier, shift],
    ) = (&code.op.op.attr, cells)
    else {
        return Err(Unsupported::Operator);
    };
    let (from, output) = (code.input(0).dtype, code.output(0));
    let zero_point = |index, is_unsigned| {
        let operand = code.parameter(index);
        let point = if is_unsigned {
            unsigned(operand.load(0.into()), operand.dtype)?
        } else {
            operand.zero_point()
        };
        point.constant().ok_or(Unsupported::Operator)
    };
    let (input_zp, output_zp) = (zero_point(3, *input_unsigned)?, zero_point(4, *output_unsigned)?);
    let x = if *input_unsigned { unsigned(x.clone(), from)? } else { x.clone() };
    let (least, greatest) =
        if *output_unsigned { (0, (1 << output.dtype.bits()) - 1) } else { output.bounds() };

    let value = code.name("value", x - input_zp);
    let shift = code.name("amount", shift.clone());
    let is_double = *rounding_mode == RoundingMode::Double;
    let is_within = |index, range: std::ops::Range<i64>| {
        let operand = code.op.input(index);
        operand.is_constant() && operand.ints().all(|element| range.contains(&element))
    };
    let is_narrow = value.kind() == Type::I32 && is_within(1, 0..1 << 31);
    // The usual shifts leave nothing of the product's lower half but its rounding.
    let scaled = if is_narrow && is_double && is_within(2, 32..63) {
        let fraction = Expr::call(Helper::MulFraction, [value.clone(), multiplier.clone()]);
        let away_from_zero = Expr::call(Helper::AddI32, [fraction, value >> 31]);
        Expr::call(Helper::RoundShiftI32, [away_from_zero, shift - 31])
    } else if is_narrow && !is_double && is_within(2, 33..63) {
        round_shift_high(value, multiplier.clone(), shift)
    } else {
        // The multiplier has 31 bits, so these shifts bring any product back within 32.
        let fits = is_within(2, i64::from(from.bits()) + i64::from(from != DType::I32)..64);
        let scaled = round_shift(wide_product(value, multiplier, &shift, is_double), shift);
        if fits { scaled.to(Type::I32) } else { scaled }
    };
    let scaled = code.name("scaled", scaled);
    Ok(scaled.clamp((least - output_zp, greatest - output_zp)).to(Type::I32) + output_zp)
}

fn wide_product(value: Expr, multiplier: &Expr, shift: &Expr, is_double: bool) -> Expr {
    if value.kind() == Type::I64 {
        return Expr::call(Helper::MulI64, [value, multiplier.clone()]);
    }
    let product = value.clone().to(Type::I64) * multiplier;
    let away_from_zero = value.less(0).select((-1 << 30).into(), (1 << 30).into());
    if is_double {
        product + shift.clone().greater(31).select(away_from_zero, 0.into())
    } else {
        product
    }
}
