use super::{KEEP_APART, with_graph};
use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::OpKind::*;
use crate::ir::OpView;

pub(super) const RULE: Rule = Rule {
    code: "U115",
    name: "lost-output",
    severity: Severity::Warning,
    summary: "Vela merges away the operator that writes one of the model's outputs.",
    explanation: "Vela merges a TRANSPOSE into the next one, and a PAD into a convolution, without \
        asking whether the tensor between them is an output. Two TRANSPOSEs that cancel take \
        their operand with them. The compiled model then lists one output fewer.",
    example: "\
%between: i8[2,4,3] = transpose %x: i8[2,3,4] {perms = [0, 2, 1]}
%y: i8[4,2,3] = transpose %between {perms = [1, 0, 2]}
output %between, %y",
    remedy: KEEP_APART,
    check: Check::Op(&[Conv2d, DepthwiseConv2d, Transpose], check),
};

fn check(op: OpView<'_>, cx: &Context<'_>) -> Verdict {
    if !with_graph(cx, |graph| graph.swallows_output(op)) {
        return Ok(());
    }
    Err(Problem::new("Vela drops an output of the model")
        .operand(0)
        .label(format!("Vela merges what writes this into the {}", op.kind.spec_name()))
        .note("the output is missing from the compiled model's list"))
}
