//! A static site that needs no network: an index, and pages for each session.

mod blocks;
mod chart;
mod forks;
mod frame;
mod index;
mod layout;
mod pages;
mod session;

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

use anyhow::Result;
use asr_core::parallel;
use asr_core::record::Summary;
use foldhash::HashMap;
use jiff::civil::Date;

use super::Export;
use crate::Session;
use crate::view;

/// What the index and a parent's pages show of a session.
struct Entry {
    name: String,
    agent: String,
    /// From the site's root.
    url: String,
    title: String,
    summary: Summary,
    /// The session whose history this one continues, and from where.
    origin: Option<(String, forks::Point)>,
    tokens_by_day: BTreeMap<Date, u64>,
}

pub fn write(export: &Export<'_>) -> Result<()> {
    let destination = export.destination()?;
    // First, so that a folder that is not ours is refused before anything else is written.
    let index = destination.create("index.html")?;
    let mut entries = Vec::<Entry>::new();
    let mut children = HashMap::<String, Vec<usize>>::default();
    for generation in generations(export).iter().rev() {
        let written = export.each_of(generation, |transcript| {
            let children = children.get(&transcript.session.name()).into_iter().flatten();
            session::write(export, transcript, children.map(|&child| &entries[child]).collect())
        });
        for entry in written {
            let source = entry.origin.as_ref().map(|(session, _)| session.as_str());
            let parents = [entry.summary.spawned_by.as_deref(), entry.summary.forked_from.as_deref(), source];
            for parent in parents.into_iter().flatten().collect::<BTreeSet<_>>() {
                children.entry(parent.to_owned()).or_default().push(entries.len());
            }
            entries.push(entry);
        }
    }
    for (path, content) in frame::ASSETS {
        destination.write(path, |out| Ok(out.write_all(content.as_bytes())?))?;
    }
    let page = index::page(entries, &export.options.zone).into_string();
    Ok(index.into_iter().try_for_each(|mut file| file.write_all(page.as_bytes()))?)
}

/// The sessions by depth. Children are written first, so that a parent's pages can name them.
fn generations<'e>(export: &Export<'e>) -> Vec<Vec<&'e Session>> {
    let lineage = parallel::map(export.sessions, export.library.threads(), |session| {
        (session.name(), session.header_summary().ok().and_then(|header| header.parent().map(str::to_owned)))
    });
    let lineage: Vec<_> = lineage.iter().map(|(name, parent)| (name.as_str(), parent.as_deref())).collect();
    let mut generations = Vec::new();
    for (index, depth) in view::nest(&lineage) {
        generations.resize_with(generations.len().max(depth + 1), Vec::new);
        generations[depth].push(export.sessions[index]);
    }
    generations
}

/// The path of one of a session's pages, counted from 1.
fn page_path(export: &Export<'_>, session: &Session, page: usize) -> String {
    export.session_path(session, &if page == 1 { ".html".into() } else { format!(".{page}.html") })
}

/// The ID that stands for a session on its parent's pages.
fn anchor(name: &str) -> String {
    format!("s{:016x}", asr_core::hash::xxh3_64(name.as_bytes()))
}
