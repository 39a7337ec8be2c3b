use std::io::Write;

use anyhow::Result;

use super::args::{Coverage, Global};
use super::table::Table;
use super::terminal::{Stdout, one_line};
use super::{Verdict, report};
use crate::coverage::{Count, CoverageReport, ProviderCoverage};
use crate::spell::{count, number, size};

pub fn run(global: &Global, args: &Coverage, out: &mut Stdout) -> Result<Verdict> {
    let library = global.library(&[&args.paths[..], &args.query.from].concat(), &args.query.filters.provider)?;
    let sessions = library.select(&args.query.filters.resolve()?)?;
    let (readable, outcome) = library.summaries(&sessions);
    let mut coverage = CoverageReport::default();
    for (session, summary) in readable {
        coverage.add(session.agent(), summary, &session.report(1)?.coverage);
    }
    if args.query.json {
        out.json(&coverage)?;
    } else {
        coverage.providers.iter().try_for_each(|(name, provider)| print(name, provider, out))?;
    }
    report::query(&outcome, coverage.providers.is_empty())
}

fn print(name: &str, provider: &ProviderCoverage, out: &mut Stdout) -> Result<()> {
    let ProviderCoverage { sessions, read, agent_versions, losses, types } = provider;
    writeln!(
        out,
        "{}: {}, {}, {}",
        one_line(name),
        count(*sessions, "session"),
        count(read.lines, "line"),
        size(read.bytes)
    )?;
    let mut table = Table::new(&["NATIVE TYPE", ">MAPPED", ">JOINED", ">VENDOR", ">DAMAGED", ">SIZE", "UNKNOWN"]);
    for (native_type, counts) in types {
        let fates = [counts.mapped, counts.joined, counts.vendor, counts.damaged];
        let lines = fates.map(|Count { lines, .. }| if lines == 0 { "-".into() } else { number(lines) });
        let bytes = size(fates.iter().fold(0, |total, count| count.bytes.saturating_add(total)));
        let members = counts.unknown_members.keys().map(String::as_str);
        let unknown: Vec<_> = counts.unknown.then_some("the type").into_iter().chain(members).collect();
        table.row([native_type.clone()].into_iter().chain(lines).chain([bytes, unknown.join(", ")]));
    }
    table.print(out)?;
    for (label, sessions) in [("Agent versions", agent_versions), ("Declared losses", losses)] {
        let listed: Vec<_> =
            sessions.iter().map(|(name, sessions)| format!("{name} ({})", count(*sessions, "session"))).collect();
        writeln!(
            out,
            "{label}: {}",
            if listed.is_empty() { "none".into() } else { one_line(&listed.join(", ")).into_owned() }
        )?;
    }
    Ok(writeln!(out)?)
}
