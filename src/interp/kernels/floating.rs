//! Operators on floats, other than sums of products. Subnormals are kept.
//!
//! Each computes in `f64` and rounds once. `libm` makes the result the same on every machine.

use super::integer::{clamp_bounds, partial, total};
use super::reduce::lines;
use super::{Call, Computed};
use crate::interp::float::{load, store};
use crate::ir::{NanMode, OpKind};

pub(super) fn arithmetic(call: &Call<'_>) -> Computed {
    let (format, kind) = (call.format(), call.op.kind);
    total(call, |a, b| {
        let (a, b) = (load(a), load(b));
        store(format.round(match kind {
            OpKind::Add => a + b,
            OpKind::Sub => a - b,
            _ => a * b,
        }))
    })
}

pub(super) fn pow(call: &Call<'_>) -> Computed {
    let format = call.format();
    partial(call, |base, exponent| {
        let (base, exponent) = (load(base), load(exponent));
        let is_finite = base.is_finite() && exponent.is_finite();
        match is_finite && (base > 0.0 || base == 0.0 && exponent > 0.0) {
            true => Ok(store(format.round(libm::pow(base, exponent)))),
            false => Err(format!("{base} has no power of {exponent}")),
        }
    })
}

pub(super) fn unary(call: &Call<'_>) -> Computed {
    use OpKind::*;
    let function: fn(f64) -> f64 = match call.op.kind {
        Abs => f64::abs,
        Ceil => f64::ceil,
        Cos => libm::cos,
        Erf => libm::erf,
        Exp => libm::exp,
        Floor => f64::floor,
        Log => libm::log,
        Negate => |x| -x,
        Reciprocal => f64::recip,
        Rsqrt => |x| x.sqrt().recip(),
        Sigmoid => |x| (1.0 + libm::exp(-x)).recip(),
        Sin => libm::sin,
        _ => libm::tanh,
    };
    let format = call.format();
    call.map(|x| store(format.round(function(load(x)))))
}

pub(super) fn compare(call: &Call<'_>) -> Computed {
    let holds = match call.op.kind {
        OpKind::Equal => f64::eq,
        OpKind::Greater => f64::gt,
        _ => f64::ge,
    };
    total(call, |a, b| holds(&load(a), &load(b)).into())
}

pub(super) fn clamp(call: &Call<'_>) -> Computed {
    let [low, high] = clamp_bounds(call).map(|bits| store(call.format().decode(bits)));
    let (greater, lesser) = (greater(call), lesser(call));
    call.map(|x| lesser(greater(x, low), high))
}

pub(super) fn product(call: &Call<'_>) -> Computed {
    let format = call.format();
    call.narrow(lines(call).map(|line| store(format.round(line.map(load).product()))).collect())
}

/// The first of equal maxima wins, and so does the first NaN unless NaN is ignored.
pub(super) fn argmax(call: &Call<'_>) -> Computed {
    let greater = greater(call);
    let better = |best: (i32, i32), next: (i32, i32)| match greater(best.1, next.1) == best.1 {
        true => best,
        false => next,
    };
    call.narrow(lines(call).filter_map(|line| Some((0..).zip(line).reduce(better)?.0)).collect())
}

/// The specification's `apply_max_s` on cells.
pub(super) fn greater(call: &Call<'_>) -> impl Fn(i32, i32) -> i32 + use<> {
    let nan_mode = call.op.attr.nan_mode();
    move |a, b| pick(a, b, load(a) >= load(b), nan_mode)
}

/// The specification's `apply_min_s` on cells.
pub(super) fn lesser(call: &Call<'_>) -> impl Fn(i32, i32) -> i32 + use<> {
    let nan_mode = call.op.attr.nan_mode();
    move |a, b| pick(a, b, load(a) < load(b), nan_mode)
}

/// `a` if `prefer_a`, or else `b`, unless one of them is NaN.
fn pick(a: i32, b: i32, prefer_a: bool, nan_mode: Option<NanMode>) -> i32 {
    if (load(a).is_nan() || load(b).is_nan()) && nan_mode != Some(NanMode::Ignore) {
        store(f64::NAN)
    } else if prefer_a || load(b).is_nan() {
        a
    } else {
        b
    }
}
