//! Operators that compute each element from those at the same position.

use crate::cpu::builder::{Axis, Builder, Unsupported, merged};
use crate::cpu::expr::Expr;
use crate::cpu::helpers::Helper;
use crate::cpu::routine::Failure;
use crate::cpu::tensor::{Tensor, decode, encode};
use crate::cpu::word::Type;
use crate::ir::{Attr, DType, NanMode, OpKind, OpView, data};

/// Fills the result with what `compute` makes of the broadcast operands, all as memory holds them.
pub(super) fn map_cells<const N: usize>(
    code: &mut Builder<'_>,
    operands: [&Tensor; N],
    compute: impl FnOnce(&mut Builder<'_>, [Expr; N]) -> Expr,
) {
    let output = code.output(0);
    // Going forward, a result that is no wider overwrites only what has been read.
    for operand in operands {
        if operand.count() == output.count() && operand.cell.size() >= output.cell.size() {
            code.allow_in_place(operand);
        }
    }
    let rank = output.dims.len();
    let stride = |tensor: &Tensor, axis: usize| match (axis + tensor.dims.len()).checked_sub(rank) {
        Some(own) if tensor.dims[own] > 1 && tensor.baked.is_none() => tensor.strides()[own],
        _ => 0,
    };
    let axes = merged((0..rank).map(|axis| Axis {
        extent: output.dims[axis],
        strides: operands.iter().chain([&&output]).map(|tensor| stride(tensor, axis)).collect(),
    }));
    code.traverse(&axes, &vec![0; N + 1], |code, indices| {
        let cell = compute(code, std::array::from_fn(|n| operands[n].load(indices[n].clone())));
        code.store(&output, indices[N].clone(), cell);
    });
}

/// Like [`map_cells`], on numbers and bools.
pub(super) fn map<const N: usize>(
    code: &mut Builder<'_>,
    operands: [&Tensor; N],
    compute: impl FnOnce(&mut Builder<'_>, [Expr; N]) -> Expr,
) {
    let dtype = code.op.output().dtype;
    map_cells(code, operands, |code, cells| {
        let values = std::array::from_fn(|n| decode(operands[n].dtype, cells[n].clone()));
        encode(dtype, compute(code, values))
    });
}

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

pub(super) fn unary(code: &mut Builder<'_>) -> Result<(), Unsupported> {
    let (op, input) = (code.op, code.input(0));
    require_narrow(&input)?;
    let one = || Expr::float(1.0);
    map(code, [&input], |code, [x]| match op.kind {
        OpKind::Abs if input.dtype.is_float() => Expr::call(Helper::Abs, [x]),
        OpKind::Abs => Expr::call(Helper::AbsI32, [x]),
        OpKind::BitwiseNot | OpKind::LogicalNot => !x,
        OpKind::Ceil => Expr::call(Helper::Ceil, [x]),
        OpKind::Clamp => clamp(op, &input, x),
        OpKind::Clz => Expr::call(Helper::LeadingZeros, [x]),
        OpKind::Cos => Expr::call(Helper::Cos, [x]),
        OpKind::Erf => Expr::call(Helper::Erf, [x]),
        OpKind::Exp => Expr::call(Helper::Exp, [x]),
        OpKind::Floor => Expr::call(Helper::Floor, [x]),
        OpKind::Log => Expr::call(Helper::Log, [x]),
        OpKind::Negate if input.dtype.is_float() => -x,
        OpKind::Negate if input.dtype == DType::I32 => Expr::call(Helper::SubI32, [0.into(), x]),
        OpKind::Negate => {
            let [input_zp, output_zp] = [1, 2].map(|index| code.parameter(index).zero_point());
            (input_zp + output_zp - x).clamp(input.bounds())
        }
        OpKind::Reciprocal => one() / x,
        OpKind::Rsqrt => one() / Expr::call(Helper::Sqrt, [x]),
        OpKind::Sigmoid => one() / (one() + Expr::call(Helper::Exp, [-x])),
        OpKind::Sin => Expr::call(Helper::Sin, [x]),
        _ => Expr::call(Helper::Tanh, [x]),
    });
    Ok(())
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

pub(super) fn binary(code: &mut Builder<'_>) -> Result<(), Unsupported> {
    let (op, left, right) = (code.op, code.parameter(0), code.parameter(1));
    require_narrow(&left)?;
    let (is_i32, bits) = (left.dtype == DType::I32, left.dtype.bits());
    map(code, [&left, &right], |code, [a, b]| match op.kind {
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
        OpKind::LogicalRightShift => Expr::call(Helper::ShiftRight, [a & ((1 << bits) - 1), b]),
        _ if op.attr == (Attr::Shift { round: true }) => Expr::call(Helper::RoundShiftI32, [a, b]),
        _ => Expr::call(Helper::ShiftRightSigned, [a, b]),
    });
    Ok(())
}

/// Divides an `I64` by a power of two, and rounds a half up.
pub(super) fn round_shift(value: Expr, amount: Expr) -> Expr {
    Expr::call(Helper::RoundShiftI64, [value, amount])
}

pub(super) fn select(code: &mut Builder<'_>) -> Result<(), Unsupported> {
    let [condition, then, otherwise] = [0, 1, 2].map(|index| code.parameter(index));
    map_cells(code, [&condition, &then, &otherwise], |_, [condition, then, otherwise]| {
        condition.to(Type::Bool).select(then, otherwise)
    });
    Ok(())
}
