//! `explain`: the reason behind a finding, an example and the remedy.

use clap::builder::styling::Style;
use tosa_u55::check::Rule;

use super::render::wrapped;
use super::{Failure, Status, io};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A rule's code or name, such as T002 or illegal-cast. Without one, lists all the rules
    #[arg(value_name = "CODE", value_parser = rule)]
    rule: Option<&'static Rule>,
}

/// Parses a code or a name on the command line.
pub(super) fn rule(text: &str) -> Result<&'static Rule, &'static str> {
    Rule::find(text.trim()).ok_or("no rule has this code or name; `tosa-u55 explain` lists them")
}

pub(super) fn run(args: Args) -> Result<Status, Failure> {
    io::print(&args.rule.map_or_else(list, page))?;
    Ok(Status::Success)
}

fn list() -> String {
    let width = Rule::all().map(|rule| rule.name.len()).max().unwrap_or(0);
    let line = |rule: &Rule| {
        format!("{}  {:width$}  {:7}  {}\n", rule.code, rule.name, rule.severity, rule.summary)
    };
    Rule::all().map(line).collect()
}

fn page(rule: &Rule) -> String {
    let bold = Style::new().bold();
    let mut paragraphs = vec![
        format!("{bold}{} {}{bold:#} ({})", rule.code, rule.name, rule.severity),
        wrapped(rule.summary),
        wrapped(rule.explanation),
    ];
    paragraphs.extend(rule.cause().map(|cause| wrapped(&cause)));
    if !rule.example.is_empty() {
        let example = textwrap::indent(rule.example.trim_end(), "    ");
        paragraphs.push(format!("{bold}Example{bold:#}\n{example}"));
    }
    let remedy = textwrap::indent(&wrapped(rule.remedy), "    ");
    paragraphs.push(format!("{bold}Remedy{bold:#}\n{remedy}\n"));
    paragraphs.join("\n\n")
}
