//! The `event` table of version 1 logs every update of a row. It is read only for the messages that were deleted.

use std::collections::BTreeMap;

use asr_core::Result;
use asr_core::json::{Document, Value};
use foldhash::{HashMap, HashSet};

use crate::database::{Rows, bytes, each_row, string};
use crate::store::{Location, Row, Step};

pub const SESSION_CREATED: &str = "session.created.1";
pub const MESSAGE_UPDATED: &str = "message.updated.1";
pub const MESSAGE_REMOVED: &str = "message.removed.1";
const PART_UPDATED: &str = "message.part.updated.1";
pub const PART_REMOVED: &str = "message.part.removed.1";

pub fn first(rows: &Rows<'_>, kind: &str) -> Result<Option<Row>> {
    let mut found = None;
    if rows.has("event") && !rows.is_v2 {
        let sql = "select seq, data from event where aggregate_id = ?1 and type = ?2 order by seq limit 1";
        each_row(rows.connection, sql, [rows.session_id, kind], |event| {
            found = Some(logged_row(event.get(0)?, bytes(event, 1)));
            Ok(())
        })?;
    }
    Ok(found)
}

pub fn at(rows: &Rows<'_>, seq: i64) -> Result<Row> {
    let mut statement =
        rows.connection.prepare_cached("select data from event where aggregate_id = ?1 and seq = ?2")?;
    Ok(statement.query_row((rows.session_id, seq), |event| Ok(logged_row(seq, bytes(event, 0))))?)
}

/// The row as the event left it.
fn logged_row(seq: i64, data: &[u8]) -> Row {
    let event = Document::parse_bytes(data).unwrap_or_default();
    let row = event.root().get("info").or(event.root().get("part"));
    let (id, created) = (row.peek("id").unwrap_or_default(), row.get("time").peek("created"));
    Row { table: "event", id, seq: Some(seq), created, data: row.raw().into(), ..Row::default() }
}

fn each_event(rows: &Rows<'_>, kind: &str, mut visit: impl FnMut(i64, Value<'_>)) -> Result<()> {
    let sql = "select seq, data from event where aggregate_id = ?1 and type = ?2 order by seq";
    each_row(rows.connection, sql, [rows.session_id, kind], |event| {
        visit(event.get(0)?, Document::parse_bytes(bytes(event, 1)).unwrap_or_default().root());
        Ok(())
    })
}

#[derive(Default)]
struct Logged {
    first: i64,
    last: i64,
    created: Option<i64>,
    parts: BTreeMap<String, i64>,
}

/// The steps of a session with deleted messages: those in their places, and each deletion before the first
/// message that was made after it.
pub fn outline(rows: &Rows<'_>, steps: &mut Vec<Step>) -> Result<()> {
    let mut messages = Vec::new();
    rows.each("select time_created, id, rowid from message where session_id = ?1", |row| {
        messages.push((row.get(0).ok(), string(row, 1), Location::Stored(row.get(2)?)));
        Ok(())
    })?;
    let mut removals = Vec::<(i64, String)>::new();
    each_event(rows, MESSAGE_REMOVED, |seq, event| removals.extend(event.peek("messageID").map(|id| (seq, id))))?;
    let mut listed: HashSet<_> = messages.iter().map(|(_, id, _)| id.clone()).collect();
    removals.retain(|(_, id)| listed.insert(id.clone()));

    let mut logged = read_log(rows, &removals)?;
    for (_, id) in &removals {
        if let Some(Logged { last, created, parts, .. }) = logged.get_mut(id) {
            let parts = std::mem::take(parts).into_values().collect();
            messages.push((*created, id.clone(), Location::Logged { message: *last, parts }));
        }
    }
    messages.sort_unstable_by(|left, right| (left.0, &left.1).cmp(&(right.0, &right.1)));

    let mut removals = removals.into_iter().peekable();
    let mut remove_before = |seq: i64| {
        let ids: Vec<_> = std::iter::from_fn(|| removals.next_if(|(at, _)| *at < seq).map(|(_, id)| id)).collect();
        (!ids.is_empty()).then_some(Step::Removal(ids))
    };
    for (_, id, location) in messages {
        steps.extend(logged.get(&id).and_then(|logged| remove_before(logged.first)));
        steps.push(Step::Message(location));
    }
    steps.extend(remove_before(i64::MAX));
    Ok(())
}

/// The events of every message, and of the parts of those that were removed.
fn read_log(rows: &Rows<'_>, removals: &[(i64, String)]) -> Result<HashMap<String, Logged>> {
    let mut logged = HashMap::<String, Logged>::default();
    each_event(rows, MESSAGE_UPDATED, |seq, event| {
        let Some(id) = event.get("info").peek("id") else { return };
        let message = logged.entry(id).or_insert_with(|| Logged { first: seq, ..Logged::default() });
        (message.last, message.created) = (seq, event.get("info").get("time").peek("created"));
    })?;
    let removed: HashSet<_> = removals.iter().map(|(_, id)| id.as_str()).collect();
    let from = removed.iter().filter_map(|&id| logged.get(id)).map(|message| message.first).min();
    let to = removals.last().map(|&(seq, _)| seq);
    let sql =
        "select seq, data from event where aggregate_id = ?1 and type = ?2 and seq between ?3 and ?4 order by seq";
    each_row(rows.connection, sql, (rows.session_id, PART_UPDATED, from, to), |event| {
        let data = Document::parse_bytes(bytes(event, 1)).unwrap_or_default();
        let part = data.root().get("part");
        let message = part.get("messageID").string().filter(|id| removed.contains(&**id));
        if let (Some(message), Some(id)) = (message.and_then(|id| logged.get_mut(&*id)), part.peek("id")) {
            message.parts.insert(id, event.get(0)?);
        }
        Ok(())
    })?;
    Ok(logged)
}
