//! Reports as people and programs read them. The text is coloured: print it through [`io`].

use std::path::Path;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use textwrap::WordSplitter::NoHyphenation;
use tosa_u55::check::{DYNAMIC_SHAPE, Target};
use tosa_u55::diag::{Finding, Fix, Occurrence, Refusal, Report, Resource, Severity};
use tosa_u55::rewrite::{Rejected, Rewritten};

use super::{Failure, io};

/// Goes up when a field of any JSON output changes its meaning or goes away.
pub(super) const JSON_VERSION: u32 = 1;

/// How many further places of one finding are named.
const PLACES_SHOWN: usize = 3;
/// A model can have thousands of changes. The JSON report lists them all.
const CHANGES_SHOWN: usize = 200;
const PROSE_WIDTH: usize = 88;

/// The command that found something, which decides what to advise.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Command {
    Check,
    Rewrite,
    Compile { auto: bool },
}

/// Every finding with its operator's line, then the verdict.
pub(super) fn report(file: &str, report: &Report, target: Target) -> String {
    report_of(Command::Check, file, report, target)
}

/// The changes, the warnings that remain and the verdict.
pub(super) fn rewritten(file: &str, rewritten: &Rewritten<'_>, target: Target) -> String {
    // The changes come first. Those that cost much and everything about ports are always shown.
    let is_shown = |at: usize| {
        at < CHANGES_SHOWN || rewritten.changes.get(at).is_none_or(|change| change.expensive)
    };
    let shown = rewritten.differences().enumerate().filter(|&(at, _)| is_shown(at));
    let mut lines: Vec<String> = shown.map(|(_, line)| format!("{line}\n")).collect();
    let all = rewritten.differences().count();
    if lines.len() < all {
        lines.push(format!("and {} more, which `--format json` lists\n", all - lines.len()));
    }
    let state = if all == 0 { "nothing to change".into() } else { counted(all, "change") };
    lines.push(findings(Command::Rewrite, file, &rewritten.report));
    lines.push(format!("{file}: {state}; {}\n", verdict(&rewritten.report, target)));
    lines.extend(rewritten.verification.as_ref().map(|done| format!("{}\n", done.message)));
    lines.concat()
}

/// Why there is no result, and which flags would give one.
pub(super) fn rejected(
    file: &str,
    rejected: &Rejected,
    target: Target,
    command: Command,
) -> String {
    if let Some(verification) = &rejected.verification {
        return format!("{file}: {}\n", verification.message);
    }
    let mut text = report_of(command, file, &rejected.report, target);
    let auto_overcomes = |finding: &Finding| {
        finding.fix.is_some()
            || finding.code == DYNAMIC_SHAPE
            || !finding.refusals.is_empty() && finding.refusals.iter().all(Refusal::suits_cpu)
    };
    if command == (Command::Compile { auto: false }) && rejected.report.errors().all(auto_overcomes)
    {
        text += "`--auto` compiles this model, and runs on the CPU what does not suit the NPU.\n";
    }
    text
}

fn report_of(command: Command, file: &str, report: &Report, target: Target) -> String {
    let mut text = findings(command, file, report);
    text += &format!("{file}: {}\n", verdict(report, target));
    if let Some(first) = report.findings.first() {
        text += &format!("For the reason and an example, try `tosa-u55 explain {}`.\n", first.code);
    }
    text
}

/// Every finding with its operator's line, and a blank line after each.
fn findings(command: Command, file: &str, report: &Report) -> String {
    let render = |finding| Renderer::styled().render(&[group(file, finding, command)]) + "\n\n";
    report.findings.iter().map(render).collect()
}

/// One line a finding.
pub(super) fn short(file: &str, report: &Report) -> String {
    let line = |finding: &Finding| {
        let way_out = finding.fix.map(fixable).map(String::from).unwrap_or_else(|| {
            format!(
                "help: {}",
                advice(finding, Command::Check).next().unwrap_or(finding.help.clone())
            )
        });
        format!("{file}: {}; {way_out}\n", finding.headline())
    };
    report.findings.iter().map(line).collect()
}

/// `fixable with --emulate`.
pub(super) fn fixable(fix: Fix) -> &'static str {
    match fix {
        Fix::Emulate => "fixable with --emulate",
        Fix::IntegerIo => "fixable with --integer-io",
        _ => "fixable with rewrite",
    }
}

/// The flags that help with `finding`. The library marks no fix that was in use already.
fn advice(finding: &Finding, command: Command) -> impl Iterator<Item = String> {
    let fix = finding.fix.map(|fix| match (command, fix) {
        (Command::Check, Fix::Emulate) => "run `tosa-u55 rewrite --emulate`",
        (Command::Check, Fix::IntegerIo) => "run `tosa-u55 rewrite --integer-io`",
        (Command::Check, _) => "run `tosa-u55 rewrite`",
        _ => "add that flag",
    });
    let fix = finding.fix.zip(fix).map(|(fix, how)| format!("{}: {how}", fixable(fix)));
    let budget = finding.refusals.iter().find_map(|refusal| match refusal {
        Refusal::OverBudget { resource: Resource::Operators, .. } => Some("--max-ops"),
        Refusal::OverBudget { resource: Resource::Bytes, .. } => Some("--max-bytes"),
        _ => None,
    });
    let budget = budget.map(|flag| format!("a higher {flag} raises the budget"));
    let pin =
        "pin the shapes with `--batch 1`, or with `--input-shape NAME=1x49x10x1` for each input";
    let pin = (finding.code == DYNAMIC_SHAPE).then(|| pin.to_owned());
    [fix, budget, pin].into_iter().flatten()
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

/// A document as JSON, with a final newline.
pub(super) fn json(document: &impl serde::Serialize) -> Result<String, Failure> {
    Ok(serde_json::to_string_pretty(document)? + "\n")
}

/// Writes a document to standard output, byte for byte.
pub(super) fn print_json(document: &impl serde::Serialize) -> Result<(), Failure> {
    io::write(Path::new("-"), json(document)?.as_bytes())
}

fn group<'a>(file: &str, finding: &'a Finding, command: Command) -> Group<'a> {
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
    let named = |name, text: String| Level::NOTE.with_name(name).message(text);
    group
        .element(named("at", place(file, first)))
        .elements(origin.map(|origin| named("from", origin)))
        .elements(repeats(others).map(|places| named("also at", places)))
        .elements(finding.notes.iter().map(|note| Level::NOTE.message(wrapped(note))))
        .element(Level::HELP.message(wrapped(&finding.help)))
        .elements(advice(finding, command).map(|advice| Level::HELP.message(wrapped(&advice))))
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
