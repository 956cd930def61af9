//! `rewrite`: write a legal model, or say why there is none. `compile` shares its flags.

use std::path::PathBuf;

use serde::Serialize;
use tosa_u55::Model;
use tosa_u55::diag::Finding;
use tosa_u55::integer_io::QuantizedPort;
use tosa_u55::rewrite::{
    Budget, Change, Optimization, Options, Planned, Rejected, RetypedPort, Rewritten, Step,
    Verification, plan, rewrite_with_progress,
};
use tosa_u55::vela::{self, Vela, Verdict};

use super::check::Criteria;
use super::io::{self, Destination, Form, Input};
use super::render::{self, Command};
use super::run::progress;
use super::shapes::ShapeArgs;
pub(super) use super::target::size;
use super::vela::VelaArgs;
use super::{Failure, Status};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The model, as .tosa, .tflite or in the text form
    #[arg(value_name = "FILE")]
    file: PathBuf,

    #[command(flatten)]
    destination: Destination,

    /// How to print the report. It goes to standard error if the model goes to standard output
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,

    #[command(flatten)]
    flags: Flags,

    /// Do not run Vela on the result, to check its stream on our simulator of the NPU
    #[arg(long, help_heading = "Vela")]
    no_verify: bool,

    #[command(flatten)]
    vela: VelaArgs,
}

const HEADING: &str = "Rewriting";

/// How to rewrite.
#[derive(clap::Args)]
pub(super) struct Flags {
    /// Replace what the NPU lacks by operators it has, bit for bit. Bool ports become int8, and
    /// int64 ports int32
    #[arg(long, help_heading = HEADING)]
    emulate: bool,

    /// Cut the float quantize and dequantize steps off the ports, and report their scales
    #[arg(long, help_heading = HEADING)]
    integer_io: bool,

    /// Make exact changes that lower Vela's cycle estimate
    #[arg(long, help_heading = HEADING)]
    optimize: bool,

    /// Interpret the rewritten model and the original, and write nothing unless they agree
    #[arg(long, help_heading = HEADING)]
    verify: bool,

    /// The most operators that the repair of one operator may take
    #[arg(long, help_heading = HEADING, value_name = "N")]
    #[arg(default_value_t = Budget::default().operators)]
    max_ops: u64,

    /// The most constants and large intermediates that one repair may take, such as 256M
    #[arg(long, help_heading = HEADING, value_name = "SIZE", value_parser = size)]
    #[arg(default_value_t = Budget::default().bytes)]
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
    /// `None` if the target is TOSA, or the model was rejected before Vela.
    stream: Option<StreamCheck>,
    findings: &'a [Finding],
    /// Without the native operators.
    plan: Vec<Planned<'a>>,
}

/// What came of running Vela on the result.
#[derive(Serialize)]
struct StreamCheck {
    /// `right`, `wrong` or `unchecked`.
    verdict: &'static str,
    message: String,
    /// The tensor of the first operator that goes wrong.
    tensor: Option<String>,
}

impl StreamCheck {
    fn of(verdict: &Verdict) -> Self {
        let (name, culprit) = match verdict {
            Verdict::Right(_) => ("right", None),
            Verdict::Wrong { culprit, .. } => ("wrong", culprit.as_ref()),
            _ => ("unchecked", None),
        };
        let tensor = culprit.map(|culprit| culprit.tensor.clone());
        Self { verdict: name, message: verdict.to_string(), tensor }
    }
}

const WAYS_ROUND: &str = "help: `tosa-u55 compile` builds the model without Vela, and `tosa-u55 reduce` \
    makes a small one for a bug report. Other flags for Vela after `--` may avoid the fault. \
    `--no-verify` writes the file as it is";

impl Flags {
    pub(super) fn options(&self) -> Result<Options, Failure> {
        let mut options = Options::default();
        options.check = self.criteria.options()?;
        options.emulate = self.emulate;
        options.integer_io = self.integer_io;
        options.optimize = self.optimize;
        options.verify = self.verify;
        options.budget.operators = self.max_ops;
        options.budget.bytes = self.max_bytes;
        Ok(options)
    }
}

pub(super) fn run(args: Args) -> Result<Status, Failure> {
    let options = args.flags.options()?;
    let input = Input::open(&args.file)?;
    let model = args.flags.shapes.model(&input)?;
    let result = rewrite_with_progress(&model, &options, progress("verifying"));
    let verdict = result.as_ref().ok().map(|it| check_stream(&args, it, &options));
    let verdict = verdict.transpose()?.flatten();
    let is_written = result.is_ok() && !matches!(verdict, Some(Verdict::Wrong { .. }));
    if let (Ok(rewritten), true) = (&result, is_written) {
        args.destination.write_over(&args.file, &rewritten.model, Form::Tosa)?;
    }
    let (file, target, output) = (&input.label, options.check.target, &args.destination.output);
    let print = if io::is_stream(output) { io::eprint } else { io::print };
    let json = || json(&args, &model, &options, &result, verdict.as_ref());
    let said = verdict.as_ref().map(|verdict| format!("{verdict}\n")).unwrap_or_default();
    match (args.format, &result) {
        (Format::Json, _) if io::is_stream(output) => print(&json()?)?,
        (Format::Json, _) => io::write("-".as_ref(), json()?.as_bytes())?,
        (Format::Text, Ok(_)) if !is_written => {
            io::eprint(&format!("{file}: {said}{WAYS_ROUND}\nnothing was written\n"))?;
        }
        (Format::Text, Ok(rewritten)) => {
            let wrote = (!io::is_stream(output)).then(|| format!("wrote {}\n", io::label(output)));
            print(
                &(render::rewritten(file, rewritten, target) + &said + &wrote.unwrap_or_default()),
            )?;
        }
        (Format::Text, Err(rejected)) => {
            let report = render::rejected(file, rejected, target, Command::Rewrite);
            io::eprint(&(report + "nothing was written\n"))?;
        }
    }
    let status = if is_written { Status::Success } else { Status::Illegal };
    // The process ends next, and freeing a large model takes a twentieth of the run.
    std::mem::forget(result);
    std::mem::forget(model);
    Ok(status)
}

/// `None` if the target is no NPU.
fn check_stream(
    args: &Args,
    rewritten: &Rewritten<'_>,
    options: &Options,
) -> Result<Option<Verdict>, Failure> {
    let Some(npu) = options.check.target.npu() else { return Ok(None) };
    if args.no_verify {
        return Ok(Some(Verdict::Unchecked("`--no-verify` was given".into())));
    }
    let settings = args.vela.settings(npu.accelerator);
    let check = |vela: Vela| vela.check_rewritten(rewritten, progress("checking Vela's stream"));
    match Vela::find(&settings).and_then(check) {
        // Whoever names a Vela on the command line counts on it.
        Err(vela::Error::Unusable(why)) if settings.program.is_none() => {
            Ok(Some(Verdict::Unchecked(why)))
        }
        verdict => Ok(Some(verdict?)),
    }
}

fn json(
    args: &Args,
    model: &Model<'_>,
    options: &Options,
    result: &Result<Rewritten<'_>, Rejected>,
    verdict: Option<&Verdict>,
) -> Result<String, Failure> {
    let (report, verification) = match result {
        Ok(rewritten) => (&rewritten.report, &rewritten.verification),
        Err(rejected) => (&rejected.report, &rejected.verification),
    };
    let (rewritten, plan) = (result.as_ref().ok(), plan(model, options));
    // In a model that was written, what the plan refuses was cut off with a float port.
    let is_news = |operator: &Planned<'_>| match operator.step {
        Step::Native => false,
        Step::Refused(_) => rewritten.is_none(),
        _ => true,
    };
    let document = Document {
        version: render::JSON_VERSION,
        file: args.file.to_string_lossy().into_owned(),
        target: options.check.target.to_string(),
        written: rewritten.is_some() && !matches!(verdict, Some(Verdict::Wrong { .. })),
        changes: rewritten.map_or(&[], |rewritten| &rewritten.changes),
        optimizations: rewritten.map_or(&[], |rewritten| &rewritten.optimizations),
        retyped_ports: rewritten.map_or(&[], |rewritten| &rewritten.retyped_ports),
        quantized_ports: rewritten.map_or(&[], |rewritten| &rewritten.quantized_ports),
        verification: verification.as_ref(),
        stream: verdict.map(StreamCheck::of),
        findings: &report.findings,
        plan: plan.operators(model).filter(is_news).collect(),
    };
    render::json(&document)
}
