//! Finds the sessions of a home in all of its stores, and picks the newest generation of each.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use asr_core::copies::Key;
use asr_core::source::{self, Compression, Notice, Source, SourceStatus};
use asr_core::sqlite::{self, Pool};
use asr_core::{Discovery, Input, Planned, Result, parallel};
use foldhash::HashSet;

use crate::Plan;
use crate::database::{Database, Rows};
use crate::files::{self, Files, SessionFiles};
use crate::fingerprint::{self, Survey, Surveyed};
use crate::forks::Forks;
use crate::store::Store;

pub struct Home {
    pub folder: PathBuf,
    pub sessions: Vec<Entry>,
    forks: OnceLock<Forks>,
}

pub struct Entry {
    pub id: String,
    pub stored: Stored,
    is_selected: bool,
}

pub enum Stored {
    Files(SessionFiles),
    Rows(InDatabase),
}

pub struct InDatabase {
    database: Arc<Database>,
    session_table: &'static str,
    pub is_v2: bool,
    /// Whether it has messages, its generation, and when it changed. The greatest wins.
    rank: (bool, bool, Option<i64>),
    state: u64,
    bytes: u64,
}

impl Home {
    /// Reads other sessions, so only the conversion of a fork asks for it.
    pub fn forks(&self, max_line: usize) -> &Forks {
        self.forks.get_or_init(|| Forks::among(&self.sessions, max_line))
    }
}

impl Entry {
    /// A database is read in one transaction.
    pub fn open<T>(&self, max_line: usize, read: impl FnOnce(&dyn Store) -> Result<T>) -> Result<T> {
        match &self.stored {
            Stored::Files(files) => read(&Files::new(files, max_line)),
            &Stored::Rows(InDatabase { ref database, session_table, is_v2, .. }) => {
                database.pool.read_once(|connection| {
                    connection.set_prepared_statement_cache_capacity(32);
                    read(&Rows { connection, database, session_id: &self.id, session_table, is_v2, max_line })
                })
            }
        }
    }
}

impl InDatabase {
    fn new(database: &Arc<Database>, session: &Surveyed) -> Option<Self> {
        let Surveyed { v1, v2, side } = session;
        let has_v1 = v1.messages.bytes > 0;
        let is_v2 = session.is_v2() || (!has_v1 && (v2.updated.is_some() || v2.messages.bytes > 0));
        let (session_table, row) =
            if is_v2 && v1.updated.is_none_or(|_| v2.updated.is_some()) && database.tables.contains("session_v2") {
                ("session_v2", v2)
            } else {
                ("session", v1)
            };
        let messages = if is_v2 { v2.messages } else { v1.messages };
        (row.updated.is_some() || messages.bytes > 0).then(|| Self {
            database: Arc::clone(database),
            session_table,
            is_v2,
            rank: (messages.bytes > 0, is_v2, row.updated),
            state: Key::of_facts([row.session, messages, *side].map(|sum| sum.hash.to_le_bytes())).into(),
            bytes: messages.bytes,
        })
    }
}

pub fn recognizes(path: &Path) -> bool {
    let is_ours = |path: &PathBuf| sqlite::read(path, fingerprint::tables).is_ok_and(|tables| has_schema(&tables));
    let folder = enclosing_home(path);
    has_session_files(&folder) || databases(&folder, path).iter().any(|path| is_named_ours(path) || is_ours(path))
}

pub fn discover(input: &Input) -> Discovery<Plan> {
    let (mut sessions, mut notices) = (BTreeMap::new(), Vec::new());
    let folder = enclosing_home(&input.path);
    for path in databases(&folder, &input.path) {
        notices.extend(add_database(path, &input.path, &mut sessions));
    }
    add_files(&folder.join("storage"), input, &mut sessions, &mut notices);
    notices.retain(|notice| is_within(&notice.path, &input.path));

    let home = Arc::new(Home { folder, sessions: sessions.into_values().collect(), forks: OnceLock::new() });
    let sessions = home.sessions.iter().enumerate().map(|(index, entry)| {
        let mut planned = Planned::new(&entry.id, Vec::new(), Plan { home: Arc::clone(&home), index });
        let listing = &mut planned.listing;
        match &entry.stored {
            Stored::Files(files) => listing.sources = files.sources().cloned().collect(),
            Stored::Rows(rows) => (listing.state, listing.bytes) = (Some(rows.state), Some(rows.bytes)),
        }
        listing.outside = !entry.is_selected;
        planned
    });
    Discovery { sessions: sessions.collect(), notices }
}

fn add_database(path: PathBuf, input: &Path, sessions: &mut BTreeMap<String, Entry>) -> Option<Notice> {
    let notice = |status, detail: &dyn std::fmt::Display| Some(Notice::new(&path, status, detail));
    if Compression::of(&path).is_some() {
        return notice(SourceStatus::Unreadable, &"SQLite cannot read a compressed database; decompress it first");
    }
    let survey = match sqlite::read(&path, Survey::of) {
        Ok(survey) if has_schema(&survey.tables) => survey,
        _ if !is_named_ours(&path) && path != input => return None,
        Ok(survey) if survey.tables.is_empty() => return notice(SourceStatus::Empty, &""),
        Ok(_) => return notice(SourceStatus::Unidentified, &"it has none of OpenCode's tables"),
        Err(error) => return notice(SourceStatus::Unreadable, &error),
    };
    let database = Arc::new(Database { pool: Pool::new(&path), path: path.clone(), tables: survey.tables });
    for (id, session) in survey.sessions {
        let Some(rows) = InDatabase::new(&database, &session) else { continue };
        let rival = sessions.remove(&id);
        let is_selected = is_within(&database.path, input) || rival.as_ref().is_some_and(|rival| rival.is_selected);
        let stored = match rival.map(|rival| rival.stored) {
            Some(Stored::Rows(rival)) if rival.rank >= rows.rank => rival,
            _ => rows,
        };
        sessions.insert(id.clone(), Entry { id, stored: Stored::Rows(stored), is_selected });
    }
    match survey.failure {
        Some(error) => notice(SourceStatus::Unreadable, &error),
        None => notice(SourceStatus::Converted, &""),
    }
}

fn add_files(storage: &Path, input: &Input, sessions: &mut BTreeMap<String, Entry>, notices: &mut Vec<Notice>) {
    // Messages whose session file is gone still make a session.
    let folders = std::fs::read_dir(storage.join("message")).into_iter().flatten().flatten();
    let mut found: BTreeMap<_, _> =
        folders.filter_map(|folder| Some((folder.file_name().into_string().ok()?, None))).collect();
    for source in files::find(&storage.join("session"), notices) {
        if let Some(Some(other)) = found.insert(files::id_of(&source), Some(source)) {
            notices.push(Notice::new(other.path, SourceStatus::Duplicate, "another project has the session"));
        }
    }
    let is_selected = |source: &Source| source.path.starts_with(&input.path);
    found.retain(|id, source| {
        let has_messages = |entry: &&mut Entry| matches!(&entry.stored, Stored::Rows(rows) if rows.bytes > 0);
        let Some(newer) = sessions.get_mut(id).filter(has_messages) else { return true };
        newer.is_selected |= source.as_ref().is_some_and(is_selected) || input.path == storage.join("message").join(id);
        notices.extend(
            source.take().map(|old| Notice::new(old.path, SourceStatus::Duplicate, "the database has the session")),
        );
        false
    });
    let found: Vec<_> = found.into_iter().collect();
    let listed = parallel::map(&found, input.threads, |(id, source)| {
        let mut notices = Vec::new();
        (SessionFiles::list(storage, id, source.clone(), &mut notices), notices)
    });
    for ((id, _), (files, more)) in found.into_iter().zip(listed) {
        notices.extend(more);
        let rival = sessions.get(&id);
        if files.sources().nth(usize::from(rival.is_some())).is_some() {
            let is_selected = files.sources().any(is_selected) || rival.is_some_and(|rival| rival.is_selected);
            sessions.insert(id.clone(), Entry { id, stored: Stored::Files(files), is_selected });
        }
    }
}

fn has_schema(tables: &HashSet<String>) -> bool {
    [&["session", "message", "part"][..], &["session_v2", "session_message"]]
        .iter()
        .any(|names| names.iter().all(|&name| tables.contains(name)))
}

fn is_named_ours(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("opencode"))
}

/// Naming a database's log names the database.
fn is_within(path: &Path, input: &Path) -> bool {
    path.starts_with(input) || input.to_str().and_then(|input| input.strip_suffix("-wal")) == path.to_str()
}

fn has_session_files(folder: &Path) -> bool {
    let is_session = |file: &Path| file.file_name().is_some_and(|name| name.to_string_lossy().starts_with("ses_"));
    source::any_file(&folder.join("storage/session"), 2, is_session)
}

/// The databases in `folder`, and `input` if it is one under another name.
fn databases(folder: &Path, input: &Path) -> Vec<PathBuf> {
    let is_database = |path: &Path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_sqlite = || {
            Source::at(path)
                .and_then(|file| asr_core::lines::read_start(&file, 6))
                .is_ok_and(|start| start == b"SQLite")
        };
        (source::plain_name(&name).ends_with(".db") && path.is_file()) || (path == input && is_sqlite())
    };
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut paths: Vec<_> = entries.filter(|path| is_database(path)).collect();
    // Some other file in a home, such as a log, says nothing about its databases.
    if input.is_file() && !input.starts_with(folder.join("storage")) && !paths.iter().any(|path| is_within(path, input))
    {
        paths.clear();
    }
    paths.sort_unstable();
    paths
}

/// The data folder that `path` is in or directly above, else the folder that it is or is in.
fn enclosing_home(path: &Path) -> PathBuf {
    let storage =
        path.ancestors().take(4).find(|folder| folder.ends_with("storage") && folder.join("session").is_dir());
    match storage.or(path.is_file().then_some(path)).and_then(Path::parent) {
        Some(folder) => folder.to_owned(),
        None if path.join("storage").is_dir() || !databases(path, path).is_empty() => path.to_owned(),
        None => Some(path.join("opencode")).filter(|folder| folder.is_dir()).unwrap_or_else(|| path.to_owned()),
    }
}
