//! The list of sessions, newest first, with children below their parents.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use asr_core::time;
use jiff::tz::TimeZone;
use maud::{Html, html};

use super::frame::{self, Plain};
use super::{Entry, chart};
use crate::captions;
use crate::spell::{count, moment};
use crate::view;

const DEEPEST_INDENT: usize = 8;

pub fn page(mut entries: Vec<Entry>, zone: &TimeZone) -> Html {
    entries.sort_by_cached_key(|entry| {
        (Reverse(entry.summary.started_at.as_deref().and_then(time::to_millis)), entry.name.clone())
    });
    let lineage: Vec<_> = entries.iter().map(|entry| (entry.name.as_str(), entry.summary.parent())).collect();
    let agents: Vec<_> =
        entries.iter().map(|entry| entry.agent.as_str()).collect::<BTreeSet<_>>().into_iter().collect();
    let mut total = asr_core::record::Summary::default();
    for Entry { summary, .. } in &entries {
        total.prompts += summary.prompts;
        total.tool_calls += summary.tool_calls;
        total.tokens += summary.tokens;
    }
    let body = html! {
        main.index {
            header {
                h1 { (count(entries.len(), "session")) }
                p.about { @for figure in captions::figures(&total) { span { (figure) } } }
            }
            (chart::tokens_per_day(&entries, &agents))
            div.filter {
                input #filter type="search" placeholder="Filter by title, provider, folder, date or ID" aria-label="Filter";
                output #shown {}
            }
            div #sessions {
                @for (index, depth) in view::nest(&lineage) {
                    @let entry = &entries[index];
                    (row(entry, depth, agents.binary_search(&entry.agent.as_str()).unwrap_or(0), zone)) "\n"
                }
            }
        }
    };
    frame::document("Sessions", "", body)
}

fn row(entry: &Entry, depth: usize, series: usize, zone: &TimeZone) -> Html {
    let summary = &entry.summary;
    let relation = summary.parent().map(|_| if summary.spawned_by.is_some() { "subagent" } else { "fork" });
    let indent = (depth > 0).then(|| format!("--depth:{}", depth.min(DEEPEST_INDENT)));
    html! {
        a.row.child[depth > 0] href=(entry.url) data-session=(entry.name) style=[indent] {
            span.title { @if let Some(relation) = relation { small { (relation) } " " } (Plain(&entry.title)) } " "
            span.time { (moment(summary.started_at.as_deref(), zone)) } " "
            span.place {
                span class={ "agent " (chart::color(series)) } { (Plain(&entry.agent)) } " "
                (Plain(summary.cwd.as_deref().unwrap_or_default()))
            } " "
            span.figures { (captions::figures(summary).collect::<Vec<_>>().join(" · ")) }
        }
    }
}
