use crate::check::{Check, Context, Problem, Rule, Severity};
use crate::ir::ValueId;

pub(super) const RULE: Rule = Rule {
    code: "S011",
    name: "dynamic-shape",
    severity: Severity::Error,
    summary: "A tensor has a dynamic dimension, or no known rank.",
    explanation: "TOSA 1.0 and the NPU need every shape at compile time. Converters from TFLite \
        leave the batch as -1. Vela does not reject that: it dies with SIGFPE on some models and \
        compiles others to something other than a batch of 1. When only the batch is dynamic, \
        the other rules check the model as if it were 1.",
    example: "\
%y: i32[-1,4] = abs %x: i32[-1,4]
output %y",
    remedy: "pin the shapes of the inputs",
    check: Check::Block(check),
};

fn check(cx: &Context<'_>, problems: &mut Vec<Problem>) {
    let is_open = |&id: &ValueId| {
        let value = &cx.block[id];
        value.is_unranked() || value.is_dynamic() && value.data.is_empty() && cx.is_used(id)
    };
    let mut open: Vec<_> = cx.block.value_ids().filter(is_open).collect();
    if open.is_empty() {
        return;
    }
    // The inputs are the cause, so they come first.
    open.sort_by_key(|&id| cx.wiring.producer(id));
    problems.extend(open.into_iter().map(|id| problem(cx, id).at_value(id)));
}

fn problem(cx: &Context<'_>, id: ValueId) -> Problem {
    let dims = &cx.block[id].dims;
    let problem = Problem::new("the model has dynamic shapes");
    let by_shape = "give the whole shape of each input";
    match dims.iter().rposition(|&dim| dim < 0) {
        None => problem.label("the rank is unknown").help(by_shape),
        Some(axis) if dims[axis] != -1 => problem
            .label("a dimension is negative")
            .help("correct the operator in the source model: only -1 stands for a dynamic size"),
        Some(0) => problem.label("the batch is dynamic"),
        Some(_) => problem.label("a dimension other than the batch is dynamic").help(by_shape),
    }
}
