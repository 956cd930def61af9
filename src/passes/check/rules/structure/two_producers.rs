use crate::check::{Check, Context, Problem, Rule, Severity};
use crate::ir::Defect;

pub(super) const RULE: Rule = Rule {
    code: "S005",
    name: "two-producers",
    severity: Severity::Error,
    summary: "A tensor is written by two operators, or is an input and is written too.",
    explanation: "Apart from variables, each tensor gets its value exactly once.",
    example: "\
%y: i32[4] = abs %x: i32[4]
%y = clz %x
output %y",
    remedy: "give each result a name of its own",
    check: Check::Block(check),
};

fn check(cx: &Context<'_>, problems: &mut Vec<Problem>) {
    for defect in cx.wiring.defects() {
        if let Defect::TwoProducers { value, first, second } = *defect {
            let earlier =
                format!("{} (operator {})", cx.block[first].kind.spec_name(), first.index());
            let problem = Problem::new("a tensor has two producers")
                .label(format!("{earlier} writes it too"));
            problems.push(problem.at_op(second).at_value(value));
        }
    }
    for &input in cx.block.inputs.iter().filter(|&&id| cx.wiring.producer(id).is_some()) {
        problems.push(Problem::new("an operator writes an input of its graph").at_value(input));
    }
}
