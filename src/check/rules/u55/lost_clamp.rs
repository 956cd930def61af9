use super::{KEEP_APART, with_graph};
use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{OpKind, OpView};

pub(super) const RULE: Rule = Rule {
    code: "U113",
    name: "lost-clamp",
    severity: Severity::Warning,
    summary: "A CLAMP straight after a narrowing CAST has no effect on the NPU.",
    explanation: "Vela merges the CLAMP into the operation for the CAST, on which it has turned \
        clamping off. The bounds do not appear in the command stream.",
    example: "\
%fits: i16[4] = clamp %x: i16[4] {min_val = -128, max_val = 127}
%narrow: i8[4] = cast %fits
%y: i8[4] = clamp %narrow {min_val = 0, max_val = 5}
output %y",
    remedy: KEEP_APART,
    check: Check::Op(&[OpKind::Clamp], check),
};

fn check(op: OpView<'_>, cx: &Context<'_>) -> Verdict {
    if !with_graph(cx, |graph| graph.drops_clamp(op)) {
        return Ok(());
    }
    Err(Problem::new("Vela drops this CLAMP")
        .operand(0)
        .label("this comes from a narrowing CAST")
        .note("Vela merges the two, and the bounds are missing from the command stream"))
}
