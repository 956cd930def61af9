use crate::check::{Check, Context, Problem, Rule, Severity};
use crate::ir::Defect;

pub(super) const RULE: Rule = Rule {
    code: "S006",
    name: "cycle",
    severity: Severity::Error,
    summary: "An operator depends on its own result.",
    explanation: "Operators may be stored in any order, but there has to be an order in which to \
        run them.",
    example: "\
%a: i32[4] = abs %b: i32[4]
%b = clz %a
output %b",
    remedy: "carry state in a variable or a WHILE_LOOP instead",
    check: Check::Block(check),
};

fn check(cx: &Context<'_>, problems: &mut Vec<Problem>) {
    for defect in cx.wiring.defects() {
        if let Defect::Cycle { op, value } = *defect {
            let problem = Problem::new("the operators form a cycle")
                .label("this depends on the operator's own result");
            problems.push(problem.at_op(op).at_value(value));
        }
    }
}
