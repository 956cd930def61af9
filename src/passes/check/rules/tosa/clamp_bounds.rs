use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{Attr, DType, OpKind, OpView, data};

pub(super) const RULE: Rule = Rule {
    code: "T016",
    name: "clamp-bounds",
    severity: Severity::Error,
    summary: "CLAMP's minimum is above its maximum, or a bound is NaN.",
    explanation: "The specification makes both an error, because no result could satisfy such \
        bounds.",
    example: "\
%y: i8[4] = clamp %x: i8[4] {min_val = 5, max_val = 0}
output %y",
    remedy: "order the bounds, and use an infinity for an open side",
    check: Check::Op(&[OpKind::Clamp], check),
};

fn check(op: OpView<'_>, _: &Context<'_>) -> Verdict {
    let Attr::Clamp { min_val, max_val, .. } = &op.attr else { return Ok(()) };
    let [min, max] = [min_val, max_val].map(|bytes| number(op.input(0).dtype, bytes));
    if min <= max {
        return Ok(());
    }
    Err(Problem::new("CLAMP's bounds are not in order")
        .attribute(if max.is_nan() { "max_val" } else { "min_val" })
        .label(format!("the minimum is {min} and the maximum {max}")))
}

fn number(dtype: DType, bytes: &[u8]) -> f32 {
    let element = data::element(dtype, bytes, 0).unwrap_or(0);
    match dtype {
        DType::F32 => f32::from_bits(element as u32),
        DType::F16 => half::f16::from_bits(element as u16).to_f32(),
        DType::Bf16 => half::bf16::from_bits(element as u16).to_f32(),
        _ => element as f32,
    }
}
