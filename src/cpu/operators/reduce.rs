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
    let is_few_long_rows = output.count() < 4 && input.dims[1] >= 32;
    code.nest(&[("i", output.dims[0]), ("j", output.dims[1])], |code, position| {
        let best = code.variable("best", extreme(op, &input, false));
        let element = |k: &Expr| input.read(input.at([&position[0], k, &position[1]]));
        let winner = match input.dtype.is_float() {
            false if is_few_long_rows => first_of_greatest(code, input.dims[1], &best, element),
            _ => last_record(code, input.dims[1], &best, element),
        };
        code.write(&output, output.at(position), winner);
    });
    Ok(())
}

/// One pass. Helium can do several rows of integers at once.
fn last_record(
    code: &mut Builder<'_>,
    count: i64,
    best: &Expr,
    element: impl Fn(&Expr) -> Expr,
) -> Expr {
    let (op, winner) = (code.op, code.variable("winner", 0.into()));
    code.repeat("k", count, |code, k| {
        let value = code.name("value", element(&k));
        let wins = value.clone().greater(best);
        if value.kind() != Type::F32 {
            code.set(&winner, wins.select(k, winner.clone()));
            return code.set(best, larger(op, best.clone(), value));
        }
        let is_nan = |value: &Expr| Expr::call(Helper::IsNan, [value.clone()]);
        let (nan, number) = if ignores_nan(op) { (best, &value) } else { (&value, best) };
        // How often random values set a new record.
        let share = (1.0 + (count as f64).ln()) / count as f64;
        code.when(wins | (is_nan(nan) & !is_nan(number)), share, |code| {
            code.set(best, value);
            code.set(&winner, k);
        });
    });
    winner
}

/// Two passes over integers, in each of which Helium can take several at once.
fn first_of_greatest(
    code: &mut Builder<'_>,
    count: i64,
    best: &Expr,
    element: impl Fn(&Expr) -> Expr,
) -> Expr {
    let (op, winner) = (code.op, code.variable("winner", count.into()));
    code.repeat("k", count, |code, k| code.set(best, larger(op, best.clone(), element(&k))));
    code.repeat("k", count, |code, k| {
        let candidate = element(&k).equal(best).select(k, count.into());
        code.set(&winner, smaller(op, winner.clone(), candidate));
    });
    winner
}
