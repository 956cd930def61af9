use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{OpKind, OpView};
use crate::target;

pub(super) const RULE: Rule = Rule {
    code: "U003",
    name: "unsupported-operator",
    severity: Severity::Error,
    summary: "The NPU does not have the operator.",
    explanation: "The U55 has no comparison, SELECT, logical or bitwise operator, logical right \
        shift, division, GATHER, SCATTER, control flow or custom operator. For a TOSA model Vela \
        has no CPU to fall back on, so one such operator stops the whole model.",
    example: "\
%y: i32[4] = intdiv %a: i32[4], %b: i32[4]
output %y",
    remedy: "build it from operators that the NPU has, or compute it on the CPU",
    check: Check::EveryOp(check),
};

fn check(op: OpView<'_>, _: &Context<'_>) -> Verdict {
    if target::input_types(op.kind).is_some() {
        return Ok(());
    }
    let problem = Problem::new(format!("the NPU has no {}", op.kind.spec_name()));
    Err(match op.kind {
        OpKind::CondIf | OpKind::WhileLoop => {
            problem.help("compile each branch or loop body on its own, and choose in the firmware")
        }
        OpKind::Custom => problem.help("split the model here, and run the operator on the CPU"),
        _ => problem,
    })
}
