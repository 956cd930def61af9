//! `compile`: from a model to sources that firmware links.

use std::ffi::OsString;
use std::path::PathBuf;

use tosa_u55::firmware::{self, Accelerator, Compiled, Error, Language};

use super::io::{self, Input};
use super::{Failure, Status, print_error, rewrite};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A .tosa file or the text form
    file: PathBuf,

    /// The folder for the sources; it is created if it is missing
    #[arg(short, long, value_name = "DIR")]
    output_dir: PathBuf,

    /// The stem of the files and the prefix of the C symbols
    #[arg(long, default_value = "model")]
    name: String,

    /// The language to write
    #[arg(long, value_name = "LANGUAGE", default_value = "c", ignore_case = true)]
    emit: Emit,

    /// Fail if the model needs more SRAM, such as 262144, 0x40000 or 256K
    #[arg(long, value_name = "SIZE", value_parser = size)]
    max_sram: Option<u64>,

    /// Fail if the command stream and the weights need more flash
    #[arg(long, value_name = "SIZE", value_parser = size)]
    max_flash: Option<u64>,

    /// The linker section of the command stream [default: .rodata.NAME_command_stream]
    #[arg(long, value_name = "SECTION")]
    command_section: Option<String>,

    /// The linker section of the weights [default: .rodata.NAME_weights]
    #[arg(long, value_name = "SECTION")]
    weights_section: Option<String>,

    /// Write the dependencies to this file, for Make or Ninja
    #[arg(long, value_name = "PATH")]
    depfile: Option<PathBuf>,

    /// The Vela to run [default: $TOSA_U55_VELA, else the one beside this program, else on PATH]
    #[arg(long, value_name = "PATH")]
    vela: Option<PathBuf>,

    #[command(flatten)]
    rewrite: rewrite::Flags,

    /// More flags for Vela
    #[arg(last = true, value_name = "VELA_FLAG")]
    vela_flags: Vec<OsString>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Emit {
    /// NAME.c, NAME.h and NAME_invoke.c
    C,
    /// NAME.rs, for no_std crates
    Rust,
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
        options
    }

    fn output(&self) -> firmware::Output {
        let mut output = firmware::Output::new(&self.output_dir);
        output.name = self.name.clone();
        output.language = match self.emit {
            Emit::C => Language::C,
            Emit::Rust => Language::Rust,
        };
        output.command_section = self.command_section.clone();
        output.weights_section = self.weights_section.clone();
        output.depfile = self.depfile.clone();
        output
    }
}

pub(super) fn run(args: Args) -> Result<Status, Failure> {
    let Some(npu) = args.rewrite.criteria.target.target()?.npu() else {
        return Err("`--target tosa` would let through what Vela gets wrong; leave it out".into());
    };
    let (options, output) = (args.options(npu.accelerator), args.output());
    output.validate()?;
    let input = Input::open(&args.file)?;
    let model = args.rewrite.shapes.model(&input)?;
    let attempt = args.rewrite.attempt(&model)?;
    let report = attempt.text(&input.label);
    let Some(rewritten) = attempt.success() else {
        io::eprint(&(report + "nothing was written\n"))?;
        return Ok(Status::Illegal);
    };
    io::print(&report)?;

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
    if !io::is_stream(&args.file) {
        compiled.dependencies.insert(0, args.file);
    }
    compiled.dependencies.extend(std::env::current_exe());
    let sources = compiled.write(&output)?;
    io::print(&summary(&compiled, &sources))?;
    Ok(Status::Success)
}

/// Vela's own output is noise, unless the user asked it for a listing or us for more detail.
fn show_log(log: &str, options: &firmware::Options) -> Result<(), Failure> {
    if options.asks_vela_for_details() || tracing::enabled!(tracing::Level::INFO) {
        io::eprint(log)?;
    }
    Ok(())
}

fn summary(model: &Compiled, sources: &[PathBuf]) -> String {
    let Compiled { accelerator, system_config, memory_mode, cycles, sram, .. } = model;
    let (commands, weights) = (model.command_stream.len(), model.weights.len());
    let sources: Vec<_> = sources.iter().map(|path| io::label(path)).collect();
    let scratch = match model.fast_scratch_size {
        0 => String::new(),
        _ => format!(", which cache {} bytes of scratch memory", model.scratch_size),
    };
    format!(
        "target  {accelerator}, {system_config}, {memory_mode}\n\
         cycles  {cycles} (Vela's estimate)\n\
         SRAM    {sram} bytes{scratch}\n\
         flash   {} bytes: {commands} of commands, {weights} of weights\n\
         wrote   {}\n",
        model.flash(),
        sources.join(", "),
    )
}
