use crate::check::{Check, Problem, Rule, Severity};
use crate::ir::{HashSet, Model, ValueKind};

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
    check: Check::Model(check),
};

fn check(model: &Model<'_>, problems: &mut Vec<Problem>) {
    // Vela reads every graph. Those of control flow are left alone: that is an error already.
    let mut ops = model.blocks().flat_map(|(_, block)| &block.ops);
    let has_calls = ops.any(|op| op.attr.graphs().is_some());
    let main = model.main_id();
    for (block_id, block) in model.blocks().filter(|&(id, _)| !has_calls || Some(id) == main) {
        let mut report = |problem: Problem| problems.push(problem.in_block(block_id));
        if block.outputs.iter().all(|&id| block[id].kind == ValueKind::Shape) {
            report(Problem::new("a graph returns no tensor").help("list its results as outputs"));
        }
        let inputs: HashSet<_> = block.inputs.iter().collect();
        for &id in block.outputs.iter().filter(|&id| inputs.contains(id)) {
            if !block[id].is_constant() {
                let problem = Problem::new("an output is directly an input");
                report(problem.label("no operator writes it").at_value(id));
            }
        }
    }
}
