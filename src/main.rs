//! The `tosa-u55` command.

mod cli;

fn main() -> std::process::ExitCode {
    cli::main()
}
