//! `inspect`: a model on one screen, operator by operator, or as a picture.

mod stream;

use std::path::{Path, PathBuf};

use serde::Serialize;
use tosa_u55::Model;
use tosa_u55::check::Target;
use tosa_u55::diag::{Finding, Report};
use tosa_u55::picture::Picture;
use tosa_u55::sim::Archive;
use tosa_u55::summary::{Operator, Summary, operators};

use super::check::Criteria;
use super::io::{self, Input};
use super::run::{Compiled, binary};
use super::shapes::ShapeArgs;
use super::{Failure, Status, render};

/// The most findings that the summary names.
const FINDINGS_SHOWN: usize = 8;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A model, a _vela.tflite, a NAME.bin, or the .npz file of `vela --output-format raw`
    file: PathBuf,

    /// Also list every operator, numbered as in findings
    #[arg(long)]
    ops: bool,

    /// What to print
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,

    #[command(flatten)]
    criteria: Criteria,

    #[command(flatten)]
    shapes: ShapeArgs,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    /// A summary on one screen
    #[default]
    Text,
    /// The summary and the findings, for programs
    Json,
    /// A picture with the findings marked, for Graphviz
    Dot,
    /// The same picture, ready to view
    Svg,
}

#[derive(Serialize)]
struct Document<'a> {
    version: u32,
    file: &'a str,
    #[serde(flatten)]
    summary: Summary,
    target: String,
    passed: bool,
    findings: &'a [Finding],
    #[serde(skip_serializing_if = "Option::is_none")]
    ops: Option<Vec<Operator>>,
}

/// An illegal model is still inspected with success: failing a build is `check`'s job.
pub(super) fn run(args: Args) -> Result<Status, Failure> {
    if args.ops && matches!(args.format, Format::Dot | Format::Svg) {
        return Err("--ops goes with --format text or json, not with a picture".into());
    }
    let input = Input::open(&args.file)?;
    if Archive::is_npz(input.source.bytes()) {
        let compiled = Compiled::read(&input)?;
        match args.format {
            Format::Text => io::print(&stream::text(&input.label, &compiled))?,
            Format::Json => {
                render::print_json(&stream::json(&args.file.to_string_lossy(), &compiled))?
            }
            Format::Dot | Format::Svg => {
                return Err("only a model can be drawn, not an .npz".into());
            }
        }
        return Ok(Status::Success);
    }
    if let Some(binary) = binary::open(&input)? {
        match args.format {
            Format::Text => io::print(&binary::text(&input.label, &binary, args.ops))?,
            Format::Json => render::print_json(&binary::json(&args.file, &binary))?,
            Format::Dot | Format::Svg => {
                return Err("only a model can be drawn, not a compiled file".into());
            }
        }
        return Ok(Status::Success);
    }
    let model = args.shapes.model(&input)?;
    let options = args.criteria.options()?;
    let report = tosa_u55::check(&model, &options);
    let draw = |form: fn(&Picture) -> String| {
        io::write(Path::new("-"), form(&Picture::of(&model, &report)).as_bytes())
    };
    match args.format {
        Format::Text => {
            let (file, summary) = (&input.label, Summary::of(&model));
            let verdict = verdict(&report, options.target);
            let listing = if args.ops { listing(&model) } else { String::new() };
            io::print(&format!("file       {file}\n{summary}{verdict}{listing}"))?;
        }
        Format::Json => render::print_json(&Document {
            version: render::JSON_VERSION,
            file: &args.file.to_string_lossy(),
            summary: Summary::of(&model),
            target: options.target.to_string(),
            passed: report.passed(),
            findings: &report.findings,
            ops: args.ops.then(|| operators(&model).collect()),
        })?,
        Format::Dot => draw(Picture::to_dot)?,
        Format::Svg => draw(Picture::to_svg)?,
    }
    Ok(Status::Success)
}

fn verdict(report: &Report, target: Target) -> String {
    let mut lines = vec![render::verdict(report, target)];
    lines.extend(report.findings.iter().take(FINDINGS_SHOWN).map(|finding| {
        let fix = finding.fix.map(|fix| format!(" ({})", render::fixable(fix))).unwrap_or_default();
        format!("{}[{}]: {}{fix}", finding.severity, finding.code, finding.message)
    }));
    if report.findings.len() > FINDINGS_SHOWN {
        lines.push("`tosa-u55 check` shows the rest".to_owned());
    }
    format!("verdict    {}\n", lines.join("\n           "))
}

fn listing(model: &Model<'_>) -> String {
    let line = |op: Operator| {
        let heading = match (op.index, op.block) {
            (0, Some(block)) => format!("\nblock {block:?}\n"),
            (0, None) => "\n".to_owned(),
            _ => String::new(),
        };
        format!("{heading}{:5}  {}\n", op.index, op.line)
    };
    operators(model).map(line).collect()
}
