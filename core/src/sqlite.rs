//! Reading an agent's SQLite store without changing it: with its write-ahead log, while the agent runs,
//! and from a read-only folder.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Result, bail};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
pub use rusqlite;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};

use crate::source::Source;

const ATTEMPTS: u32 = 6;

/// Runs `query` in one read transaction. It runs again if the store changed in a way that locks did not cover.
pub fn read<T>(path: &Path, mut query: impl FnMut(&Connection) -> Result<T>) -> Result<T> {
    for attempt in 1..=ATTEMPTS {
        let files = Files::of(path)?;
        let result = files.open().map_err(Into::into).and_then(|connection| query(&connection));
        if (files.are_locked() && result.is_ok()) || Files::of(path)? == files {
            return result;
        }
        std::thread::sleep(Duration::from_millis(10) * attempt);
    }
    bail!("it kept changing while it was read")
}

/// Connections to one store, for many reads: opening one parses the schema and may replay the whole log.
pub struct Pool {
    path: PathBuf,
    idle: Mutex<Vec<(Files, Connection)>>,
}

impl Pool {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), idle: Mutex::default() }
    }

    /// Like [`read`], for a `query` that cannot run twice. It fails where that would run it again.
    pub fn read_once<T>(&self, query: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let files = Files::of(&self.path)?;
        let spare = idle().pop().filter(|(then, _)| *then == files);
        let connection = match spare {
            Some((_, connection)) => connection.execute_batch("begin").map(|()| connection)?,
            None => files.open()?,
        };
        let result = query(&connection);
        if !files.are_locked() && Files::of(&self.path)? != files {
            bail!("{} changed while it was read; run the command again", self.path.display());
        }
        if connection.execute_batch("rollback").is_ok() {
            idle().push((files, connection));
        }
        result
    }
}

/// Whether the store has a table of this name.
pub fn has_table(connection: &Connection, table: &str) -> rusqlite::Result<bool> {
    connection.prepare_cached("select 1 from sqlite_schema where type = 'table' and name = ?1")?.exists([table])
}

#[derive(PartialEq)]
struct Files {
    database: Source,
    /// Its size and time. Not its `ctime`, which SQLite moves by opening it as root.
    wal: Option<(u64, i64)>,
    has_index: bool,
}

impl Files {
    fn of(path: &Path) -> Result<Self> {
        // SQLite looks for the log beside the target of a link.
        let path = if path.is_symlink() { path.canonicalize()? } else { path.to_owned() };
        let beside = |ending: &str| {
            let mut name = path.clone().into_os_string();
            name.push(ending);
            Source::at(PathBuf::from(name)).ok()
        };
        let wal = beside("-wal").map(|wal| (wal.size, wal.mtime));
        Ok(Self { wal, has_index: beside("-shm").is_some(), database: Source::at(path)? })
    }

    /// Whether SQLite's own locks keep a read apart from a writer.
    fn are_locked(&self) -> bool {
        self.wal.is_some() && self.has_index
    }

    /// An ordinary read-only open would create whichever of `-wal` and `-shm` is missing, and write to `-shm`.
    fn open(&self) -> rusqlite::Result<Connection> {
        let (parameters, setup) = match (self.wal, self.has_index) {
            (Some(_), true) => ("readonly_shm=1", "begin"),
            // No writer is running. In exclusive mode the log's index lives in memory, and this VFS takes no lock.
            (Some(_), false) if cfg!(windows) => ("vfs=win32-none", "pragma locking_mode = exclusive; begin"),
            (Some(_), false) => ("vfs=unix-none", "pragma locking_mode = exclusive; begin"),
            (None, _) => ("immutable=1", "begin"),
        };
        let path = percent_encode(self.database.path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(format!("file:{path}?{parameters}"), flags)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
        connection.busy_timeout(Duration::from_secs(2))?;
        connection.execute_batch(setup)?;
        Ok(connection)
    }
}
