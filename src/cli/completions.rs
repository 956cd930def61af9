//! `completions`: shell completions and the man page, both from the argument definitions.

use std::path::Path;

use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::Man;

use super::{Cli, Failure, Status, io};

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub(super) struct Args {
    /// The shell to print completions for
    #[arg(ignore_case = true)]
    shell: Option<Shell>,

    /// Print the man page instead
    #[arg(long)]
    man: bool,
}

pub(super) fn run(args: Args) -> Result<Status, Failure> {
    let mut text = Vec::new();
    match args.shell {
        Some(shell) => clap_complete::generate(shell, &mut Cli::command(), "tosa-u55", &mut text),
        None => man_page(&mut text)?,
    }
    io::write(Path::new("-"), &text)?;
    Ok(Status::Success)
}

/// One page for all the subcommands, so that there is one file to install.
fn man_page(out: &mut Vec<u8>) -> std::io::Result<()> {
    let mut command = Cli::command().disable_help_subcommand(true);
    command.build();
    let page = Man::new(command.clone());
    page.render_title(out)?;
    page.render_name_section(out)?;
    page.render_synopsis_section(out)?;
    page.render_options_section(out)?;
    for subcommand in command.get_subcommands() {
        let page = Man::new(subcommand.clone());
        let mut parts = Vec::new();
        page.render_description_section(&mut parts)?;
        page.render_synopsis_section(&mut parts)?;
        page.render_options_section(&mut parts)?;
        let heading = format!(".SH \"TOSA-U55 {}\"\n", subcommand.get_name().to_uppercase());
        out.extend(heading.bytes());
        out.extend(String::from_utf8_lossy(&parts).replace("\n.SH ", "\n.SS ").bytes());
    }
    page.render_extra_section(out)
}
