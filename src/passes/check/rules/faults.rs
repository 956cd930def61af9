//! The registry of Vela's faults, as rules.

use std::sync::LazyLock;

use crate::check::{Check, Context, Problem, Rule, Severity};
use crate::faults::{self, Hit, Place};
use crate::target::Npu;

/// They have no check of their own: [`problems`] runs them all at once.
pub(in crate::passes::check) static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    let rule = |fault: &&faults::Fault| Rule {
        code: fault.code,
        name: fault.name,
        severity: Severity::Error,
        summary: fault.summary,
        explanation: fault.explanation,
        example: fault.example,
        remedy: fault.remedy,
        check: Check::All(&[]),
    };
    faults::ALL.iter().map(rule).collect()
});

/// The faults of the operators that are valid TOSA.
pub(in crate::passes::check) fn problems(
    cx: &Context<'_>,
    npu: &Npu,
) -> Vec<(&'static Rule, Problem)> {
    let mut hits = cx.with_graph(|graph| faults::detect_in(graph, npu));
    // The ports of a graph that control flow calls never reach Vela.
    let has_own_ports = cx.is_main || !cx.has_control_flow;
    hits.retain(|hit| hit.op.is_some() || has_own_ports);
    let rule = |hit: &Hit| RULES.iter().find(|rule| rule.code == hit.fault.code);
    hits.into_iter().filter_map(|hit| Some((rule(&hit)?, problem(hit)))).collect()
}

fn problem(Hit { op, value, symptom, .. }: Hit) -> Problem {
    let problem = Problem::new(symptom.message).label(symptom.label);
    let problem = match symptom.place {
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
