use super::{KEEP_APART, with_graph};
use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::OpView;
use crate::target::Side;

pub(super) const RULE: Rule = Rule {
    code: "U107",
    name: "stale-shape",
    severity: Severity::Warning,
    summary: "Vela gives an operator the shape from the other side of a RESHAPE.",
    explanation: "Vela erases a RESHAPE by letting both sides share one tensor with one shape. It \
        later uses that shape for the negations around REDUCE_MIN, for a RESIZE by 1, to expand \
        the first of two broadcast operands, for the result of a RESCALE that is unsigned or that \
        several elementwise operators read, and to allocate the operand of a fused RESCALE. A \
        RESCALE between ARGMAX and REDUCE_MAX meets the same fault without a RESHAPE. The command \
        stream then addresses the wrong elements, or Vela fails.",
    example: "\
%least: i8[6,1] = reduce_min %x: i8[6,4] {axis = 1}
%y: i8[2,3] = reshape %least, shape(2, 3)
output %y",
    remedy: KEEP_APART,
    check: Check::EveryOp(check),
};

fn check(op: OpView<'_>, cx: &Context<'_>) -> Verdict {
    let Some(side) = with_graph(cx, |graph| graph.confuses_shapes(op)) else { return Ok(()) };
    let message = format!("Vela mishandles {} next to a RESHAPE", op.kind.spec_name());
    let problem = Problem::new(message)
        .label("this tensor has a second shape")
        .note("it takes the other shape: it fails, or emits wrong addresses");
    Err(if side == Side::Operand { problem.operand(0) } else { problem.result(0) })
}
