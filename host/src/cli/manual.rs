use std::io::Write;

use anyhow::Result;
use clap::{Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;

use super::args::Cli;

pub fn completions(shell: Shell, out: &mut dyn Write) -> Result<()> {
    // The generator panics on a failed write, so it gets a buffer.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "asr-host", &mut script);
    Ok(out.write_all(&script)?)
}

/// One page for all commands.
pub fn man_page(out: &mut dyn Write) -> Result<()> {
    let command = Cli::command().disable_help_subcommand(true);
    Man::new(command.clone()).render(out)?;
    sections(&command, "asr-host", out)
}

fn sections(parent: &Command, path: &str, out: &mut dyn Write) -> Result<()> {
    parent.get_subcommands().try_for_each(|command| {
        let (path, mut options) = (format!("{path} {}", command.get_name()), Vec::new());
        Man::new(command.clone()).render_options_section(&mut options)?;
        writeln!(out, ".SH \"{}\"\n{}", path.to_uppercase(), command.get_about().unwrap_or_default())?;
        out.write_all(String::from_utf8_lossy(&options).replace(".SH ", ".SS ").as_bytes())?;
        sections(command, &path, out)
    })
}
