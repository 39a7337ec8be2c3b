//! The `asr-host` command.

mod args;
mod bench;
mod convert;
mod coverage;
mod json_list;
mod list;
mod manual;
mod page;
mod plugins;
mod report;
mod search;
mod show;
mod table;
mod terminal;
mod usage;
mod validate;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use args::{Cli, Command};
use clap::Parser;

use crate::UsageError;

/// Whether a command that ran to its end did all that it was asked.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Success,
    Failure,
}

impl Verdict {
    fn unless(has_failed: bool) -> Self {
        if has_failed { Self::Failure } else { Self::Success }
    }
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let mut out = terminal::Stdout::new();
    let error = match run(&cli, &mut out).and_then(|verdict| Ok(out.flush().map(|()| verdict)?)) {
        Ok(verdict) => return ExitCode::from(u8::from(verdict == Verdict::Failure)),
        Err(_) if out.is_closed() => return ExitCode::SUCCESS,
        Err(error) => error,
    };
    terminal::error(&format!("{error:#}"));
    ExitCode::from(if error.is::<UsageError>() { 2 } else { 1 })
}

fn run(cli: &Cli, out: &mut terminal::Stdout) -> Result<Verdict> {
    let global = &cli.global;
    match &cli.command {
        Command::Convert(args) => convert::run(global, args, out),
        Command::List(args) => list::run(global, args, out),
        Command::Show(args) => show::show(global, args, out),
        Command::Context(args) => show::context(global, args, out),
        Command::Usage(args) => usage::run(global, args, out),
        Command::Search(args) => search::run(global, args, out),
        Command::Coverage(args) => coverage::run(global, args, out),
        Command::Validate { path } => validate::run(global, path, out),
        Command::Plugins(command) => plugins::run(global, command, out),
        Command::Bench(args) => bench::run(global, args, out),
        Command::Completions { shell } => manual::completions(*shell, out).map(|()| Verdict::Success),
        Command::Man => manual::man_page(out).map(|()| Verdict::Success),
    }
}
