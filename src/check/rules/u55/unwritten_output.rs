use crate::check::{Check, Context, Problem, Rule, Severity};

pub(super) const RULE: Rule = Rule {
    code: "U007",
    name: "unwritten-output",
    severity: Severity::Error,
    summary: "An output is directly an input, or the model has no output.",
    explanation: "Vela's reader requires that an operator writes each output, unless it is a \
        constant. A model without outputs leaves Vela nothing to compile.",
    example: "\
input %x: i8[4]
output %x",
    remedy: "copy the input to an output of its own with IDENTITY",
    check: Check::Block(check),
};

fn check(cx: &Context<'_>, problems: &mut Vec<Problem>) {
    // Any other graph belongs to control flow, which is an error already.
    if !cx.is_main {
        return;
    }
    if cx.block.outputs.is_empty() {
        problems.push(Problem::new("the model has no output").help("list its results as outputs"));
    }
    for &id in cx.block.inputs.iter().filter(|&&id| cx.wiring.is_output(id)) {
        if cx.wiring.producer(id).is_none() && !cx.block[id].is_constant() {
            let problem = Problem::new("an output is directly an input");
            problems.push(problem.label("no operator writes it").at_value(id).repairable());
        }
    }
}
