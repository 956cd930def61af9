use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::diag::counted;
use crate::ir::OpView;
use crate::spec::{self, Operand};

pub(super) const RULE: Rule = Rule {
    code: "S008",
    name: "operand-count",
    severity: Severity::Error,
    summary: "An operator has too many or too few operands or results.",
    explanation: "In TOSA 1.0, zero points, MUL's shift, RESCALE's multiplier and shift, and the \
        shapes of RESHAPE, SLICE, PAD, TILE and RESIZE are operands. Older drafts held them in \
        attributes.",
    example: "\
%y: i32[4] = mul %a: i32[4], %b: i32[4]
output %y",
    remedy: "export the model again with a writer for TOSA 1.0",
    check: Check::EveryOp(check),
};

fn check(op: OpView<'_>, _: &Context<'_>) -> Verdict {
    let Some(signature) = spec::signature(op.kind).filter(|it| !it.accepts_counts(op.op)) else {
        return Ok(());
    };
    let name = op.kind.spec_name();
    let found = [counted(op.inputs.len(), "operand"), counted(op.outputs.len(), "result")];
    Err(Problem::new(format!("{name} has the wrong number of operands or results"))
        .label(format!("found {}", found.join(" and ")))
        .note(format!(
            "{name} takes ({}) and gives ({})",
            names(signature.inputs, signature.more_inputs.is_some()),
            names(signature.outputs, signature.more_outputs.is_some())
        )))
}

fn names(operands: &[Operand], more: bool) -> String {
    let names = operands.iter().map(|operand| operand.name).chain(more.then_some("..."));
    names.collect::<Vec<_>>().join(", ")
}
