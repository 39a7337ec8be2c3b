use anyhow::Result;
use asr_core::record::Summary;
use foldhash::HashMap;
use jiff::tz::TimeZone;
use serde::Serialize;
use serde_json::value::RawValue;

use super::args::{Global, List};
use super::table::Table;
use super::terminal::Stdout;
use super::{Verdict, report};
use crate::Session;
use crate::spell;

const LABEL_CHARS: usize = 60;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row<'r> {
    provider: &'r str,
    session_id: &'r str,
    started_at: Option<&'r str>,
    ended_at: Option<&'r str>,
    title: Option<&'r str>,
    first_prompt: Option<&'r str>,
    cwd: Option<&'r str>,
    turns: u64,
    tool_calls: u64,
    usage: Box<RawValue>,
    gaps: u64,
    spawned_by: Option<&'r str>,
    forked_from: Option<&'r str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    depth: Option<usize>,
}

struct Listed<'l> {
    session: &'l Session,
    summary: &'l Summary,
}

pub fn run(global: &Global, args: &List, out: &mut Stdout) -> Result<Verdict> {
    let (library, filter) = args.query.open(global)?;
    let (summaries, outcome) = library.summaries(&library.select(&filter)?);
    let mut listed: Vec<_> = summaries.into_iter().map(|(session, summary)| Listed { session, summary }).collect();
    listed.sort_by_cached_key(|one| one.summary.started_at.as_deref().and_then(asr_core::time::to_millis));
    let order = if args.tree { tree_order(&listed) } else { (0..listed.len()).map(|index| (index, 0)).collect() };
    if args.query.json {
        let rows = order.iter().map(|&(index, depth)| row(&listed[index], args.tree.then_some(depth)));
        out.json(&rows.collect::<Result<Vec<_>>>()?)?;
    } else if !listed.is_empty() {
        print(&listed, &order, &args.query.filters.zone(), out)?;
    }
    let verdict = report::query(&outcome, listed.is_empty());
    library.abandon();
    verdict
}

fn row<'r>(&Listed { session, summary }: &Listed<'r>, depth: Option<usize>) -> Result<Row<'r>> {
    Ok(Row {
        provider: session.agent(),
        session_id: session.id(),
        started_at: summary.started_at.as_deref(),
        ended_at: summary.ended_at.as_deref(),
        title: summary.title.as_deref(),
        first_prompt: summary.first_prompt.as_deref(),
        cwd: summary.cwd.as_deref(),
        turns: summary.prompts,
        tool_calls: summary.tool_calls,
        usage: super::usage::usage_json(summary.tokens)?,
        gaps: summary.gaps,
        spawned_by: summary.spawned_by.as_deref(),
        forked_from: summary.forked_from.as_deref(),
        depth,
    })
}

/// Each session's position and depth, with children after their parent.
fn tree_order(listed: &[Listed<'_>]) -> Vec<(usize, usize)> {
    let names: Vec<_> = listed.iter().map(|one| one.session.name()).collect();
    crate::view::nest(
        &names.iter().zip(listed).map(|(name, one)| (name.as_str(), one.summary.parent())).collect::<Vec<_>>(),
    )
}

fn print(listed: &[Listed<'_>], order: &[(usize, usize)], zone: &TimeZone, out: &mut Stdout) -> Result<()> {
    const DEEPEST_INDENT: usize = 12;
    let ids = short_ids(listed);
    let mut table = Table::new(&["STARTED", "PROVIDER", "SESSION", ">TURNS", ">TOKENS", "FOLDER", "TITLE"]);
    for &(index, depth) in order {
        let Listed { session, summary } = listed[index];
        let link = if summary.spawned_by.is_some() { "└ subagent: " } else { "└ fork: " };
        let indent = if depth == 0 { String::new() } else { "  ".repeat(depth.min(DEEPEST_INDENT) - 1) + link };
        table.row([
            &spell::moment(summary.started_at.as_deref(), zone),
            session.agent(),
            ids[session.id()],
            &spell::number(summary.prompts),
            &summary.tokens.total().map_or_else(|| "-".into(), spell::number),
            summary.cwd.as_deref().unwrap_or("-"),
            &(indent + &spell::shortened(summary.label(), LABEL_CHARS)),
        ]);
    }
    Ok(table.print(out)?)
}

/// A prefix of each ID that no other listed one has. Time-ordered UUIDs differ only after their 13th character.
fn short_ids<'l>(listed: &[Listed<'l>]) -> HashMap<&'l str, &'l str> {
    const SHORTEST: usize = 18;
    let mut ids: Vec<_> = listed.iter().map(|one| one.session.id()).collect();
    ids.sort_unstable();
    let shared = |index: usize, other: Option<usize>| {
        other.and_then(|other| ids.get(other)).map_or(0, |other| {
            std::iter::zip(ids[index].bytes(), other.bytes()).take_while(|(left, right)| left == right).count()
        })
    };
    let length =
        |index: usize| SHORTEST.max(shared(index, index.checked_sub(1)).max(shared(index, Some(index + 1))) + 1);
    ids.iter().enumerate().map(|(index, id)| (*id, &id[..id.ceil_char_boundary(length(index))])).collect()
}
