use std::io::Write;

use anyhow::Result;

use super::Verdict;
use super::args::{Bench, Global};
use super::table::Table;
use super::terminal::Stdout;
use crate::bench::{self, Benchmark};
use crate::spell::{count, number, size};

pub fn run(global: &Global, args: &Bench, out: &mut Stdout) -> Result<Verdict> {
    let measured = bench::run(&global.registry()?, args.path.clone(), global.read_options(&args.provider))?;
    if args.json { out.json(&measured) } else { print(&measured, out) }.map(|()| Verdict::Success)
}

fn print(measured: &Benchmark, out: &mut Stdout) -> Result<()> {
    let Benchmark { providers, threads, sessions, bytes, records, stages, peak_memory_bytes } = measured;
    let providers = providers.iter().map(String::as_str).collect::<Vec<_>>().join(", ");
    writeln!(
        out,
        "{providers}: {}, {}, {}, {}",
        count(*sessions, "session"),
        size(*bytes),
        count(*records, "record"),
        count(*threads, "thread")
    )?;
    let mut table = Table::new(&["STAGE", ">SECONDS", ">MB/S", ">RECORDS/S", "WORK"]);
    let rate = |rate: Option<f64>| rate.map_or("-".into(), |rate| number(rate.round() as u64));
    for stage in stages {
        table.row([
            stage.name.into(),
            format!("{:.3}", stage.seconds),
            rate(stage.megabytes_per_second),
            rate(stage.records_per_second),
            stage.about.into(),
        ]);
    }
    table.print(out)?;
    Ok(writeln!(out, "Peak memory: {}", peak_memory_bytes.map_or("not known on this system".into(), size))?)
}
