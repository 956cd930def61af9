use super::{KEEP_APART, with_graph};
use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{OpKind, OpView};
use crate::target::Side;

pub(super) const RULE: Rule = Rule {
    code: "U107",
    name: "reshaped-minimum",
    severity: Severity::Warning,
    summary: "The operand or the result of a REDUCE_MIN is also reshaped.",
    explanation: "Vela computes REDUCE_MIN as a maximum between two negations. It erases each \
        RESHAPE first, and then gives those negations the reshaped tensor's shape. The command \
        stream then reads the wrong elements, or Vela fails.",
    example: "\
%least: i8[6,1] = reduce_min %x: i8[6,4] {axis = 1}
%y: i8[2,3] = reshape %least, shape(2, 3)
output %y",
    remedy: KEEP_APART,
    check: Check::Op(&[OpKind::ReduceMin], check),
};

fn check(op: OpView<'_>, cx: &Context<'_>) -> Verdict {
    let Some(side) = with_graph(cx, |graph| graph.confuses_shapes(op)) else { return Ok(()) };
    let problem = Problem::new("Vela may miscompile REDUCE_MIN next to a RESHAPE")
        .label("this is reshaped")
        .note("the command stream negates with the reshaped tensor's shape");
    Err(if side == Side::Operand { problem.operand(0) } else { problem.result(0) })
}
