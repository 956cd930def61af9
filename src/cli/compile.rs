//! `compile`: from a model to sources that firmware links.

use std::ffi::OsString;
use std::path::PathBuf;

use tosa_u55::firmware::{self, Accelerator, Error};

use super::io::{self, Input};
use super::{Failure, Status, output, print_error, rewrite};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A .tosa file or the text form
    file: PathBuf,

    #[command(flatten)]
    output: output::Flags,

    /// Fail if the model needs more SRAM, such as 262144, 0x40000 or 256K
    #[arg(long, value_name = "SIZE", value_parser = size)]
    max_sram: Option<u64>,

    /// Fail if the command stream and the weights need more flash
    #[arg(long, value_name = "SIZE", value_parser = size)]
    max_flash: Option<u64>,

    /// The Vela to run [default: $TOSA_U55_VELA, else the one beside this program, else on PATH]
    #[arg(long, value_name = "PATH")]
    vela: Option<PathBuf>,

    #[command(flatten)]
    rewrite: rewrite::Flags,

    /// More flags for Vela
    #[arg(last = true, value_name = "VELA_FLAG")]
    vela_flags: Vec<OsString>,
}

/// As in a linker script, K is 1024 however it is spelled.
fn size(text: &str) -> Result<u64, &'static str> {
    let size = match text.to_ascii_lowercase().strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => parse_size::Config::new().with_binary().parse_size(text).ok(),
    };
    size.ok_or("expected a number of bytes, such as 262144, 0x40000, 256K or 1.5MiB")
}

impl Args {
    fn options(&self, accelerator: Accelerator) -> firmware::Options {
        let mut options = firmware::Options::default();
        options.accelerator = accelerator;
        options.vela = self.vela.clone();
        options.vela_flags = self.vela_flags.clone();
        options.max_sram = self.max_sram;
        options.max_flash = self.max_flash;
        options.self_test = self.output.self_test;
        options
    }
}

pub(super) fn run(args: Args) -> Result<Status, Failure> {
    let Some(npu) = args.rewrite.criteria.target.target()?.npu() else {
        return Err("`--target tosa` would let through what Vela gets wrong; leave it out".into());
    };
    let mut options = args.options(npu.accelerator);
    options.descriptions = args.output.descriptions()?;
    let mut inputs = args.output.inputs();
    if !io::is_stream(&args.file) {
        inputs.insert(0, args.file.clone());
    }
    args.output.output().validate_against(&inputs)?;
    let input = Input::open(&args.file)?;
    let model = args.rewrite.shapes.model(&input)?;
    let attempt = args.rewrite.attempt(&model)?;
    let report = attempt.text(&input.label);
    let Some(rewritten) = attempt.success() else {
        io::eprint(&(report + "nothing was written\n"))?;
        return Ok(Status::Illegal);
    };
    args.output.tell(&report)?;

    let mut compiled = match firmware::compile(rewritten, &options) {
        Ok(compiled) => compiled,
        Err(error @ (Error::VelaFailed { .. } | Error::OverBudget(_) | Error::Unfit(_))) => {
            if let Error::VelaFailed { log, .. } = &error {
                show_log(log, &options)?;
            }
            print_error(&format_args!("{}: {error}", input.label));
            return Ok(Status::Illegal);
        }
        Err(error) => return Err(error.into()),
    };
    show_log(&compiled.log, &options)?;
    for warning in &compiled.warnings {
        io::eprint(&format!("warning: {}: {warning}\n", input.label))?;
    }
    compiled.dependencies.splice(..0, inputs);
    compiled.dependencies.extend(std::env::current_exe());
    args.output.finish(&compiled)?;
    Ok(Status::Success)
}

/// Vela's own output is noise, unless the user asked it for a listing or us for more detail.
fn show_log(log: &str, options: &firmware::Options) -> Result<(), Failure> {
    if options.asks_vela_for_details() || tracing::enabled!(tracing::Level::INFO) {
        io::eprint(log)?;
    }
    Ok(())
}
