//! The words inside the boxes.

use super::{Look, Node};
use crate::diag::{Finding, Origin, printable};
use crate::ir::{OpView, Value};
use crate::spec::{self, Role};
use crate::text::type_of;

/// The longest line, in characters.
const WIDTH: usize = 44;
/// The most operands, results or findings that one box lists.
const LISTED: usize = 3;

pub(super) fn port(role: &str, value: &Value<'_>, block: Option<&str>) -> Node {
    let mut details = vec![short(&value.name), short(&type_of(value))];
    details.extend(block.map(|name| short(&format!("in {}", short(name)))));
    Node { look: Look::Port, title: role.to_owned(), details, remarks: Vec::new() }
}

/// The kind, the constants that are data rather than parameters, and the types of the results.
pub(super) fn operator(op: OpView<'_>) -> Node {
    let operands = spec::signature(op.kind).into_iter().flat_map(|it| it.inputs_of(op));
    let constants = operands.filter(|(it, value)| it.role == Role::Data && value.is_constant());
    let constants = constants.take(LISTED).map(|(operand, value)| match value.int(0) {
        Some(only) if value.element_count() == Some(1) && !value.dtype.is_float() => {
            format!("{} = {only}", operand.name)
        }
        _ => format!("{}: {}", operand.name, type_of(value)),
    });
    let results = op.output_values().take(LISTED).map(|value| format!("→ {}", type_of(value)));
    Node {
        look: Look::Operator,
        title: op.kind.spec_name(),
        details: constants.chain(results).map(|line| short(&line)).collect(),
        remarks: Vec::new(),
    }
}

pub(super) fn elided() -> Node {
    Node { look: Look::Elided, title: "…".to_owned(), details: Vec::new(), remarks: Vec::new() }
}

/// Marks a box with its findings, the worst first, and with the source line it came from.
pub(super) fn mark(node: &mut Node, findings: &[&Finding], location: &str) {
    let Some(worst) = findings.first() else { return };
    node.look = Look::Faulty(worst.severity);
    for finding in findings.iter().take(LISTED) {
        let text = printable(&headline(finding), 4 * WIDTH);
        node.remarks.extend(textwrap::wrap(&text, WIDTH).into_iter().map(Into::into));
    }
    if let Some(Origin { file: Some(file), line: Some(line), .. }) = Origin::parse(location) {
        let name = file.rsplit(['/', '\\']).next().unwrap_or_default();
        node.remarks.push(format!("{}:{line}", short(name)));
    }
}

pub(super) fn headline(finding: &Finding) -> String {
    format!("{}[{}]: {}", finding.severity, finding.code, finding.message)
}

fn short(text: &str) -> String {
    printable(text, WIDTH)
}
