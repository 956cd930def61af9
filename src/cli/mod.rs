//! Argument parsing, rendering and exit codes. One file a subcommand.

mod build;
mod check;
mod compile;
mod completions;
mod convert;
mod data;
mod explain;
mod help;
mod hunt;
mod inspect;
mod io;
mod npy;
mod output;
mod profile;
mod reduce;
mod render;
mod rewrite;
mod run;
mod shapes;
mod signals;
mod summary;
mod target;
mod vela;
mod verify;

use std::io::Write;
use std::process::ExitCode;

use clap::builder::styling::{AnsiColor, Style};
use clap::{ArgAction, Parser, Subcommand};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// Turns quantised TOSA and TFLite models into checked firmware for the Ethos-U55 and U65.
#[derive(Parser)]
#[command(
    name = "tosa-u55",
    version,
    after_help = "Exit status: 0 for success, 1 for an illegal graph or a mismatch, 2 for bad \
                  usage or an unreadable file. `-` is standard input or output."
)]
struct Cli {
    /// Log to standard error; repeat for more. RUST_LOG overrides this
    #[arg(short, long, global = true, action = ArgAction::Count)]
    verbose: u8,

    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
#[allow(clippy::large_enum_variant, reason = "only one is ever made")]
enum Command {
    /// Turn a model into C, Rust or a _vela.tflite, checked on our simulator of the NPU
    #[command(mut_args = help::tier, after_help = help::MORE, after_long_help = help::LOOKALIKES)]
    Compile(compile::Args),
    /// Show why a model is slow or large, by its own operators, and what would help
    #[command(mut_args = help::tier, after_help = help::MORE, after_long_help = help::LOOKALIKES)]
    Profile(profile::Args),
    /// Summarise a model or a compiled file, list its operators or draw it
    Inspect(inspect::Args),
    /// Say what Vela would refuse or get wrong, and why
    Check(check::Args),
    /// Explain the code of a finding
    Explain(explain::Args),
    /// Write a model that Vela compiles, or say why there is none
    Rewrite(rewrite::Args),
    /// Shrink a model that Vela gets wrong to a few operators, for a bug report
    Reduce(reduce::Args),
    /// Run a model or a compiled file on your own inputs
    Run(run::Args),
    /// Check that a model or a compiled file computes what a model does
    Verify(verify::Args),
    /// Convert .tflite to .tosa, or between .tosa and the text form
    Convert(convert::Args),
    /// Print shell completions or the man page
    Completions(completions::Args),
    /// Build generated networks, to look for faults of Vela's
    #[command(hide = true)]
    Hunt(hunt::Args),
}

/// How a command ended, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Status {
    Success = 0,
    /// The graph is illegal, or a comparison failed.
    Illegal = 1,
    /// Bad usage or an unreadable file.
    Unusable = 2,
}

/// An error that ends a command with [`Status::Unusable`].
type Failure = Box<dyn std::error::Error>;

pub(crate) fn main() -> ExitCode {
    let cli = Cli::parse();
    start_logging(cli.verbose);
    signals::clean_up_on_exit();
    let outcome = match cli.command {
        Command::Inspect(args) => inspect::run(args),
        Command::Check(args) => check::run(args),
        Command::Explain(args) => explain::run(args),
        Command::Rewrite(args) => rewrite::run(args),
        Command::Compile(args) => compile::run(args),
        Command::Profile(args) => profile::run(args),
        Command::Reduce(args) => reduce::run(args),
        Command::Hunt(args) => hunt::run(args),
        Command::Run(args) => run::run(args),
        Command::Verify(args) => verify::run(args),
        Command::Convert(args) => convert::run(args),
        Command::Completions(args) => completions::run(args),
    };
    let status = outcome.unwrap_or_else(|failure| {
        print_error(&failure);
        Status::Unusable
    });
    ExitCode::from(status as u8)
}

/// Prints `error: ...` on standard error.
fn print_error(message: &dyn std::fmt::Display) {
    let red = Style::new().bold().fg_color(Some(AnsiColor::BrightRed.into()));
    let _ = writeln!(anstream::stderr(), "{red}error{red:#}: {message}");
}

fn start_logging(verbosity: u8) {
    let levels = [Level::WARN, Level::INFO, Level::DEBUG, Level::TRACE];
    let asked = std::env::var("RUST_LOG").ok().and_then(|it| it.parse::<Targets>().ok());
    let filter =
        asked.unwrap_or_else(|| Targets::new().with_default(levels[usize::from(verbosity.min(3))]));
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(anstream::stderr)
        .with_timer(tracing_subscriber::fmt::time::uptime())
        .log_internal_errors(false);
    tracing_subscriber::registry().with(filter).with(lines).init();
}
