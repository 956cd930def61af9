//! CAST and RESCALE.

use super::elementwise::{map, round_shift};
use crate::cpu::builder::{Builder, Unsupported};
use crate::cpu::expr::Expr;
use crate::cpu::helpers::Helper;
use crate::cpu::word::Type;
use crate::ir::{Attr, DType, RoundingMode};

/// Between any two types, since front ends write more pairs than TOSA 1.0 has.
pub(super) fn cast(code: &mut Builder<'_>) -> Result<(), Unsupported> {
    if code.op.attr == (Attr::Cast { input_unsigned: true }) {
        code.drop_sign(0)?;
    }
    let (input, output) = (code.input(0), code.output(0));
    map(code, [&input], |_, [x]| match (input.dtype, output.dtype) {
        (_, DType::Bool) => x.to(Type::Bool),
        (DType::I32, DType::Bf16) => Expr::call(Helper::OddFloat, [x]),
        (_, to) if to.is_float() => x.to(Type::F32),
        (from, to) if from.is_float() => {
            let saturate = if to.bits() > 32 { Helper::SaturateI64 } else { Helper::SaturateI32 };
            let whole = Expr::call(saturate, [Expr::call(Helper::Rint, [x])]);
            if matches!(to, DType::I32 | DType::I64) { whole } else { whole.clamp(output.bounds()) }
        }
        // These two are narrower than their cells, so the store does not wrap them.
        (from, to @ (DType::I4 | DType::I48)) if from.bits() > to.bits() => {
            let sign = 1i64 << (to.bits() - 1);
            ((x.to(output.cell.loaded()) & (2 * sign - 1)) ^ sign) - sign
        }
        _ => x,
    });
    Ok(())
}

/// A value beyond the range that TOSA requires for the shift saturates.
pub(super) fn rescale(code: &mut Builder<'_>) -> Result<(), Unsupported> {
    let Attr::Rescale { rounding_mode, input_unsigned, output_unsigned, .. } = code.op.attr else {
        return Err(Unsupported::Operator);
    };
    if input_unsigned {
        [0, 3].into_iter().try_for_each(|buffer| code.drop_sign(buffer))?;
    }
    if output_unsigned {
        [4, code.output(0).buffer].into_iter().try_for_each(|buffer| code.drop_sign(buffer))?;
    }
    let (input, output) = (code.input(0), code.output(0));
    let [multiplier, shift, input_zp, output_zp] = [1, 2, 3, 4].map(|index| code.parameter(index));
    let zero = output_zp.zero_point().constant().ok_or(Unsupported::Operator)?;
    map(code, [&input, &multiplier, &shift], |code, [x, multiplier, shift]| {
        let value = code.name("value", x - input_zp.zero_point());
        let shift = code.name("amount", shift);
        let mut product = match value.kind() {
            Type::I64 => Expr::call(Helper::MulI64, [value.clone(), multiplier]),
            _ => value.clone().to(Type::I64) * multiplier,
        };
        if rounding_mode == RoundingMode::Double && value.kind() == Type::I32 {
            let away_from_zero = value.less(0).select((-1 << 30).into(), (1 << 30).into());
            product = product + shift.clone().greater(31).select(away_from_zero, 0.into());
        }
        let scaled = code.name("scaled", round_shift(product, shift));
        let (least, greatest) = output.bounds();
        scaled.clamp((least - zero, greatest - zero)).to(Type::I32) + zero
    });
    Ok(())
}
