use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::OpKind::*;
use crate::ir::OpView;
use crate::spec;

pub(super) const RULE: Rule = Rule {
    code: "T010",
    name: "bad-axis",
    severity: Severity::Error,
    summary: "The `axis` attribute does not name an axis of the input.",
    explanation: "Axes count from 0, outermost first. Unlike NumPy and PyTorch, TOSA has no \
        negative axes.",
    example: "\
%y: i8[2,4] = reverse %x: i8[2,4] {axis = -1}
output %y",
    remedy: "use an axis from 0 to the rank minus 1",
    check: Check::Op(
        &[
            ArgMax,
            ReduceAll,
            ReduceAny,
            ReduceMax,
            ReduceMin,
            ReduceProduct,
            ReduceSum,
            Concat,
            Reverse,
        ],
        check,
    ),
};

fn check(op: OpView<'_>, _: &Context<'_>) -> Verdict {
    if spec::axis(op).is_some() {
        return Ok(());
    }
    Err(Problem::new(format!("{} has an axis out of range", op.kind.spec_name()))
        .attribute("axis")
        .label(format!("the input has axes 0 to {}", op.input(0).rank() - 1)))
}
