//! Turns what the rules found into a report: grouped, ordered and printed.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::ops::Range;

use super::Options;
use super::engine::Breach;
use super::problem::{Details, Part};
use crate::diag::{Finding, Occurrence, Origin, Report};
use crate::ir::Site;
use crate::ir::{Block, BlockId, HashMap, Model, ValueKind};
use crate::text::{Name, op_line, type_of};

/// Each list of breaches comes with the model that it refers to.
pub(super) fn report<const N: usize>(
    checked: [(&Model<'_>, Vec<Breach>); N],
    options: &Options,
) -> Report {
    let unsound = checked.iter().flat_map(|(_, breaches)| breaches).any(|it| it.unsound);
    let mut findings: Vec<Finding> = Vec::new();
    let mut groups = HashMap::default();
    for (model, breaches) in checked {
        let main = model.main_id();
        for mut breach in breaches.into_iter().filter(|it| !it.is_allowed(options)) {
            let occurrence = occurrence(model, main, &mut breach.details);
            let key = (breach.rule.code, breach.severity, breach.details.message.clone());
            let group = *groups.entry(key).or_insert_with(|| {
                findings.push(finding(model, breach));
                findings.len() - 1
            });
            findings[group].occurrences.push(occurrence);
        }
    }
    findings.sort_by_key(|finding| (Reverse(finding.severity), finding.code));
    let mut report = Report { findings, unsound };
    if options.strict {
        report.forbid_warnings();
    }
    report
}

fn finding(model: &Model<'_>, breach: Breach) -> Finding {
    let Breach { rule, severity, details, .. } = breach;
    let block = details.block.map(|id| &model[id]);
    let (line, span) = block.map(|block| line(block, &details)).unwrap_or_default();
    let op = block.zip(details.op).map(|(block, op)| &block[op]);
    Finding {
        code: rule.code,
        rule: rule.name,
        severity,
        message: details.message.into_owned(),
        occurrences: Vec::new(),
        line,
        span,
        origin: op.and_then(|op| Origin::parse(&op.location)),
        notes: details.notes.into_iter().map(Cow::into_owned).collect(),
        help: details.help.map_or_else(|| rule.remedy.to_owned(), Cow::into_owned),
        fix: None,
        refusals: Vec::new(),
    }
}

fn occurrence(model: &Model<'_>, main: Option<BlockId>, details: &mut Details) -> Occurrence {
    let label = std::mem::take(&mut details.label);
    let Some(block_id) = details.block else {
        return Occurrence { label, ..Occurrence::default() };
    };
    let block = &model[block_id];
    let op = details.op.map(|op| &block[op]);
    let tensor = details.value.or(op.and_then(|op| op.outputs.first().copied()));
    // Many operators can share one huge name, so each keeps only as much as is worth reading.
    let name = |name: &str| match name.len() {
        ..=1024 => name.to_owned(),
        _ => name.chars().take(1024).collect(),
    };
    Occurrence {
        block: (main != details.block).then(|| name(&block.name)),
        operator: op.map(|op| op.kind.spec_name()),
        index: details.op.map(|op| op.index()),
        tensor: tensor.map(|value| name(&block[value].name)),
        label,
        site: details.op.map(|op| Site { block: block_id, op }),
    }
}

/// The operator at fault, or else the tensor, and the part of it to underline.
fn line(block: &Block<'_>, details: &Details) -> (String, Range<usize>) {
    if let Some(op) = details.op {
        let line = op_line(block.view(op));
        let span = match details.part {
            Part::Whole => None,
            Part::Operand(index) => line.operands.get(index),
            Part::Result(index) => line.results.get(index),
            Part::Attribute(name) => line.attributes.iter().find(|it| it.0 == name).map(|it| &it.1),
        };
        let span = span.unwrap_or(&line.kind).clone();
        return (line.text, span);
    }
    let Some(id) = details.value else { return Default::default() };
    let role = match id {
        _ if block.inputs.contains(&id) => "input ",
        _ if block.outputs.contains(&id) => "output ",
        _ => "tensor ",
    };
    let mut line = format!("{role}{}", Name(&block[id].name));
    if block[id].kind != ValueKind::Undeclared {
        line += &format!(": {}", type_of(&block[id]));
    }
    let span = role.len()..line.len();
    (line, span)
}
