use super::with_graph;
use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{OpKind, OpView};

pub(super) const RULE: Rule = Rule {
    code: "U118",
    name: "constant-transpose",
    severity: Severity::Warning,
    summary: "A TRANSPOSE of a constant makes the NPU write to the weights' memory.",
    explanation: "Vela does not fold a TRANSPOSE. When it takes several swaps of two axes, Vela \
        places the tensors between them in the same memory as the operand. For a constant, the \
        command stream then writes to the region of the weights, which is usually flash.",
    example: "\
%y: i8[2,2,3] = transpose i8[2,3,2](1, -2, 3, 4, 5, ...) {perms = [2, 0, 1]}
output %y",
    remedy: "transpose the constant before exporting, or let `tosa-u55 rewrite --emulate` repair it",
    check: Check::Op(&[OpKind::Transpose], check),
};

fn check(op: OpView<'_>, cx: &Context<'_>) -> Verdict {
    if !with_graph(cx, |graph| graph.transposes_among_weights(op)) {
        return Ok(());
    }
    Err(Problem::new("Vela miscompiles this TRANSPOSE of a constant")
        .operand(0)
        .label("this is a constant")
        .note("the command stream writes an intermediate tensor among the weights"))
}
