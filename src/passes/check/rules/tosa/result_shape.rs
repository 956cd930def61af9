use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{OpKind, OpView};
use crate::spec::{self, Shown};

pub(super) const RULE: Rule = Rule {
    code: "T009",
    name: "result-shape",
    severity: Severity::Error,
    summary: "A result is declared with another shape than its operands give it.",
    explanation: "Every shape in a TOSA file is explicit, and must equal what the operator \
        computes from its operands and attributes.",
    example: "\
%y: i32[4] = reduce_sum %x: i32[4,8] {axis = 1}
output %y",
    remedy: "declare the result with the computed shape, and add a RESHAPE if another is wanted",
    check: Check::EveryOp(check),
};

fn check(op: OpView<'_>, _: &Context<'_>) -> Verdict {
    use OpKind::*;
    if matches!(op.kind, Const | ConstShape | Custom | CondIf | WhileLoop | Variable) {
        return Ok(());
    }
    let computed = spec::result_dims(op);
    for (index, result) in op.output_values().enumerate() {
        let declared = result.dims.iter().map(|&dim| i64::from(dim));
        let label = match &computed {
            Some(dims) if declared.eq(dims.iter().copied()) => continue,
            Some(dims) => format!("the operands give {}", Shown(dims)),
            None => "the operands give a shape too large to hold".to_owned(),
        };
        let message = format!("{} has a result of the wrong shape", op.kind.spec_name());
        return Err(Problem::new(message).result(index).label(label));
    }
    Ok(())
}
