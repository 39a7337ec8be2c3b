//! One database, with full-text search on messages.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use rusqlite::types::{Assign, Null};
use rusqlite::{Connection, OpenFlags, ToSql};

use super::schema::{Cell, Kind, TABLES, Table};
use crate::export::Export;

/// A failed export is removed, so there is nothing to roll back to.
const BEGIN: &str = "PRAGMA page_size = 16384; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN;";

const SEARCH: &str = "
    CREATE VIRTUAL TABLE messages_fts USING fts5(text, reasoning, content = messages, content_rowid = id);
    INSERT INTO messages_fts (messages_fts, rank) VALUES ('hashsize', 16777216);
    INSERT INTO messages_fts (messages_fts) VALUES ('rebuild');";

pub fn write(export: &Export<'_>) -> Result<()> {
    let path = export.destination()?.claim_main()?;
    fill(export, &path)
        .inspect_err(|_| _ = std::fs::remove_file(&path))
        .with_context(|| format!("cannot write {}", path.display()))
}

fn fill(export: &Export<'_>, path: &Path) -> Result<()> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let database = Connection::open_with_flags(path, flags)?;
    database.execute_batch(BEGIN)?;
    let mut inserts = BTreeMap::new();
    for table in TABLES {
        database.execute_batch(&definition(table))?;
        let places = ", ?".repeat(table.columns().count());
        inserts.insert(table.name, database.prepare(&format!("INSERT INTO {} VALUES (NULL, ?{places})", table.name))?);
    }
    super::each_row(export, |provider, row| {
        let values = std::iter::once(Cell::Text(provider)).chain(row.cells());
        inserts.get_mut(row.head.table.name).context("no such table")?.execute(rusqlite::params_from_iter(values))?;
        Ok(())
    })?;
    database.execute_batch(SEARCH)?;
    Ok(database.execute_batch("COMMIT")?)
}

fn definition(table: &Table) -> String {
    let declare = |(name, kind)| match kind {
        Kind::Text | Kind::Time => format!(",\n  {name} TEXT"),
        Kind::Integer | Kind::Flag => format!(",\n  {name} INTEGER"),
        Kind::Real => format!(",\n  {name} REAL"),
    };
    let (name, columns) = (table.name, table.columns().map(declare).collect::<String>());
    format!(
        "CREATE TABLE {name} (\n  id INTEGER PRIMARY KEY,\n  provider TEXT{columns}\n);
         CREATE INDEX {name}_by_session ON {name} (session, seq);"
    )
}

impl ToSql for Cell<&str> {
    fn to_sql(&self, place: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Null => Null.to_sql(place),
            Self::Text(text) => text.to_sql(place),
            Self::Integer(number) => number.to_sql(place),
            Self::Real(number) => number.to_sql(place),
            Self::Flag(flag) => flag.to_sql(place),
            Self::Time(millis) => asr_core::time::from_millis(*millis).map(|time| time.to_string()).to_sql(place),
        }
    }
}
