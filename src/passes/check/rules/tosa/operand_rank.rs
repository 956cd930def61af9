use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{OpKind, OpView, Value};
use crate::spec::{self, Operand};

pub(super) const RULE: Rule = Rule {
    code: "T005",
    name: "operand-rank",
    severity: Severity::Error,
    summary: "An operand or result has a rank that the operator is not defined for.",
    explanation: "Convolutions, pools and RESIZE work on rank 4 (CONV3D on rank 5), and MATMUL, \
        GATHER, SCATTER and the FFTs on rank 3. Biases, zero points and multipliers have rank 1. \
        Reductions and most layout operators need at least rank 1.",
    example: "\
%y: i32[2,2] = matmul %a: i8[2,2], %b: i8[2,2], i8[1](0), i8[1](0)
output %y",
    remedy: "add a RESHAPE to the expected rank",
    check: Check::EveryOp(check),
};

fn check(op: OpView<'_>, _: &Context<'_>) -> Verdict {
    let Some(signature) = spec::signature(op.kind) else { return Ok(()) };
    for (index, (operand, value)) in signature.inputs_of(op).enumerate() {
        check_rank(op, operand, value).map_err(|problem| problem.operand(index))?;
    }
    for (index, (operand, value)) in signature.outputs_of(op).enumerate() {
        check_rank(op, operand, value).map_err(|problem| problem.result(index))?;
    }
    Ok(())
}

fn check_rank(op: OpView<'_>, operand: &Operand, value: &Value<'_>) -> Verdict {
    if operand.ranks.contains(&value.rank()) {
        return Ok(());
    }
    let least = operand.ranks.start();
    let or_more = if operand.ranks.end() > least { " or more" } else { "" };
    let problem = Problem::new(format!(
        "{} needs `{}` of rank {least}{or_more}",
        op.kind.spec_name(),
        operand.name
    ))
    .label(format!("the rank is {}", value.rank()));
    Err(if op.kind == OpKind::Mul { problem.even_if_unused() } else { problem })
}
