//! Elementwise operators on floats: those whose result IEEE 754 fixes. Subnormals are kept.

use super::integer::{clamp_bounds, total};
use super::{Call, Computed};
use crate::interp::float::{Format, load, store};
use crate::ir::{NanMode, OpKind};

pub(super) fn arithmetic(call: &Call<'_>) -> Computed {
    let (format, kind, nan_mode) = (format(call), call.op.kind, call.op.attr.nan_mode());
    total(call, |a, b| {
        let (a, b) = (load(a), load(b));
        store(match kind {
            OpKind::Add => format.round(a + b),
            OpKind::Sub => format.round(a - b),
            OpKind::Mul => format.round(a * b),
            OpKind::Maximum => pick(a, b, a >= b, nan_mode),
            _ => pick(a, b, a < b, nan_mode),
        })
    })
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
    let [low, high] = clamp_bounds(call).map(|bits| format(call).decode(bits));
    let nan_mode = call.op.attr.nan_mode();
    call.map(|a| {
        let raised = pick(load(a), low, load(a) >= low, nan_mode);
        store(pick(raised, high, raised < high, nan_mode))
    })
}

pub(super) fn round(call: &Call<'_>) -> Computed {
    let round = if call.op.kind == OpKind::Floor { f64::floor } else { f64::ceil };
    call.map(|a| store(round(load(a))))
}

/// `a` if `prefer_a`, or else `b`, unless one of them is NaN.
fn pick(a: f64, b: f64, prefer_a: bool, nan_mode: Option<NanMode>) -> f64 {
    if (a.is_nan() || b.is_nan()) && nan_mode != Some(NanMode::Ignore) {
        f64::NAN
    } else if prefer_a || b.is_nan() {
        a
    } else {
        b
    }
}

fn format(call: &Call<'_>) -> Format {
    Format::of(call.dtype()).expect("the plan admits only the float types of TOSA 1.0")
}
