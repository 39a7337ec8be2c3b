//! Telling whether one stream of a session holds all that another does.

use std::path::Path;

use anyhow::Result;
use asr_core::json::{Decode, Document, Json};
use asr_core::record::{Body, GapReason, Record};

use super::{Entry, StreamReader};

/// How a new stream stands to one that the archive holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    /// The same history. Current state, such as the title, may differ.
    Same,
    Longer,
    Shorter,
    Diverged,
}

/// What a stream has after the records that it shares with the other.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rest {
    OnlyState,
    /// Records that stand for the unfinished end of a live file, and change when it grows.
    Provisional,
    History,
}

pub fn relation(root: &Path, new: &Entry, held: &Entry) -> Result<Relation> {
    if new.digest == held.digest || (new.segments == held.segments && !new.segments.is_empty()) {
        return Ok(Relation::Same);
    }
    let (mut new_lines, mut held_lines) = (StreamReader::of_entry(root, new)?, StreamReader::of_entry(root, held)?);
    if history_of_header(new_lines.next_line()?)? != history_of_header(held_lines.next_line()?)? {
        return Ok(Relation::Diverged);
    }
    let (new_first, held_first) = loop {
        match (new_lines.next_line()?, held_lines.next_line()?) {
            (Some(left), Some(right)) if left == right => {}
            (left, right) => break (weigh(left)?, weigh(right)?),
        }
    };
    Ok(match (weigh_rest(new_first, new_lines)?, weigh_rest(held_first, held_lines)?) {
        (Rest::OnlyState, Rest::OnlyState) => Relation::Same,
        (_, Rest::OnlyState) => Relation::Longer,
        (Rest::OnlyState, _) => Relation::Shorter,
        (_, Rest::Provisional) if native_length(new) > native_length(held) => Relation::Longer,
        (Rest::Provisional, _) if native_length(new) < native_length(held) => Relation::Shorter,
        _ => Relation::Diverged,
    })
}

/// A header without the version of the provider that wrote it.
fn history_of_header(line: Option<&[u8]>) -> Result<Option<Json<'static>>> {
    let Some(line) = line else { return Ok(None) };
    let document = Document::parse_record(line, Document::default())?;
    document.root().get("producer").get("version").mark_taken();
    Ok(document.root().leftover().to_json())
}

fn native_length(entry: &Entry) -> u128 {
    entry.segments.iter().map(|segment| u128::from(segment.length)).sum()
}

fn weigh_rest(mut rest: Rest, mut lines: StreamReader) -> Result<Rest> {
    while rest < Rest::History
        && let Some(line) = lines.next_line()?
    {
        rest = rest.max(weigh(Some(line))?);
    }
    Ok(rest)
}

fn weigh(line: Option<&[u8]>) -> Result<Rest> {
    let Some(line) = line else { return Ok(Rest::OnlyState) };
    let document = Document::parse_record(line, Document::default())?;
    // A record with a blob reference in it does not decode, and is history.
    let Ok(Record { envelope, body, .. }) = Record::decode(document.root()) else { return Ok(Rest::History) };
    Ok(match body {
        _ if envelope.assembly.is_some() => Rest::OnlyState,
        Body::SessionInfo(info) if !info.lossy.is_empty() => Rest::OnlyState,
        Body::Gap(gap) if gap.reason == GapReason::Incomplete => Rest::Provisional,
        _ if envelope.in_context == Some(false) => Rest::Provisional,
        _ => Rest::History,
    })
}
