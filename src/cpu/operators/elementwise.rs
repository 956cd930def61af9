//! Formulas for the operators that compute each element from those at the same position.

use super::exponential::{exp, tanh};
use crate::cpu::builder::{Builder, Unsupported};
use crate::cpu::expr::Expr;
use crate::cpu::helpers::Helper;
use crate::cpu::routine::Failure;
use crate::cpu::tensor::{Tensor, decode, encode, masked};
use crate::cpu::word::Type;
use crate::ir::{Attr, DType, NanMode, OpKind, OpView, data};

pub(super) fn ignores_nan(op: OpView<'_>) -> bool {
    op.attr.nan_mode() == Some(NanMode::Ignore)
}

pub(super) fn larger(op: OpView<'_>, a: Expr, b: Expr) -> Expr {
    match a.kind() {
        Type::F32 if ignores_nan(op) => Expr::call(Helper::MaxNumber, [a, b]),
        Type::F32 => Expr::call(Helper::MaxOrNan, [a, b]),
        _ => Expr::call(Helper::MaxI32, [a, b]),
    }
}

pub(super) fn smaller(op: OpView<'_>, a: Expr, b: Expr) -> Expr {
    match a.kind() {
        Type::F32 if ignores_nan(op) => Expr::call(Helper::MinNumber, [a, b]),
        Type::F32 => Expr::call(Helper::MinOrNan, [a, b]),
        _ => Expr::call(Helper::MinI32, [a, b]),
    }
}

/// TOSA 1.0 only moves and converts integers of more than 32 bits.
pub(super) fn require_narrow(tensor: &Tensor) -> Result<(), Unsupported> {
    if tensor.cell.loaded() == Type::I64 { Err(Unsupported::Type(tensor.dtype)) } else { Ok(()) }
}

pub(super) fn unary(code: &mut Builder<'_>, cells: &[Expr]) -> Result<Expr, Unsupported> {
    let (op, input) = (code.op, code.input(0));
    require_narrow(&input)?;
    let one = || Expr::float(1.0);
    let x = decode(input.dtype, cells[0].clone());
    let value = match op.kind {
        OpKind::Abs if input.dtype.is_float() => Expr::call(Helper::Abs, [x]),
        OpKind::Abs => Expr::call(Helper::AbsI32, [x]),
        OpKind::BitwiseNot | OpKind::LogicalNot => !x,
        OpKind::Ceil => Expr::call(Helper::Ceil, [x]),
        OpKind::Clamp => clamp(op, &input, x),
        OpKind::Clz => Expr::call(Helper::LeadingZeros, [x]),
        OpKind::Cos => Expr::call(Helper::Cos, [x]),
        OpKind::Erf => Expr::call(Helper::Erf, [x]),
        OpKind::Exp => exp(code, x),
        OpKind::Floor => Expr::call(Helper::Floor, [x]),
        // Newlib's has LiteRT's bits, which even the nearest float does not always have.
        OpKind::Log => Expr::call(Helper::Log, [x]),
        OpKind::Negate if input.dtype.is_float() => -x,
        OpKind::Negate if input.dtype == DType::I32 => Expr::call(Helper::SubI32, [0.into(), x]),
        OpKind::Negate => {
            let [input_zp, output_zp] = [1, 2].map(|index| code.parameter(index).zero_point());
            (input_zp + output_zp - x).clamp(input.bounds())
        }
        OpKind::Reciprocal => one() / x,
        OpKind::Rsqrt => one() / Expr::call(Helper::Sqrt, [x]),
        OpKind::Sigmoid => one() / (one() + exp(code, -x)),
        OpKind::Sin => Expr::call(Helper::Sin, [x]),
        _ => tanh(code, x),
    };
    Ok(encode(op.output().dtype, value))
}

fn clamp(op: OpView<'_>, input: &Tensor, x: Expr) -> Expr {
    let Attr::Clamp { min_val, max_val, .. } = &op.attr else { return x };
    let bits = [min_val, max_val].map(|bytes| data::element(input.dtype, bytes, 0).unwrap_or(0));
    if !input.dtype.is_float() {
        return x.clamp(bits.into());
    }
    let [least, greatest] = bits.map(|bits| decode(input.dtype, input.literal(bits)));
    smaller(op, larger(op, x, least), greatest)
}

pub(super) fn binary(code: &mut Builder<'_>, cells: &[Expr]) -> Result<Expr, Unsupported> {
    let (op, left) = (code.op, code.input(0));
    require_narrow(&left)?;
    let (is_i32, bits) = (left.dtype == DType::I32, left.dtype.bits());
    let [a, b] = [0, 1].map(|index| decode(left.dtype, cells[index].clone()));
    let value = match op.kind {
        OpKind::Add if is_i32 => Expr::call(Helper::AddI32, [a, b]),
        OpKind::Add => a + b,
        OpKind::Sub if is_i32 => Expr::call(Helper::SubI32, [a, b]),
        OpKind::Sub => a - b,
        OpKind::Mul if is_i32 => match code.parameter(2).read(0.into()) {
            Expr::Constant(_, 0) => Expr::call(Helper::MulI32, [a, b]),
            shift => round_shift(a.to(Type::I64) * b, shift),
        },
        OpKind::Mul => a * b,
        OpKind::IntDiv => {
            let (a, b) = (code.name("dividend", a), code.name("divisor", b));
            let overflows = a.clone().equal(i64::from(i32::MIN)) & b.clone().equal(-1);
            code.fail_if(b.clone().equal(0) | overflows, Failure::Division);
            Expr::call(Helper::DivI32, [a, b])
        }
        OpKind::Pow => Expr::call(Helper::Pow, [a, b]),
        OpKind::Maximum => larger(op, a, b),
        OpKind::Minimum => smaller(op, a, b),
        OpKind::BitwiseAnd | OpKind::LogicalAnd => a & b,
        OpKind::BitwiseOr | OpKind::LogicalOr => a | b,
        OpKind::BitwiseXor => a ^ b,
        OpKind::LogicalXor => a.unequal(b),
        OpKind::Equal => a.equal(b),
        OpKind::Greater => a.greater(b),
        OpKind::GreaterEqual => a.at_least(b),
        OpKind::LogicalLeftShift => Expr::call(Helper::ShiftLeft, [a, b]),
        OpKind::LogicalRightShift if is_i32 => Expr::call(Helper::ShiftRight, [a, b]),
        OpKind::LogicalRightShift => Expr::call(Helper::ShiftRight, [masked(a, bits), b]),
        _ if op.attr == (Attr::Shift { round: true }) => Expr::call(Helper::RoundShiftI32, [a, b]),
        _ => Expr::call(Helper::ShiftRightSigned, [a, b]),
    };
    Ok(encode(op.output().dtype, value))
}

/// Divides an `I64` by a power of two, and rounds a half up.
pub(super) fn round_shift(value: Expr, amount: Expr) -> Expr {
    Expr::call(Helper::RoundShiftI64, [value, amount])
}

/// The same of `a * b`, in 32 bits, for an amount from 33 to 63.
pub(super) fn round_shift_high(a: Expr, b: Expr, amount: Expr) -> Expr {
    Expr::call(Helper::RoundShiftI32, [Expr::call(Helper::MulHigh, [a, b]), amount - 32])
}

pub(super) fn select(_: &mut Builder<'_>, cells: &[Expr]) -> Result<Expr, Unsupported> {
    let otherwise = cells[2].clone().to(cells[1].kind());
    Ok(cells[0].clone().to(Type::Bool).select(cells[1].clone(), otherwise))
}
