use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{OpKind, OpView};

pub(super) const RULE: Rule = Rule {
    code: "T019",
    name: "variable-access",
    severity: Severity::Error,
    summary: "A variable operator refers to a tensor that is not a variable.",
    explanation: "In a file, a variable is a tensor with the `variable` flag. VARIABLE declares \
        it and VARIABLE_WRITE writes it as their result; VARIABLE_READ reads it as its operand.",
    example: "\
%y: i8[4] = variable_read %x: i8[4]
output %y",
    remedy: "mark the tensor as a variable, or use IDENTITY",
    check: Check::Op(&[OpKind::Variable, OpKind::VariableWrite, OpKind::VariableRead], check),
};

fn check(op: OpView<'_>, _: &Context<'_>) -> Verdict {
    let problem = || {
        Problem::new(format!("{} needs a variable", op.kind.spec_name()))
            .label("an ordinary tensor")
    };
    if op.kind == OpKind::VariableRead {
        return if op.input(0).is_variable() { Ok(()) } else { Err(problem().operand(0)) };
    }
    match op.output_values().position(|value| !value.is_variable()) {
        Some(index) => Err(problem().result(index)),
        None => Ok(()),
    }
}
