use crate::check::{Check, Problem, Rule, Severity};
use crate::diag::printable;
use crate::ir::{Model, OpKind};

pub(super) const RULE: Rule = Rule {
    code: "S001",
    name: "missing-graph",
    severity: Severity::Error,
    summary: "The model has no entry graph, or control flow calls a graph that is not there.",
    explanation: "Execution starts in the first block of the region named `main`, or else of the \
        first region. COND_IF and WHILE_LOOP call other regions or blocks by name.",
    example: "\
%y: i8[4] = cond_if %c: bool[] {then_graph = \"yes\", else_graph = \"no\"}
output %y",
    remedy: "export the model again: part of it is missing",
    check: Check::Model(check),
};

fn check(model: &Model<'_>, problems: &mut Vec<Problem>) {
    if model.main_id().is_none() {
        problems.push(Problem::new("the model has no graph"));
    }
    let graphs = model.graphs_by_name();
    for (block_id, block) in model.blocks() {
        for op in block.op_ids() {
            let Some(names) = block[op].attr.graphs() else { continue };
            let fields = match block[op].kind {
                OpKind::CondIf => ["then_graph", "else_graph"],
                _ => ["cond_graph", "body_graph"],
            };
            for (field, name) in fields.into_iter().zip(names) {
                if !graphs.contains_key(name) {
                    let problem = Problem::new("control flow calls a graph that does not exist")
                        .attribute(field)
                        .label(format!("no region or block is named \"{}\"", printable(name, 80)));
                    problems.push(problem.in_block(block_id).at_op(op));
                }
            }
        }
    }
}
