use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{DType, OpKind, OpView};
use crate::target;

pub(super) const RULE: Rule = Rule {
    code: "U006",
    name: "bool-tensor",
    severity: Severity::Error,
    summary: "A bool tensor is an input or output of the model, or is moved within it.",
    explanation: "The U55 cannot read or write bool, so Vela fails even where the tensor is only \
        reshaped or copied. A bool is stored as one byte of 0 or 1, and an int8 tensor with the \
        same bytes can take its place.",
    example: "\
%y: bool[4] = identity %x: bool[4]
output %y",
    remedy: "carry bools as int8 values of 0 and 1",
    check: Check::EveryOp(check),
};

/// Casts, and operators that the NPU lacks, have rules of their own.
fn check(op: OpView<'_>, cx: &Context<'_>) -> Verdict {
    let is_bool = op.output_values().next().is_some_and(|it| it.dtype == DType::Bool);
    let moves_it = || match op.kind {
        OpKind::Cast => false,
        OpKind::Const => cx.wiring.is_output(op.outputs[0]),
        kind => target::input_types(kind).is_some(),
    };
    if is_bool && moves_it() {
        return Err(Problem::new("the NPU has no bool tensors").result(0).label("this is bool"));
    }
    Ok(())
}
