//! Lists the sessions of a database, each with a hash that changes when any of its rows does.

use asr_core::hash::xxh3_64_with_seed;
use asr_core::sqlite::rusqlite::types::ValueRef;
use asr_core::sqlite::rusqlite::{self, Connection};
use asr_core::{Error, Result};
use foldhash::{HashMap, HashSet};

use crate::database::{SIDE_TABLES, bytes, each_row, string};

/// Some rows of a session. The order in which they are added does not matter.
#[derive(Clone, Copy, Default)]
pub struct Sum {
    pub hash: u64,
    pub bytes: u64,
}

#[derive(Default)]
pub struct Survey {
    pub tables: HashSet<String>,
    pub sessions: HashMap<String, Surveyed>,
    /// The first thing that could not be read. The rest was.
    pub failure: Option<Error>,
}

#[derive(Default)]
pub struct Surveyed {
    pub v1: Generation,
    pub v2: Generation,
    pub side: Sum,
}

#[derive(Default)]
pub struct Generation {
    pub session: Sum,
    /// Present if the generation's session table has the session.
    pub updated: Option<i64>,
    pub messages: Sum,
}

impl Survey {
    pub fn of(connection: &Connection) -> Result<Self> {
        let mut survey = Self { tables: tables(connection)?, ..Self::default() };
        let has_v2 = survey.tables.contains("session_v2");
        survey.sessions_in(connection, "session", |session| &mut session.v1);
        survey.sessions_in(connection, "session_v2", |session| &mut session.v2);
        survey.messages_in(connection, "session_message", "id, seq", |session| &mut session.v2.messages);
        survey.messages_in(connection, "session_part", "message_id, ordinal", |session| &mut session.v2.messages);
        // An upgrade leaves the old tables in place.
        if !has_v2 || survey.sessions.values().any(|session| session.v1.updated.is_some() && !session.is_v2()) {
            survey.messages_in(connection, "message", "id", |session| &mut session.v1.messages);
            survey.messages_in(connection, "part", "id", |session| &mut session.v1.messages);
            let deletions = "select id, 0, (select count(*) from event where aggregate_id = session.id and type in
                ('session.created.1', 'message.removed.1', 'message.part.removed.1')) from session";
            survey.add(connection, "event", deletions, |session, _| &mut session.v1.session);
        }
        for (table, _) in SIDE_TABLES {
            let sql = format!("select session_id, 0, * from {table}");
            survey.add(connection, table, &sql, |session, _| &mut session.side);
        }
        Ok(survey)
    }

    fn sessions_in(&mut self, connection: &Connection, table: &str, pick: fn(&mut Surveyed) -> &mut Generation) {
        let project = "(select worktree || ifnull(name, '') from project where id = project_id)";
        let project = if self.tables.contains("project") { project } else { "null" };
        self.add(
            connection,
            table,
            &format!("select id, 1, time_updated, {project}, * from {table}"),
            |session, row| {
                let generation = pick(session);
                generation.updated = Some(row.get(2).unwrap_or(0));
                &mut generation.session
            },
        );
    }

    /// The data itself is hashed, so that an edit is noticed even if it left `time_updated` alone.
    fn messages_in(&mut self, connection: &Connection, table: &str, key: &str, pick: fn(&mut Surveyed) -> &mut Sum) {
        let sql =
            format!("select session_id, octet_length(data) + 1, {key}, time_created, time_updated, data from {table}");
        self.add(connection, table, &sql, |session, _| pick(session));
    }

    /// `sql` gives a session's ID, the row's size, and anything else to hash.
    fn add(
        &mut self,
        connection: &Connection,
        table: &str,
        sql: &str,
        pick: impl for<'s> Fn(&'s mut Surveyed, &rusqlite::Row<'_>) -> &'s mut Sum,
    ) {
        if !self.tables.contains(table) {
            return;
        }
        let outcome = each_row(connection, sql, [], |row| {
            let id = String::from_utf8_lossy(bytes(row, 0));
            let session = match self.sessions.get_mut(&*id) {
                Some(session) => session,
                None => self.sessions.entry(id.into_owned()).or_default(),
            };
            let sum = pick(session, row);
            sum.hash = sum.hash.wrapping_add(hash(row));
            sum.bytes += row.get::<_, i64>(1).map_or(1, i64::unsigned_abs);
            Ok(())
        });
        self.failure = self.failure.take().or(outcome.err());
    }
}

impl Surveyed {
    /// Version 1 also has a `session_message` table, which it does not read.
    pub fn is_v2(&self) -> bool {
        self.v2.updated.is_some() && self.v2.messages.bytes > 0
    }
}

pub fn tables(connection: &Connection) -> Result<HashSet<String>> {
    let mut tables = HashSet::default();
    each_row(connection, "select name from sqlite_schema where type = 'table'", [], |row| {
        tables.insert(string(row, 0));
        Ok(())
    })?;
    Ok(tables)
}

fn hash(row: &rusqlite::Row<'_>) -> u64 {
    (1..).map_while(|column| row.get_ref(column).ok()).fold(0, |hash, value| match value {
        ValueRef::Null => xxh3_64_with_seed(&[0], hash),
        ValueRef::Integer(number) => xxh3_64_with_seed(&number.to_le_bytes(), hash),
        ValueRef::Real(number) => xxh3_64_with_seed(&number.to_le_bytes(), hash),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => xxh3_64_with_seed(bytes, hash),
    })
}
