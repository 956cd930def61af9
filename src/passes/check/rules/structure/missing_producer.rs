use crate::check::{Check, Context, Problem, Rule, Severity};
use crate::ir::{HashSet, ValueKind};

pub(super) const RULE: Rule = Rule {
    code: "S007",
    name: "missing-producer",
    severity: Severity::Error,
    summary: "A tensor is read, but nothing gives it a value.",
    explanation: "Whatever an operator reads or a graph returns must be an input, a constant, a \
        variable or the result of an operator.",
    example: "\
tensor %x: i32[4]
%y: i32[4] = abs %x
output %y",
    remedy: "list the tensor among the graph's inputs, or add the operator that computes it",
    check: Check::Block(check),
};

fn check(cx: &Context<'_>, problems: &mut Vec<Problem>) {
    let inputs: HashSet<_> = cx.block.inputs.iter().collect();
    for id in cx.block.value_ids().filter(|&id| cx.wiring.producer(id).is_none()) {
        let value = &cx.block[id];
        let provided = inputs.contains(&id) || value.is_constant() || value.is_variable();
        if !provided && value.kind != ValueKind::Undeclared && cx.is_used(id) {
            let mut problem = Problem::new("a tensor is used but has no value")
                .label("neither an input, a constant nor a result")
                .at_value(id);
            if let Some(&reader) = cx.wiring.consumers(id).iter().find(|&&it| cx.wiring.is_live(it))
            {
                problem = problem.at_op(reader);
            }
            problems.push(problem);
        }
    }
}
