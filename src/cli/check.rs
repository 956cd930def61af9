//! `check`: what is wrong with each model, and whether that fails the build.

use std::path::{Path, PathBuf};

use serde::Serialize;
use tosa_u55::check::{Options, Rule};
use tosa_u55::diag::{Finding, Report};

use super::io::{self, Input};
use super::shapes::ShapeArgs;
use super::target::TargetArgs;
use super::{Failure, Status, explain, print_error, render};

#[derive(clap::Args)]
#[command(
    after_help = "This predicts Vela without running it, from its limits and its known faults. \
    `compile` also tests what Vela really makes of the model."
)]
pub(super) struct Args {
    /// The models, as .tosa or in the text form. All are checked, and the worst status wins
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    #[command(flatten)]
    criteria: Criteria,

    #[command(flatten)]
    shapes: ShapeArgs,

    /// How to print the findings
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
}

/// What counts as legal.
#[derive(clap::Args)]
pub(super) struct Criteria {
    #[command(flatten)]
    pub(super) target: TargetArgs,

    /// Treat warnings as errors. This changes only the exit status
    #[arg(long, help_heading = "Findings")]
    strict: bool,

    /// Leave out a rule's findings and its cure, by code or name; repeat or separate by commas
    #[arg(help_heading = "Findings")]
    #[arg(long, value_name = "CODE", value_delimiter = ',', value_parser = explain::rule)]
    allow: Vec<&'static Rule>,
}

impl Criteria {
    pub(super) fn options(&self) -> Result<Options, Failure> {
        let mut options = Options::new(self.target.target()?);
        options.strict = self.strict;
        options.allow.clone_from(&self.allow);
        Ok(options)
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// Each finding with its operator, then a summary
    #[default]
    Text,
    /// One line a finding, for editors and build logs
    Short,
    /// One JSON document for all the files
    Json,
}

#[derive(Serialize)]
struct Document {
    version: u32,
    target: String,
    strict: bool,
    passed: bool,
    files: Vec<CheckedFile>,
}

#[derive(Serialize)]
struct CheckedFile {
    file: String,
    passed: bool,
    /// Why the file could not be checked.
    error: Option<String>,
    findings: Vec<Finding>,
}

pub(super) fn run(args: Args) -> Result<Status, Failure> {
    let options = args.criteria.options()?;
    let mut worst = Status::Success;
    let mut files = Vec::new();
    for path in &args.files {
        let outcome = check_file(path, &args.shapes, &options);
        let status = match &outcome {
            Ok(report) if report.passed() => Status::Success,
            Ok(_) => Status::Illegal,
            Err(_) => Status::Unusable,
        };
        worst = worst.max(status);
        let label = io::label(path);
        match (&outcome, args.format) {
            (Err(failure), _) => print_error(failure),
            (Ok(report), Format::Text) => {
                io::print(&render::report(&label, report, options.target))?;
            }
            (Ok(report), Format::Short) => io::print(&render::short(&label, report))?,
            (Ok(_), Format::Json) => {}
        }
        if args.format == Format::Json {
            files.push(CheckedFile {
                file: path.to_string_lossy().into_owned(),
                passed: status == Status::Success,
                error: outcome.as_ref().err().map(ToString::to_string),
                findings: outcome.unwrap_or_default().findings,
            });
        }
    }
    if args.format == Format::Json {
        render::print_json(&Document {
            version: render::JSON_VERSION,
            target: options.target.to_string(),
            strict: options.strict,
            passed: worst == Status::Success,
            files,
        })?;
    }
    Ok(worst)
}

fn check_file(path: &Path, shapes: &ShapeArgs, options: &Options) -> Result<Report, Failure> {
    let input = Input::open(path)?;
    let report = tosa_u55::check(&shapes.model(&input)?, options);
    tracing::info!(?path, findings = report.findings.len(), "checked");
    Ok(report)
}
