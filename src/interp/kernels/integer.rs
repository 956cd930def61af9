//! Elementwise operators on integers and bools.

use super::walk::broadcast;
use super::{Call, Computed, Failure, limits, wrap, zero_point};
use crate::ir::{Attr, DType, OpKind, data};

/// A binary operator that is defined for every pair of cells.
pub(super) fn total(call: &Call<'_>, f: impl Fn(i32, i32) -> i32) -> Computed {
    let [a, b] = [0, 1].map(|i| broadcast(&call[i], call.shape));
    call.narrow(a.iter().zip(b.iter()).map(|(&a, &b)| f(a, b)).collect())
}

pub(super) fn partial(call: &Call<'_>, f: impl Fn(i32, i32) -> Result<i32, String>) -> Computed {
    let [a, b] = [0, 1].map(|i| broadcast(&call[i], call.shape));
    call.try_collect(a.iter().zip(b.iter()).map(|(&a, &b)| f(a, b)))
}

/// Like [`partial`] for an `f` that gives the result, and a word that is negative if it overflows.
/// With no early exit, the loop is vectorised.
fn flagged(call: &Call<'_>, sign: char, f: impl Fn(i32, i32) -> (i32, i32)) -> Computed {
    let [a, b] = [0, 1].map(|i| broadcast(&call[i], call.shape));
    let (mut cells, mut flags) = (vec![0; a.len()], 0);
    for (cell, (&a, &b)) in cells.iter_mut().zip(a.iter().zip(b.iter())) {
        let (result, flag) = f(a, b);
        (*cell, flags) = (result, flags | flag);
    }
    if flags >= 0 {
        return call.narrow(cells);
    }
    partial(call, |a, b| if f(a, b).1 < 0 { Err(overflow(a, sign, b)) } else { Ok(0) })
}

#[cold]
pub(super) fn overflow(a: i32, sign: char, b: i32) -> String {
    format!("{a} {sign} {b} overflows i32")
}

/// ADD, SUB and INTDIV, which exist only for int32.
pub(super) fn checked(call: &Call<'_>) -> Computed {
    match call.op.kind {
        OpKind::Add => flagged(call, '+', |a, b| {
            let sum = a.wrapping_add(b);
            (sum, (a ^ sum) & (b ^ sum))
        }),
        OpKind::Sub => flagged(call, '-', |a, b| {
            let difference = a.wrapping_sub(b);
            (difference, (a ^ b) & (a ^ difference))
        }),
        _ => partial(call, |a, b| match b {
            0 => Err(format!("{a} is divided by zero")),
            _ => a.checked_div(b).ok_or_else(|| overflow(a, '/', b)),
        }),
    }
}

pub(super) fn mul(call: &Call<'_>) -> Computed {
    let (dtype, shift) = (call[0].dtype(), call[2].cell(0));
    let greatest_shift = if dtype == DType::I32 { 63 } else { 0 };
    match shift {
        0 if call.options.forbid_wrapping => {
            partial(call, |a, b| a.checked_mul(b).ok_or_else(|| overflow(a, '*', b)))
        }
        0 => total(call, i32::wrapping_mul),
        _ if (0..=greatest_shift).contains(&shift) => partial(call, |a, b| {
            // Halving last keeps the rounding term from overflowing at a shift of 63.
            let scaled = (((i64::from(a) * i64::from(b)) >> (shift - 1)) + 1) >> 1;
            scaled.try_into().map_err(|_| format!("{a} * {b} >> {shift} overflows i32"))
        }),
        _ => Err(Failure::whole(format!("the shift {shift} is outside 0 to {greatest_shift}"))),
    }
}

pub(super) fn shift(call: &Call<'_>) -> Computed {
    let (dtype, bits) = (call.dtype(), call.dtype().bits());
    let round = matches!(call.op.attr, Attr::Shift { round: true });
    let (kind, forbid_wrapping) = (call.op.kind, call.options.forbid_wrapping);
    partial(call, |value, amount| {
        if !(0..bits as i32).contains(&amount) {
            return Err(format!("the shift {amount} is outside 0 to {}", bits - 1));
        }
        let value = i64::from(value);
        let shifted = match kind {
            OpKind::LogicalLeftShift => {
                let exact = value << amount;
                if forbid_wrapping && wrap(exact, bits) != exact {
                    return Err(format!("{value} << {amount} overflows {dtype}"));
                }
                exact
            }
            OpKind::LogicalRightShift => (value & ((1 << bits) - 1)) >> amount,
            _ if round && amount > 0 => (value >> amount) + (value >> (amount - 1) & 1),
            _ => value >> amount,
        };
        Ok(wrap(shifted, bits) as i32)
    })
}

pub(super) fn abs(call: &Call<'_>) -> Computed {
    let abs = |&a: &i32| a.checked_abs().ok_or_else(|| format!("|{a}| overflows i32"));
    call.try_collect(call[0].narrow().iter().map(abs))
}

pub(super) fn negate(call: &Call<'_>) -> Computed {
    let (input_zp, output_zp) = (zero_point(&call[1])?, zero_point(&call[2])?);
    let (least, greatest) = limits(call.dtype());
    call.try_collect(call[0].narrow().iter().map(|&a| {
        let negated = (a - input_zp).checked_neg().ok_or_else(|| overflow(0, '-', a))?;
        Ok((negated + output_zp).clamp(least as i32, greatest as i32))
    }))
}

pub(super) fn clamp(call: &Call<'_>) -> Computed {
    let [low, high] =
        clamp_bounds(call).map(|bound| bound.clamp(i32::MIN.into(), i32::MAX.into()) as i32);
    call.map(|a| a.max(low).min(high))
}

/// CLAMP's two bounds: integers, or the bit patterns of floats.
pub(super) fn clamp_bounds(call: &Call<'_>) -> [i64; 2] {
    let Attr::Clamp { min_val, max_val, .. } = &call.op.attr else { return [0; 2] };
    [min_val, max_val].map(|bytes| data::element(call.op.output().dtype, bytes, 0).unwrap_or(0))
}
