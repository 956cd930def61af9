use super::{KEEP_APART, with_graph};
use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{OpKind, OpView};

pub(super) const RULE: Rule = Rule {
    code: "U113",
    name: "misfused-activation",
    severity: Severity::Warning,
    summary: "Vela merges a CLAMP or TABLE into an operation that cannot apply it.",
    explanation: "The NPU applies these as it writes another operation's result. Vela has turned \
        clamping off for a narrowing CAST, so the bounds do not appear in the command stream. An \
        ARGMAX, or a CAST from int16, becomes such a CAST with a RESCALE by 1 to int8. After a \
        RESCALE with an unsigned result, the NPU clamps or looks up an unsigned value, where TOSA \
        reads the same bits as signed.",
    example: "\
%fits: i16[4] = clamp %x: i16[4] {min_val = -128, max_val = 127}
%narrow: i8[4] = cast %fits
%y: i8[4] = clamp %narrow {min_val = 0, max_val = 5}
output %y",
    remedy: KEEP_APART,
    check: Check::Op(&[OpKind::Clamp, OpKind::Table], check),
};

fn check(op: OpView<'_>, cx: &Context<'_>) -> Verdict {
    let Some(host) = with_graph(cx, |graph| graph.unfit_host(op)) else { return Ok(()) };
    let what = match host {
        OpKind::Cast => "a narrowing CAST",
        OpKind::ArgMax => "an ARGMAX that is rescaled to i8",
        _ => "an unsigned RESCALE",
    };
    Err(Problem::new(format!("Vela miscompiles {} after {what}", op.kind.spec_name()))
        .operand(0)
        .label(format!("this comes from {what}"))
        .note("Vela merges the two, and the command stream then departs from TOSA"))
}
