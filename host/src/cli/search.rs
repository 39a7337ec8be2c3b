use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;

use super::args::{self, Global};
use super::terminal::{Palette, Stdout, Style, one_line, printable};
use super::{Verdict, json_list::JsonList, report};
use crate::outcome::Outcome;
use crate::query::{Hit, Search};
use crate::schedule;

pub fn run(global: &Global, args: &args::Search, out: &mut Stdout) -> Result<Verdict> {
    let search = Search::new(&args.pattern, args.ignore_case)?;
    let (library, filter) = args.query.open(global)?;
    let (sessions, palette, has_hit) = (library.select(&filter)?, out.palette(), AtomicBool::new(false));
    let search_into = |out: &mut dyn Write| {
        schedule::in_order(&sessions, library.threads(), out, |session, threads, out| {
            search.session(session, threads, |hit| {
                has_hit.store(true, Ordering::Relaxed);
                let line = if args.query.json { serde_json::to_string(&hit)? } else { describe(&hit, palette) };
                Ok(out.write_all((line + "\n").as_bytes())?)
            })
        })
    };
    let results = if args.query.json { JsonList::write(out, search_into)? } else { search_into(out)? };
    let mut outcome = Outcome::of(&library);
    sessions.iter().zip(results).for_each(|(session, result)| _ = outcome.note_read(session, result, |report| report));
    let verdict = report::query(&outcome, sessions.is_empty())?;
    Ok(if has_hit.into_inner() { verdict } else { Verdict::Failure })
}

fn describe(hit: &Hit, palette: Palette) -> String {
    let Hit { session, record, role, excerpt, matched, .. } = hit;
    let (before, after) =
        (printable(excerpt[..matched.start].trim_start()), printable(excerpt[matched.end..].trim_end()));
    let (session, matched) = (one_line(session), excerpt[matched.clone()].replace(['\n', '\r'], " "));
    let (session, matched) =
        (palette.paint(Style::Cyan, &session), palette.paint(Style::Red, &printable(&matched)).into_owned());
    format!("{session}  {}  {}  {before}{matched}{after}", one_line(record), one_line(role))
}
