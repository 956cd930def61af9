use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{DType, OpKind, OpView};

pub(super) const RULE: Rule = Rule {
    code: "U005",
    name: "bool-cast",
    severity: Severity::Error,
    summary: "A CAST converts to or from bool.",
    explanation: "Vela turns such a cast into a comparison or a bitwise AND, and the U55 has \
        neither. It then fails and blames a `NotEqual` or `And` that is not in the graph.",
    example: "\
%mask: bool[4] = cast %x: i8[4]
%y: i8[4] = cast %mask
output %y",
    remedy: "carry bools as int8 values of 0 and 1",
    check: Check::Op(&[OpKind::Cast], check),
};

fn check(op: OpView<'_>, _: &Context<'_>) -> Verdict {
    let (from, to) = (op.input(0).dtype, op.output().dtype);
    let problem = |direction: &str| {
        Problem::new(format!("the NPU has no CAST {direction} bool"))
            .label(format!("{from} to {to}"))
    };
    match (from == DType::Bool, to == DType::Bool) {
        (true, false) => Err(problem("from").operand(0)),
        (false, true) => Err(problem("to").result(0)),
        _ => Ok(()),
    }
}
