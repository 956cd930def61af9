use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::OpView;

pub(super) const RULE: Rule = Rule {
    code: "U116",
    name: "initialised-variable",
    severity: Severity::Warning,
    summary: "A variable has an initial value, so Vela takes it for a constant.",
    explanation: "Vela calls any tensor with data a constant, and places it among the weights. \
        The command stream then does not keep the variable's state in writable memory.",
    example: "\
tensor %state: i8[4] (0, ...) {variable = true}
%state = identity %x: i8[4]
%y: i8[4] = identity %state
output %y",
    remedy: "pass the state as an input and an output, or leave out the initial value and set it \
        in the firmware",
    check: Check::EveryOp(check),
};

fn check(op: OpView<'_>, _: &Context<'_>) -> Verdict {
    let written = op.output_values().position(|it| it.is_variable() && !it.data.is_empty());
    let Some(index) = written.filter(|_| !op.inputs.is_empty()) else { return Ok(()) };
    Err(Problem::new("Vela takes a variable with an initial value for a constant")
        .result(index)
        .label("this variable has data")
        .note("Vela places it among the weights, which are read-only"))
}
