use crate::check::{Check, Problem, Rule, Severity};
use crate::ir::{BlockId, HashMap, Model, OpId};
use crate::spec::level::MAX_NESTING;

pub(super) const RULE: Rule = Rule {
    code: "S002",
    name: "graph-nesting",
    severity: Severity::Error,
    summary: "Control flow is recursive, or nested more than 6 deep.",
    explanation: "TOSA has no recursion: a graph may not call itself, directly or through \
        others. Level 8K allows COND_IF and WHILE_LOOP to nest 6 deep.",
    example: "\
%y: bool[] = cond_if %c: bool[], %c {then_graph = \"main\", else_graph = \"main\"}
output %y",
    remedy: "turn recursion into a WHILE_LOOP, and flatten the inner levels",
    check: Check::Model(check),
};

#[derive(Default)]
struct Callee {
    calls: Vec<(OpId, BlockId)>,
    /// Calls of this graph whose own depth is not known yet.
    open_callers: usize,
    depth: usize,
}

fn check(model: &Model<'_>, problems: &mut Vec<Problem>) {
    let mut graphs = call_graph(model);
    let ids = || model.blocks().map(|(id, _)| id);
    let mut ready: Vec<_> = ids().filter(|id| graphs[id].open_callers == 0).collect();
    while let Some(id) = ready.pop() {
        let Callee { calls, depth, .. } = graphs.remove(&id).unwrap_or_default();
        if let Some(&(op, _)) = calls.first().filter(|_| depth == MAX_NESTING) {
            let problem = Problem::new("control flow is nested too deeply")
                .label(format!("this is level {}, and the limit is {MAX_NESTING}", depth + 1));
            problems.push(problem.in_block(id).at_op(op));
        }
        for (_, callee) in calls {
            let graph = graphs.entry(callee).or_default();
            graph.depth = graph.depth.max(depth + 1);
            graph.open_callers -= 1;
            if graph.open_callers == 0 {
                ready.push(callee);
            }
        }
    }
    // Whatever is left is called from a cycle.
    let mut left = ids().filter_map(|id| Some((id, graphs.get(&id)?.calls.first()?.0)));
    if let Some((id, op)) = left.next() {
        problems.push(Problem::new("control flow is recursive").in_block(id).at_op(op));
    }
}

fn call_graph(model: &Model<'_>) -> HashMap<BlockId, Callee> {
    let named = model.graphs_by_name();
    let mut graphs: HashMap<BlockId, Callee> = HashMap::default();
    for (id, block) in model.blocks() {
        let mut calls = Vec::new();
        for op in block.op_ids() {
            let names = block[op].attr.graphs().into_iter().flatten();
            for &callee in names.filter_map(|name| named.get(name)) {
                calls.push((op, callee));
                graphs.entry(callee).or_default().open_callers += 1;
            }
        }
        graphs.entry(id).or_default().calls = calls;
    }
    graphs
}
