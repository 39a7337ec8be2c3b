//! Sessions in SQLite. Only the tables named here and in `events` are read: others hold credentials.

use std::io;
use std::path::PathBuf;

use asr_core::Result;
use asr_core::json::{Document, Json};
use asr_core::lines::Flaw;
use asr_core::sqlite::Pool;
use asr_core::sqlite::rusqlite::types::ValueRef;
use asr_core::sqlite::rusqlite::{self, Connection, Params};
use foldhash::HashSet;

use crate::events;
use crate::store::{Failure, Location, Row, Step, Store};

/// Tables with a few rows for a session, and the order to read those in.
pub const SIDE_TABLES: [(&str, &str); 9] = [
    ("todo", "position"),
    ("session_input", "id"),
    ("session_inbox", "enqueued_seq"),
    ("session_context_epoch", "session_id"),
    ("instruction_state", "session_id"),
    ("instruction_entry", "key"),
    ("blob_ref", "seq, message_id, hash"),
    ("schedule", "id"),
    ("job", "notification_id"),
];

const INSTRUCTIONS: &str = "select name.key, blob.value from instruction_state state,
    json_each(iif(json_valid(state.current_values), state.current_values, '{}')) name
    join instruction_blob blob on blob.hash = name.value where state.session_id = ?1 order by name.key";
const BLOBS: &str = "select * from blob where hash in (select hash from blob_ref where session_id = ?1) order by hash";

pub struct Database {
    pub path: PathBuf,
    pub pool: Pool,
    pub tables: HashSet<String>,
}

pub struct Rows<'c> {
    pub connection: &'c Connection,
    pub database: &'c Database,
    pub session_id: &'c str,
    /// `session` or `session_v2`.
    pub session_table: &'static str,
    pub is_v2: bool,
    pub max_line: usize,
}

/// The text of a column, whichever way it is stored.
pub fn bytes<'r>(row: &'r rusqlite::Row<'_>, column: usize) -> &'r [u8] {
    row.get_ref(column).ok().and_then(|value| value.as_bytes().ok()).unwrap_or_default()
}

pub fn string(row: &rusqlite::Row<'_>, column: usize) -> String {
    String::from_utf8_lossy(bytes(row, column)).into_owned()
}

pub fn each_row(
    connection: &Connection,
    sql: &str,
    parameters: impl Params,
    mut visit: impl FnMut(&rusqlite::Row<'_>) -> Result<()>,
) -> Result<()> {
    let mut statement = connection.prepare_cached(sql)?;
    let mut rows = statement.query(parameters)?;
    while let Some(row) = rows.next()? {
        visit(row)?;
    }
    Ok(())
}

/// All columns that are not null, as a JSON object. Columns that hold JSON stay JSON.
fn whole_row(table: &'static str, row: &rusqlite::Row<'_>) -> Row {
    const PLAIN: [&str; 6] = ["title", "content", "name", "directory", "worktree", "output"];
    let member = |(column, name): (usize, &str)| {
        let value = match row.get_ref(column).ok()? {
            ValueRef::Null => return None,
            ValueRef::Integer(number) => Json::encode(&number),
            ValueRef::Real(number) => Json::serialize(&number),
            ValueRef::Blob(data) => Json::encode(&base64_simd::STANDARD.encode_to_string(data)),
            ValueRef::Text(text) => {
                let is_json = matches!(text.first(), Some(b'{' | b'[' | b'"')) && !PLAIN.contains(&name);
                let json = is_json.then(|| Document::parse_bytes(text).ok()).flatten();
                json.map_or_else(|| Json::encode(&*String::from_utf8_lossy(text)), Document::into_json)
            }
        };
        Some([Json::encode(name).as_str(), value.as_str()].join(":"))
    };
    let members: Vec<_> = row.as_ref().column_names().enumerate().filter_map(member).collect();
    Row { table, data: format!("{{{}}}", members.join(",")).into(), ..Row::default() }
}

impl Rows<'_> {
    pub fn has(&self, table: &str) -> bool {
        self.database.tables.contains(table)
    }

    pub fn each(&self, sql: &str, visit: impl FnMut(&rusqlite::Row<'_>) -> Result<()>) -> Result<()> {
        each_row(self.connection, sql, [self.session_id], visit)
    }

    /// For queries that give `id`, `time_created` and `data`, and for version 2 also `type` and `seq`.
    fn data_rows(&self, table: &'static str, sql: &str, parameters: impl Params) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        each_row(self.connection, sql, parameters, |row| {
            let mut read = Row { table, id: string(row, 0), created: row.get(1).ok(), ..Row::default() };
            match bytes(row, 2) {
                data if data.len() <= self.max_line => read.data = data.to_vec(),
                _ => {
                    let cause = io::Error::new(io::ErrorKind::FileTooLarge, Flaw::TooLong.to_string());
                    read.failure = Some(Box::new(Failure { cause, file: None }));
                }
            }
            if self.is_v2 {
                (read.kind, read.seq) = (string(row, 3), row.get(4).ok());
            }
            rows.push(read);
            Ok(())
        })?;
        Ok(rows)
    }
}

impl Store for Rows<'_> {
    fn session(&self) -> Result<Option<Row>> {
        let (table, mut session) = (self.session_table, None);
        self.each(&format!("select * from {table} where id = ?1"), |row| {
            session = Some(Row { id: self.session_id.into(), ..whole_row(table, row) });
            Ok(())
        })?;
        Ok(session)
    }

    fn creation(&self) -> Result<Option<Row>> {
        events::first(self, events::SESSION_CREATED)
    }

    fn has_lost_parts(&self) -> Result<bool> {
        Ok(events::first(self, events::PART_REMOVED)?.is_some())
    }

    fn openings(&self) -> Result<[Option<i64>; 2]> {
        let (table, mut first) = (if self.is_v2 { "session_message" } else { "message" }, None);
        self.each(&format!("select min(time_created) from {table} where session_id = ?1"), |row| {
            first = row.get(0).ok();
            Ok(())
        })?;
        Ok([first, events::first(self, events::MESSAGE_UPDATED)?.and_then(|row| row.created)])
    }

    fn outline(&self, steps: &mut Vec<Step>) -> Result<()> {
        if events::first(self, events::MESSAGE_REMOVED)?.is_some() {
            return events::outline(self, steps);
        }
        let sql = if self.is_v2 {
            "select rowid from session_message where session_id = ?1 order by seq"
        } else {
            "select rowid from message where session_id = ?1 order by time_created, id"
        };
        self.each(sql, |row| {
            steps.push(Step::Message(Location::Stored(row.get(0)?)));
            Ok(())
        })
    }

    fn message(&self, location: &Location) -> Result<Row> {
        let (table, sql) = if self.is_v2 {
            ("session_message", "select id, time_created, data, type, seq from session_message where rowid = ?1")
        } else {
            ("message", "select id, time_created, data from message where rowid = ?1")
        };
        match *location {
            Location::Stored(rowid) => {
                Ok(self.data_rows(table, sql, [rowid])?.pop().ok_or(rusqlite::Error::QueryReturnedNoRows)?)
            }
            Location::Logged { message, .. } => events::at(self, message),
        }
    }

    fn parts(&self, message: &Row, location: &Location, most_bytes: usize) -> Result<Vec<Row>> {
        const V1: &str =
            "select id, null, data from part where message_id = ?1 and octet_length(data) <= ?2 order by id";
        const V2: &str = "select cast(ordinal as text), null, data, type, null from session_part
            where session_id = ?1 and message_id = ?2 order by ordinal";
        match location {
            Location::Logged { parts, .. } => parts.iter().map(|&part| events::at(self, part)).collect(),
            _ if !self.is_v2 => {
                self.data_rows("part", V1, (&message.id, i64::try_from(most_bytes).unwrap_or(i64::MAX)))
            }
            _ if self.has("session_part") => self.data_rows("session_part", V2, (self.session_id, &message.id)),
            _ => Ok(Vec::new()),
        }
    }

    fn side_rows(&self, project_id: &str, visit: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
        if self.has("project") {
            let sql = "select worktree, name from project where id = ?1";
            each_row(self.connection, sql, [project_id], |row| visit(whole_row("project", row)))?;
        }
        for (table, order) in SIDE_TABLES.into_iter().filter(|(table, _)| self.has(table)) {
            let sql = format!("select * from {table} where session_id = ?1 order by {order}");
            self.each(&sql, |row| visit(whole_row(table, row)))?;
        }
        for (table, index, sql) in
            [("instruction_blob", "instruction_state", INSTRUCTIONS), ("blob", "blob_ref", BLOBS)]
        {
            if self.has(table) && self.has(index) {
                self.each(sql, |row| visit(whole_row(table, row)))?;
            }
        }
        Ok(())
    }
}
