use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use asr_core::testkit;
use serde::Serialize;

use super::Verdict;
use super::args::{Global, Plugins};
use super::table::Table;
use super::terminal::{Stdout, one_line};
use crate::plugins;
use crate::spell::count;

#[derive(Serialize)]
struct Listed {
    name: String,
    version: String,
    abi: u32,
    origin: String,
}

pub fn run(global: &Global, command: &Plugins, out: &mut Stdout) -> Result<Verdict> {
    let done = match command {
        Plugins::List { json } => return list(global, *json, out),
        Plugins::Install { file } => {
            plugins::install(file).map(|(name, path)| format!("Installed {name} as {}", path.display()))
        }
        Plugins::Remove { name } => plugins::remove(name).map(|path| format!("Removed {}", path.display())),
        Plugins::Check { file, home } => check(global, file, home),
    };
    writeln!(out, "{}", one_line(&done?))?;
    Ok(Verdict::Success)
}

fn list(global: &Global, json: bool, out: &mut Stdout) -> Result<Verdict> {
    let describe = |plugin: &plugins::Plugin| Listed {
        name: plugin.client.info().name.clone(),
        version: plugin.client.info().version.clone(),
        abi: asr_abi::VERSION,
        origin: plugin.file.as_ref().map_or("linked".into(), |file| file.display().to_string()),
    };
    let listed: Vec<_> = global.registry()?.plugins().map(describe).collect();
    if json {
        out.json(&listed)?;
    } else {
        let mut table = Table::new(&["NAME", "VERSION", "ABI", "ORIGIN"]);
        listed.into_iter().for_each(|one| table.row([one.name, one.version, one.abi.to_string(), one.origin]));
        table.print(out)?;
    }
    Ok(Verdict::Success)
}

fn check(global: &Global, file: &Path, home: &Path) -> Result<String> {
    ensure!(home.exists(), "{} does not exist; name a small home to check on", home.display());
    let mut registry = global.registry()?;
    let client = match file.to_str() {
        Some(name) if registry.get(name).is_ok() || !name.contains(['.', '/', '\\']) && !file.exists() => {
            registry.get(name)
        }
        _ => registry.load(file),
    };
    let client = &client?.client;
    let name = &client.info().name;
    let checked = testkit::check_client(client, home).with_context(|| format!("{name} breaks the contract"))?;
    Ok(format!(
        "{name} keeps the contract: {}, {}, {} accounted for, the same bytes each time, {} truncated copies survived",
        count(checked.sessions, "session"),
        count(checked.records, "valid record"),
        count(checked.lines, "line"),
        checked.truncated_copies
    ))
}
