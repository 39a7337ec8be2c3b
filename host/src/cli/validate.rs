use std::io::Write;
use std::path::Path;

use anyhow::Result;

use super::Verdict;
use super::args::Global;
use super::terminal::{Stdout, one_line};
use crate::spell::count;
use crate::validate::{Validation, validate};

pub fn run(global: &Global, path: &Path, out: &mut Stdout) -> Result<Verdict> {
    let Validation { streams, records, faults } = validate(path, global.threads())?;
    for fault in &faults {
        writeln!(out, "{}", one_line(&fault.to_string()))?;
    }
    let verdict = if faults.is_empty() { "valid".into() } else { count(faults.len(), "fault") };
    writeln!(out, "{}, {}: {verdict}", count(streams, "stream"), count(records, "record"))?;
    Ok(Verdict::unless(!faults.is_empty()))
}
