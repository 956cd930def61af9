//! `rewrite`: write a legal model, or say why there is none. `compile` starts the same way.

use std::path::PathBuf;

use serde::Serialize;
use tosa_u55::Model;
use tosa_u55::diag::Finding;
use tosa_u55::integer_io::QuantizedPort;
use tosa_u55::rewrite::{Budget, Change, Optimization, Options, Rejected, RetypedPort, Rewritten};

use super::check::Criteria;
use super::io::{self, Destination, Form, Input};
use super::shapes::ShapeArgs;
use super::{Failure, Status, render, verify};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The model, as .tosa or in the text form
    #[arg(value_name = "FILE")]
    file: PathBuf,

    #[command(flatten)]
    destination: Destination,

    #[command(flatten)]
    flags: Flags,

    /// How to print the report. It goes to standard error if the model goes to standard output
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
}

/// How to rewrite.
#[derive(clap::Args)]
pub(super) struct Flags {
    /// Replace what the U55 lacks by operators it has, bit for bit. Bool ports become int8
    #[arg(long)]
    emulate: bool,

    /// Cut the float quantize and dequantize steps off the ports, and report their scales
    #[arg(long)]
    integer_io: bool,

    /// Make exact changes that lower Vela's cycle estimate
    #[arg(long)]
    optimize: bool,

    /// Run both models on the same inputs, and write nothing unless they agree
    #[arg(long)]
    verify: bool,

    /// The most operators that the repair of one operator may take
    #[arg(long, value_name = "N", default_value_t = Budget::default().operators)]
    max_ops: u64,

    /// The most bytes of constants and large intermediates that one repair may take
    #[arg(long, value_name = "N", default_value_t = Budget::default().bytes)]
    max_bytes: u64,

    #[command(flatten)]
    pub criteria: Criteria,

    #[command(flatten)]
    pub shapes: ShapeArgs,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// The changes, then any findings
    #[default]
    Text,
    /// One JSON document
    Json,
}

/// How a rewrite went.
pub(super) struct Attempt<'a> {
    options: Options,
    result: Result<Rewritten<'a>, Rejected>,
    verification: Option<Verification>,
}

#[derive(Serialize)]
struct Verification {
    equal: bool,
    message: String,
}

#[derive(Serialize)]
struct Document<'a> {
    version: u32,
    file: String,
    target: String,
    written: bool,
    changes: &'a [Change],
    optimizations: &'a [Optimization],
    retyped_ports: &'a [RetypedPort],
    quantized_ports: &'a [QuantizedPort],
    verification: Option<&'a Verification>,
    findings: &'a [Finding],
}

/// A model can have thousands of changes. The JSON report lists them all.
const LINES_SHOWN: usize = 200;

pub(super) fn run(args: Args) -> Result<Status, Failure> {
    let input = Input::open(&args.file)?;
    let model = args.flags.shapes.model(&input)?;
    let attempt = args.flags.attempt(&model)?;
    if let Some(rewritten) = attempt.success() {
        args.destination.write(&rewritten.model, Form::Tosa)?;
    }
    let output = &args.destination.output;
    match (args.format, io::is_stream(output)) {
        (Format::Json, false) => render::print_json(&attempt.document(&args))?,
        (Format::Json, true) => {
            io::eprint(&(serde_json::to_string_pretty(&attempt.document(&args))? + "\n"))?
        }
        (Format::Text, is_stream) => {
            let last = match attempt.success() {
                Some(_) if is_stream => String::new(),
                Some(_) => format!("wrote {}\n", io::label(output)),
                None => "nothing was written\n".into(),
            };
            let print =
                if is_stream || attempt.success().is_none() { io::eprint } else { io::print };
            print(&(attempt.text(&input.label) + &last))?;
        }
    }
    let status = if attempt.success().is_some() { Status::Success } else { Status::Illegal };
    // The process ends next, and freeing a large model takes a twentieth of the run.
    std::mem::forget(attempt);
    std::mem::forget(model);
    Ok(status)
}

impl Flags {
    /// Rewrites `model`, whose shapes are pinned, and verifies the result if asked to.
    pub(super) fn attempt<'a>(&self, model: &'a Model<'a>) -> Result<Attempt<'a>, Failure> {
        let mut options = Options::default();
        options.check = self.criteria.options()?;
        (options.emulate, options.integer_io, options.optimize) =
            (self.emulate, self.integer_io, self.optimize);
        (options.budget.operators, options.budget.bytes) = (self.max_ops, self.max_bytes);
        let result = tosa_u55::rewrite(model, &options);
        let mut verification = None;
        if let (Ok(rewritten), true) = (&result, self.verify) {
            let outcome = verify::written(model, &rewritten.model.to_bytes()?, self.integer_io)?;
            verification =
                Some(Verification { equal: outcome.is_equal(), message: outcome.to_string() });
        }
        Ok(Attempt { options, result, verification })
    }
}

impl<'a> Attempt<'a> {
    /// The model to go on with, unless it was rejected or failed its verification.
    pub(super) fn success(&self) -> Option<&Rewritten<'a>> {
        self.result.as_ref().ok().filter(|_| self.verification.as_ref().is_none_or(|it| it.equal))
    }

    /// The changes, the findings and the verdict.
    pub(super) fn text(&self, file: &str) -> String {
        let target = self.options.check.target;
        let rewritten = match &self.result {
            Ok(rewritten) => rewritten,
            Err(rejected) => return render::report(file, &rejected.report, target),
        };
        let mut lines: Vec<_> = rewritten.differences().collect();
        let state = if lines.is_empty() {
            "nothing to change".into()
        } else {
            render::counted(lines.len(), "change")
        };
        // The changes come first. Those that cost much and everything about ports are always shown.
        let mut shown =
            rewritten.changes.iter().enumerate().map(|(at, it)| at < LINES_SHOWN || it.expensive);
        let all = lines.len();
        lines.retain(|_| shown.next().unwrap_or(true));
        let mut text: String = lines.iter().map(|line| format!("{line}\n")).collect();
        if lines.len() < all {
            text += &format!("and {} more, which `--format json` lists\n", all - lines.len());
        }
        text += &render::findings(file, &rewritten.report);
        text += &format!("{file}: {state}; {}\n", render::verdict(&rewritten.report, target));
        text.extend(self.verification.as_ref().map(|it| format!("{}\n", it.message)));
        text
    }

    fn document(&self, args: &Args) -> Document<'_> {
        let rewritten = self.result.as_ref().ok();
        Document {
            version: render::JSON_VERSION,
            file: args.file.to_string_lossy().into_owned(),
            target: self.options.check.target.to_string(),
            written: self.success().is_some(),
            changes: rewritten.map_or(&[], |it| &it.changes),
            optimizations: rewritten.map_or(&[], |it| &it.optimizations),
            retyped_ports: rewritten.map_or(&[], |it| &it.retyped_ports),
            quantized_ports: rewritten.map_or(&[], |it| &it.quantized_ports),
            verification: self.verification.as_ref(),
            findings: &self.result.as_ref().map_or_else(|it| &it.report, |it| &it.report).findings,
        }
    }
}
