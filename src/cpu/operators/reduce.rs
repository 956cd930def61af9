//! Reductions along one axis.

use super::elementwise::{ignores_nan, larger, require_narrow, smaller};
use crate::cpu::builder::{Builder, Unsupported};
use crate::cpu::expr::Expr;
use crate::cpu::helpers::Helper;
use crate::cpu::tensor::{Tensor, masked};
use crate::cpu::word::Type;
use crate::ir::{DType, OpKind, OpView};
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

/// Floats are summed in order, as LiteRT does. Narrow ones are summed and multiplied as `f32`,
/// and rounded once.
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
    let count = input.dims[1];
    let is_long_row = input.dtype == DType::F32 && input.dims[2] == 1 && count >= 32;
    let spare_bits =
        if input.dtype.is_float() { 0 } else { 31u32.saturating_sub(input.dtype.bits()) };
    code.nest(&[("i", output.dims[0]), ("j", output.dims[1])], |code, position| {
        let element = |k: &Expr| input.read(input.at([&position[0], k, &position[1]]));
        let winner = if spare_bits > 0 && count <= 1 << spare_bits {
            least_key(code, count, spare_bits, element)
        } else {
            let best = code.variable("best", extreme(op, &input, false));
            let winner = code.variable("winner", if is_long_row { count } else { 0 }.into());
            let search = if is_long_row { first_of_greatest } else { last_record };
            search(code, count, [&best, &winner], &element);
            winner
        };
        code.write(&output, output.at(position), winner);
    });
    Ok(())
}

/// Each integer, negated, goes above the `bits` of its position, so that one minimum finds both.
fn least_key(
    code: &mut Builder<'_>,
    count: i64,
    bits: u32,
    element: impl Fn(&Expr) -> Expr,
) -> Expr {
    let least = code.variable("least", i64::from(i32::MAX).into());
    code.repeat("k", count, |code, k| {
        let key = element(&k) * (-1 << bits) + k;
        code.set(&least, Expr::call(Helper::MinI32, [least.clone(), key]));
    });
    masked(least, bits)
}

/// One pass. Helium can do several rows of integers at once.
fn last_record(
    code: &mut Builder<'_>,
    count: i64,
    [best, winner]: [&Expr; 2],
    element: &dyn Fn(&Expr) -> Expr,
) {
    let op = code.op;
    code.repeat("k", count, |code, k| {
        let value = code.name("value", element(&k));
        let wins = value.clone().greater(best);
        if value.kind() != Type::F32 {
            code.set(winner, wins.select(k, winner.clone()));
            return code.set(best, larger(op, best.clone(), value));
        }
        let is_nan = |value: &Expr| Expr::call(Helper::IsNan, [value.clone()]);
        let (nan, number) = if ignores_nan(op) { (best, &value) } else { (&value, best) };
        // How often random values set a new record.
        let share = (1.0 + (count as f64).ln()) / count as f64;
        code.when(wins | (is_nan(nan) & !is_nan(number)), share, |code| {
            code.set(best, value);
            code.set(winner, k);
        });
    });
}

/// Two passes over floats, in each of which Helium can take several at once. `winner` starts as
/// `count`, and stays so if the greatest is a NaN.
fn first_of_greatest(
    code: &mut Builder<'_>,
    count: i64,
    [best, winner]: [&Expr; 2],
    element: &dyn Fn(&Expr) -> Expr,
) {
    let op = code.op;
    code.repeat("k", count, |code, k| code.set(best, larger(op, best.clone(), element(&k))));
    let first = |code: &mut Builder<'_>, is_it: &dyn Fn(Expr) -> Expr| {
        code.repeat("k", count, |code, k| {
            let candidate = is_it(element(&k)).select(k, count.into());
            code.set(winner, smaller(op, winner.clone(), candidate));
        });
    };
    first(code, &|value| value.equal(best));
    code.when(winner.clone().equal(count), 0.0, |code| {
        first(code, &|value| Expr::call(Helper::IsNan, [value]));
    });
}
