//! Reports as people and programs read them. The text is coloured: print it through [`io`].

use std::path::Path;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use textwrap::WordSplitter::NoHyphenation;
use tosa_u55::check::Target;
use tosa_u55::diag::{Finding, Occurrence, Report, Severity};

use super::{Failure, io};

/// Goes up when a field of any JSON output changes its meaning or goes away.
pub(super) const JSON_VERSION: u32 = 1;

/// How many further places of one finding are named.
const PLACES_SHOWN: usize = 3;
const PROSE_WIDTH: usize = 88;

/// Every finding with its operator's line, then the verdict.
pub(super) fn report(file: &str, report: &Report, target: Target) -> String {
    let mut text = findings(file, report);
    text += &format!("{file}: {}\n", verdict(report, target));
    if let Some(first) = report.findings.first() {
        text += &format!("For the reason and an example, try `tosa-u55 explain {}`.\n", first.code);
    }
    text
}

/// Every finding with its operator's line, and a blank line after each.
pub(super) fn findings(file: &str, report: &Report) -> String {
    let render = |finding| Renderer::styled().render(&[group(file, finding)]) + "\n\n";
    report.findings.iter().map(render).collect()
}

/// One line a finding.
pub(super) fn short(file: &str, report: &Report) -> String {
    report.findings.iter().map(|finding| format!("{file}: {finding}\n")).collect()
}

/// `not legal for the Ethos-U55: 2 errors, 1 warning`.
pub(super) fn verdict(report: &Report, target: Target) -> String {
    let not = if report.passed() { "" } else { "not " };
    let counts = [(report.errors().count(), "error"), (report.warnings().count(), "warning")];
    let counts: Vec<_> =
        counts.into_iter().filter(|it| it.0 > 0).map(|(n, noun)| counted(n, noun)).collect();
    let colon = if counts.is_empty() { "" } else { ": " };
    format!("{not}legal for {}{colon}{}", target.title(), counts.join(", "))
}

/// `1 error`, `2 errors`.
pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Writes a document to standard output, byte for byte.
pub(super) fn print_json(document: &impl serde::Serialize) -> Result<(), Failure> {
    let mut json = serde_json::to_vec_pretty(document)?;
    json.push(b'\n');
    io::write(Path::new("-"), &json)
}

fn group<'a>(file: &str, finding: &'a Finding) -> Group<'a> {
    let level = if finding.severity == Severity::Error { Level::ERROR } else { Level::WARNING };
    let mut group = Group::with_title(level.primary_title(&finding.message).id(finding.code));
    let Some((first, others)) = finding.occurrences.split_first() else { return group };
    let label = Some(first.label.as_str()).filter(|label| !label.is_empty());
    if finding.line.is_empty() {
        group = group.elements(label.map(|label| Level::NOTE.message(label)));
    } else {
        let underline = AnnotationKind::Primary.span(finding.span.clone()).label(label);
        let snippet = Snippet::source(&finding.line).line_numbering(false);
        group = group.element(snippet.annotation(underline));
    }
    let origin = finding.origin.as_ref().map(|origin| match &origin.code {
        Some(code) => format!("{origin}\n{code}"),
        None => origin.to_string(),
    });
    let fix = finding.fix.map(|fix| match format!("`tosa-u55 {}`", fix.command()) {
        command if finding.help.contains(&command) => fix.to_string(),
        command => format!("{fix}: run {command}"),
    });
    let named = |name, text: String| Level::NOTE.with_name(name).message(text);
    group
        .element(named("at", place(file, first)))
        .elements(origin.map(|origin| named("from", origin)))
        .elements(repeats(others).map(|places| named("also at", places)))
        .elements(finding.notes.iter().map(|note| Level::NOTE.message(wrapped(note))))
        .element(Level::HELP.message(wrapped(&finding.help)))
        .elements(fix.map(|fix| Level::HELP.message(fix)))
}

/// Breaks at spaces only, so that a flag or an address can still be copied.
pub(super) fn wrapped(text: &str) -> String {
    let options = textwrap::Options::new(PROSE_WIDTH).break_words(false);
    textwrap::fill(text, options.word_splitter(NoHyphenation))
}

/// `model.tosa, operator 12, in "then_branch"`, numbered as `inspect --ops` does.
fn place(file: &str, occurrence: &Occurrence) -> String {
    let operator = occurrence.index.map(|index| format!(", operator {index}"));
    let block = occurrence.block.as_ref().map(|name| format!(", in {name:?}"));
    format!("{file}{}{}", operator.unwrap_or_default(), block.unwrap_or_default())
}

fn repeats(others: &[Occurrence]) -> Option<String> {
    let mut places: Vec<_> = others.iter().take(PLACES_SHOWN).map(ToString::to_string).collect();
    if others.len() > PLACES_SHOWN {
        places.push(format!("and {}", counted(others.len() - PLACES_SHOWN, "more place")));
    }
    (!places.is_empty()).then(|| places.join("\n"))
}
