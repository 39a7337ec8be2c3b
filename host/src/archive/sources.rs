//! The manifest's account of native files.

use std::cell::LazyCell;
use std::collections::{BTreeMap, btree_map};
use std::ffi::OsString;

use asr_core::source::{Notice, Source, SourceStatus};
use foldhash::HashSet;

use super::SourceRow;
use crate::{Library, Session};

pub struct Sources {
    rows: BTreeMap<OsString, SourceRow>,
    has_changed: bool,
}

impl Sources {
    /// Drops the rows of files that have left the library's homes, and adds what opening it found.
    pub fn new(rows: Vec<SourceRow>, library: &Library) -> Self {
        let listed = library.all().iter().flat_map(Session::sources).map(|source| &source.path);
        let noticed = library.homes().iter().flat_map(|home| &home.notices).map(|notice| &notice.path);
        let present = LazyCell::new(|| listed.chain(noticed).map(|path| path.as_os_str()).collect::<HashSet<_>>());
        let is_covered = |row: &SourceRow| {
            library
                .homes()
                .iter()
                .any(|home| home.client.info().name == row.agent && row.path.starts_with(&home.input.path))
        };
        let before = rows.len();
        let kept = rows.into_iter().filter(|row| present.contains(row.path.as_os_str()) || !is_covered(row));
        let rows: BTreeMap<_, _> = kept.map(|row| (row.path.clone().into_os_string(), row)).collect();
        let mut sources = Self { has_changed: rows.len() != before, rows };

        for row in library.archives().iter().flat_map(|archive| &archive.manifest().sources) {
            if !sources.rows.contains_key(row.path.as_os_str()) {
                sources.set(row.clone());
            }
        }
        for home in library.homes() {
            home.notices
                .iter()
                .for_each(|notice| sources.set(row(&home.client.info().name, notice.clone(), None, None)));
        }
        sources
    }

    /// Records the sources of a session that was read, with what its provider said about any of them.
    pub fn add_read(&mut self, session: &Session, notices: &[Notice]) {
        for source in session.sources() {
            let said = notices.iter().rfind(|notice| notice.path == source.path).cloned();
            let notice = said.unwrap_or_else(|| Notice {
                path: source.path.clone(),
                status: SourceStatus::Converted,
                detail: String::new(),
            });
            let id = (!matches!(notice.status, SourceStatus::Unidentified | SourceStatus::Empty)).then(|| session.id());
            self.set(row(session.agent(), notice, id, Some(source)));
        }
    }

    fn set(&mut self, row: SourceRow) {
        match self.rows.entry(row.path.clone().into_os_string()) {
            btree_map::Entry::Occupied(held) if *held.get() == row => return,
            btree_map::Entry::Occupied(mut held) => _ = held.insert(row),
            btree_map::Entry::Vacant(place) => _ = place.insert(row),
        }
        self.has_changed = true;
    }

    pub fn has_changed(&self) -> bool {
        self.has_changed
    }

    pub fn rows(&self) -> Vec<&SourceRow> {
        self.rows.values().collect()
    }
}

/// What to say of the sources of a session that failed.
pub fn unreadable(session: &Session, error: &crate::Error) -> Vec<Notice> {
    session.sources().iter().map(|source| Notice::new(&source.path, SourceStatus::Unreadable, error)).collect()
}

fn row(agent: &str, notice: Notice, session_id: Option<&str>, source: Option<&Source>) -> SourceRow {
    SourceRow {
        path: notice.path,
        status: notice.status,
        agent: agent.to_owned(),
        session_id: session_id.map(String::from),
        detail: Some(notice.detail).filter(|detail| !detail.is_empty()),
        size: source.map(|source| source.size),
        mtime: source.map(|source| source.mtime),
        ctime: source.map(|source| source.ctime),
        inode: source.map(|source| source.inode),
    }
}
