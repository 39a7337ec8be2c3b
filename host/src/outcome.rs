//! What a run did, and what it met on the way.

use std::collections::{BTreeMap, BTreeSet};

use asr_core::coverage::{Fate, Row};
use asr_core::protocol::Report;
use asr_core::source::{Notice, SourceStatus};

use crate::{Library, Session};

#[derive(Debug, Default)]
pub struct Outcome {
    pub converted: usize,
    /// Sessions that the archive already held.
    pub unchanged: usize,
    pub records: u64,
    pub bytes_read: u64,
    /// Streams that became older versions in this run.
    pub superseded: usize,
    /// Sessions whose source was found to be gone in this run.
    pub gone: usize,
    /// Credentials that an export replaced.
    pub redacted: Option<u64>,
    /// The number of gaps in each session that has any.
    pub gaps: BTreeMap<String, u64>,
    /// Each provider's line types that it does not know.
    pub unknown_types: BTreeMap<String, BTreeSet<String>>,
    /// Sources that were not simply converted.
    pub notices: Vec<Notice>,
    /// Inputs and sessions that failed, with the cause.
    pub failures: Vec<String>,
}

impl Outcome {
    /// Starts from what went wrong while the library was opened.
    pub fn of(library: &Library) -> Self {
        let notices = library.homes().iter().flat_map(|home| home.notices.iter().cloned()).collect();
        Self { notices, failures: library.failures().to_vec(), ..Self::default() }
    }

    pub(crate) fn add_converted(&mut self, session: &Session, report: &Report) {
        self.notices.extend(report.notices.iter().cloned());
        if report.summary.records == 0 {
            return;
        }
        self.converted += 1;
        self.records += report.summary.records;
        self.bytes_read += report.coverage.bytes;
        self.add_gaps(session, report.summary.gaps);
        for Row(native_type, ..) in report.coverage.rows.iter().filter(|row| row.1 == Fate::Unknown) {
            self.unknown_types.entry(session.agent().to_owned()).or_default().insert(native_type.clone());
        }
    }

    /// Notes how the reading of a session went, and returns its result unless it failed.
    pub(crate) fn note_read<R>(
        &mut self,
        session: &Session,
        result: crate::Result<R>,
        report: impl Fn(&R) -> &Report,
    ) -> Option<R> {
        let result = result.inspect_err(|error| self.add_failure(session, error)).ok()?;
        self.add_converted(session, report(&result));
        Some(result)
    }

    pub(crate) fn add_gaps(&mut self, session: &Session, gaps: u64) {
        if gaps > 0 {
            self.gaps.insert(session.name(), gaps);
        }
    }

    pub(crate) fn add_failure(&mut self, session: &Session, error: &crate::Error) {
        self.failures.push(format!("{}: {error:#}", session.describe()));
    }

    /// Whether something could not be read or written. Damage that became a gap is not a failure.
    pub fn has_failed(&self) -> bool {
        let is_lost = |notice: &Notice| matches!(notice.status, SourceStatus::Unreadable | SourceStatus::Unidentified);
        !self.failures.is_empty() || self.notices.iter().any(is_lost)
    }
}

/// Hears how a run is going. `()` ignores it all.
pub trait Progress: Sync {
    /// The sessions that will be read.
    fn begin(&self, _sessions: &[&Session]) {}
    /// About this many bytes of their sizes are done.
    fn advance(&self, _bytes: u64) {}
    /// Another writer holds the archive; the run goes on when it has finished.
    fn waiting_for(&self, _holder: &str) {}
}

impl Progress for () {}
