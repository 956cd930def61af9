//! `check`: what is wrong with each model, and whether that fails the build.

use std::path::{Path, PathBuf};

use serde::Serialize;
use tosa_u55::check::{Options, Rule};
use tosa_u55::diag::{Finding, Report, Severity};
use tosa_u55::{Model, firmware};

use super::io::{self, Input};
use super::shapes::ShapeArgs;
use super::target::TargetArgs;
use super::{Failure, Status, explain, print_error, render};

#[derive(clap::Args)]
#[command(
    after_help = "This predicts Vela without running it, from its limits and its known faults. \
    For a .tflite file it also says what `compile` can do, and what that overcomes is a warning."
)]
pub(super) struct Args {
    /// The models, as .tosa, .tflite or in the text form. All are checked, and the worst status wins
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
    /// What `compile` can do with a `.tflite` file that has findings.
    compile: Option<String>,
}

pub(super) fn run(args: Args) -> Result<Status, Failure> {
    let options = args.criteria.options()?;
    let mut worst = Status::Success;
    let mut files = Vec::new();
    for path in &args.files {
        let outcome = check_file(path, &args.shapes, &options);
        let status = match &outcome {
            Ok((report, _)) if report.passed() => Status::Success,
            Ok(_) => Status::Illegal,
            Err(_) => Status::Unusable,
        };
        worst = worst.max(status);
        let label = io::label(path);
        match (&outcome, args.format) {
            (Err(failure), _) => print_error(failure),
            (Ok((report, prospect)), Format::Text) => {
                io::print(&render::report(&label, report, options.target))?;
                prospect.iter().try_for_each(|it| io::print(&format!("{label}: {it}\n")))?;
            }
            (Ok((report, _)), Format::Short) => io::print(&render::short(&label, report))?,
            (Ok(_), Format::Json) => {}
        }
        if args.format == Format::Json {
            let error = outcome.as_ref().err().map(ToString::to_string);
            let (report, compile) = outcome.unwrap_or_default();
            files.push(CheckedFile {
                file: path.to_string_lossy().into_owned(),
                passed: status == Status::Success,
                error,
                findings: report.findings,
                compile,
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

/// Also says what `compile` can do with a `.tflite` file that Vela could not take as TOSA.
fn check_file(
    path: &Path,
    shapes: &ShapeArgs,
    options: &Options,
) -> Result<(Report, Option<String>), Failure> {
    let input = Input::open(path)?;
    let model = shapes.model(&input)?;
    let mut report = tosa_u55::check(&model, options);
    tracing::info!(?path, findings = report.findings.len(), "checked");
    let is_in_doubt = input.source.is_tflite() && !report.passed();
    let prospect = is_in_doubt.then(|| try_compile(&model, options, &mut report)).flatten();
    Ok((report, prospect))
}

/// Builds `model` and throws the result away. If that needs no flag, the errors of `report` concern
/// only whoever goes through Vela, and become warnings.
fn try_compile(model: &Model<'_>, options: &Options, report: &mut Report) -> Option<String> {
    let mut build = firmware::Options::default();
    (build.accelerator, build.skip_verification) = (options.target.npu()?.accelerator, true);
    let mut built = firmware::build(model, &build);
    if built.is_err() {
        build.auto = true;
        built = firmware::build(model, &build);
    }
    let command = if build.auto { "tosa-u55 compile --auto" } else { "tosa-u55 compile" };
    let place = match built.map(|compiled| compiled.placement.cpu_operators.len()) {
        Ok(0) => "all on the NPU".into(),
        Ok(count) => format!("with {} on the CPU", render::counted(count, "operator")),
        Err(_) => return Some(format!("`{command}` cannot build it either, and says why")),
    };
    for finding in report.findings.iter_mut().filter(|_| !build.auto) {
        if finding.severity == Severity::Error && finding.code.starts_with('U') {
            finding.notes = vec!["this matters only if you hand Vela the model as TOSA".into()];
            finding.severity = if options.strict { Severity::Error } else { Severity::Warning };
        }
    }
    Some(format!("`{command}` builds it, {place}"))
}
