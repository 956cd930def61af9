//! Reductions along one axis.

use super::elementwise::{ignores_nan, larger, require_narrow, smaller};
use crate::cpu::builder::{Builder, Unsupported};
use crate::cpu::expr::Expr;
use crate::cpu::helpers::Helper;
use crate::cpu::tensor::Tensor;
use crate::cpu::word::Type;
use crate::ir::{OpKind, OpView};
use crate::spec;

/// Where a search for the maximum starts, or with `top` one for the minimum.
pub(super) fn extreme(op: OpView<'_>, input: &Tensor, top: bool) -> Expr {
    match (input.dtype.is_float(), top) {
        (true, _) if ignores_nan(op) => Expr::float(f32::NAN),
        (true, true) => Expr::float(f32::INFINITY),
        (true, false) => Expr::float(f32::NEG_INFINITY),
        (false, true) => input.bounds().1.into(),
        (false, false) => input.bounds().0.into(),
    }
}

/// The operand as `[before, axis, after]`, and the result as `[before, after]`.
fn around_axis(code: &Builder<'_>) -> Result<(Tensor, Tensor), Unsupported> {
    let (input, axis) = (code.input(0), spec::axis(code.op).ok_or(Unsupported::Operator)?);
    require_narrow(&input)?;
    let (before, after) = (input.dims[..axis].iter().product(), input.strides()[axis]);
    Ok((input.shaped(&[before, input.dims[axis], after]), code.output(0).shaped(&[before, after])))
}

/// Narrow floats are summed and multiplied as `f32`, and rounded once.
pub(super) fn fold(code: &mut Builder<'_>) -> Result<(), Unsupported> {
    let (op, (input, output)) = (code.op, around_axis(code)?);
    let initial = match op.kind {
        OpKind::ReduceAll => Expr::Constant(Type::Bool, 1),
        OpKind::ReduceAny => Expr::Constant(Type::Bool, 0),
        OpKind::ReduceMax => extreme(op, &input, false),
        OpKind::ReduceMin => extreme(op, &input, true),
        OpKind::ReduceProduct => Expr::float(1.0),
        _ if input.dtype.is_float() => Expr::float(0.0),
        _ => 0.into(),
    };
    code.nest(&[("i", output.dims[0]), ("j", output.dims[1])], |code, position| {
        let result = code.variable("result", initial);
        code.repeat("k", input.dims[1], |code, k| {
            let (so_far, value) =
                (result.clone(), input.read(input.at([&position[0], &k, &position[1]])));
            let combined = match op.kind {
                OpKind::ReduceAll => so_far & value,
                OpKind::ReduceAny => so_far | value,
                OpKind::ReduceMax => larger(op, so_far, value),
                OpKind::ReduceMin => smaller(op, so_far, value),
                OpKind::ReduceProduct => so_far * value,
                _ if input.dtype.is_float() => so_far + value,
                _ => Expr::call(Helper::AddI32, [so_far, value]),
            };
            code.set(&result, combined);
        });
        code.write(&output, output.at(position), result);
    });
    Ok(())
}

/// The first of equal maxima wins. So does the first NaN, unless NaN is ignored.
pub(super) fn argmax(code: &mut Builder<'_>) -> Result<(), Unsupported> {
    let (op, (input, output)) = (code.op, around_axis(code)?);
    let is_nan = |value: &Expr| Expr::call(Helper::IsNan, [value.clone()]);
    // How often random values set a new record. For integers, compilers do not branch.
    let records = (1.0 + (input.dims[1] as f64).ln()) / input.dims[1] as f64;
    let share = if input.dtype.is_float() { records } else { 1.0 };
    code.nest(&[("i", output.dims[0]), ("j", output.dims[1])], |code, position| {
        let best = code.variable("best", extreme(op, &input, false));
        let winner = code.variable("winner", 0.into());
        code.repeat("k", input.dims[1], |code, k| {
            let value = code.name("value", input.read(input.at([&position[0], &k, &position[1]])));
            let mut wins = value.clone().greater(&best);
            if input.dtype.is_float() {
                let (nan, number) = if ignores_nan(op) { (&best, &value) } else { (&value, &best) };
                wins = wins | (is_nan(nan) & !is_nan(number));
            }
            code.when(wins, share, |code| {
                code.set(&best, value);
                code.set(&winner, k);
            });
        });
        code.write(&output, output.at(position), winner);
    });
    Ok(())
}
