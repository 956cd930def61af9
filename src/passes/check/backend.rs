//! What a back end has to say of the operators that are valid TOSA.

use super::rules::UNSUPPORTED_OPERATOR;
use super::{Context, Problem};
use crate::target::backend::{Backend, Detected, Faults, Heading, Place};

/// Its faults, or if it has none, the operators that it does not take.
pub(super) fn problems(cx: &Context<'_>, backend: &dyn Backend) -> Vec<(Heading, Problem)> {
    if let Some(faults) = backend.faults() {
        return detect(cx, faults);
    }
    let foreign = cx.ops().filter(|&(_, op)| !op.inputs.is_empty() && !backend.is_native(op));
    let problems = foreign.map(|(id, op)| {
        let problem = Problem::new(format!("the NPU has no such {}", op.kind.spec_name()));
        (UNSUPPORTED_OPERATOR.heading(), problem.at_op(id))
    });
    problems.collect()
}

fn detect(cx: &Context<'_>, faults: &dyn Faults) -> Vec<(Heading, Problem)> {
    let mut hits = cx.with_graph(|graph| faults.detect(graph));
    // The ports of a graph that control flow calls never reach the back end.
    let has_own_ports = cx.is_main || !cx.has_control_flow();
    hits.retain(|hit| hit.op.is_some() || has_own_ports);
    hits.into_iter().map(|hit| (hit.fault, problem(hit))).collect()
}

fn problem(Detected { op, value, message, place, label, .. }: Detected) -> Problem {
    let problem = Problem::new(message).label(label);
    let problem = match place {
        Place::Whole => problem,
        Place::Operand(index) => problem.operand(index),
        Place::Result => problem.result(0),
        Place::Attribute(name) => problem.attribute(name),
    };
    match (op, value) {
        (Some(op), _) => problem.at_op(op),
        (None, Some(value)) => problem.at_value(value),
        (None, None) => problem,
    }
}
