use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, anyhow};
use asr_core::Need;
use asr_core::protocol::{Job, Listing, Report};
use asr_core::record::{Record, Summary};

use super::Home;
use crate::archive::{Archive, Entry, Recency};
use crate::stream::{RawRecord, RecordParser};

/// One copy of one session, in a native home or in an archive.
pub struct Session {
    pub(crate) origin: Origin,
    report: OnceLock<Box<Result<Report, String>>>,
}

pub(crate) enum Origin {
    Native { home: Arc<Home>, index: usize, listing: Listing },
    Archived { archive: Arc<Archive>, index: usize },
}

impl Session {
    pub(crate) fn new(origin: Origin) -> Self {
        Self { origin, report: OnceLock::new() }
    }

    pub fn agent(&self) -> &str {
        self.key().0
    }

    pub fn id(&self) -> &str {
        self.key().1
    }

    /// `<agent>:<sessionId>`, as records refer to it.
    pub fn name(&self) -> String {
        format!("{}:{}", self.agent(), self.id())
    }

    /// The bytes to read, as stored.
    pub fn size(&self) -> u64 {
        match &self.origin {
            Origin::Native { listing, .. } => listing.size(),
            Origin::Archived { archive, index } => archive.entry(*index).bytes,
        }
    }

    /// Calls `visit` with each record in order. With a lesser `need`, others may be left out. A file that turns
    /// out to hold no session has no records.
    pub fn records(&self, need: Need, threads: usize, visit: impl FnMut(&Record<'_>) -> Result<()>) -> Result<Report> {
        self.records_where(Job { need, threads, ..Job::default() }, |_| true, visit)
    }

    /// Like [`records`](Self::records), for those whose JSON text passes `is_wanted`. The others are not parsed.
    pub(crate) fn records_where(
        &self,
        job: Job,
        is_wanted: impl Fn(&[u8]) -> bool,
        mut visit: impl FnMut(&Record<'_>) -> Result<()>,
    ) -> Result<Report> {
        let mut parser = RecordParser::default();
        self.read_raw(job, &mut |RawRecord(line)| if is_wanted(line) { parser.parse(line, &mut visit) } else { Ok(()) })
    }

    /// The session's summary and coverage. A native session is converted for this, once.
    pub fn report(&self, threads: usize) -> Result<&Report> {
        let report = self.report.get_or_init(|| {
            let report = match self.entry() {
                Some(entry) => entry.report(),
                None => self.read_raw(Job { threads, ..Job::default() }, &mut |_| Ok(())),
            };
            Box::new(report.map_err(|error| format!("{error:#}")))
        });
        (**report).as_ref().map_err(|error| anyhow!("{error}"))
    }

    /// Like [`report`](Self::report), and free for an archived session.
    pub fn summary(&self, threads: usize) -> Result<&Summary> {
        self.entry().map_or_else(|| Ok(&self.report(threads)?.summary), |entry| Ok(&entry.summary))
    }

    /// A summary with at least the facts of the header, reading no further than that.
    pub(crate) fn header_summary(&self) -> Result<Summary> {
        match self.entry() {
            Some(entry) => Ok(entry.summary.clone()),
            None => Ok(self.read_raw(Job { need: Need::Header, ..Job::default() }, &mut |_| Ok(()))?.summary),
        }
    }

    pub(crate) fn read_raw(&self, job: Job, visit: &mut dyn FnMut(RawRecord<'_>) -> Result<()>) -> Result<Report> {
        match &self.origin {
            Origin::Native { home, index, .. } => {
                let job = Job { handle: home.handle, index: *index, max_line: home.input.max_line, ..job };
                home.client.convert(&job, |batch| {
                    batch.records().try_for_each(|record| visit(RawRecord(record.trim_ascii_end())))
                })
            }
            Origin::Archived { archive, index } => {
                let entry = archive.entry(*index);
                archive.read(entry, job.need, visit).with_context(|| format!("cannot read {}", entry.path))?;
                entry.report()
            }
        }
    }

    pub(crate) fn key(&self) -> (&str, &str) {
        match &self.origin {
            Origin::Native { home, listing, .. } => (&home.client.info().name, &listing.session_id),
            Origin::Archived { archive, index } => archive.entry(*index).key(),
        }
    }

    /// None for an archived session, and for one in a database.
    pub(crate) fn sources(&self) -> &[asr_core::source::Source] {
        match &self.origin {
            Origin::Native { listing, .. } => &listing.sources,
            Origin::Archived { .. } => &[],
        }
    }

    pub(crate) fn entry(&self) -> Option<&Entry> {
        match &self.origin {
            Origin::Native { .. } => None,
            Origin::Archived { archive, index } => Some(archive.entry(*index)),
        }
    }

    pub(crate) fn is_older_version(&self) -> bool {
        matches!(&self.origin, Origin::Archived { archive, index } if archive.is_older_version(*index))
    }

    pub(crate) fn is_outside(&self) -> bool {
        matches!(&self.origin, Origin::Native { listing, .. } if listing.outside)
    }

    pub(crate) fn recency(&self, threads: usize) -> Option<Recency> {
        self.report(threads).ok().map(|report| Recency::of(&report.summary, &report.segments))
    }

    /// The name and the file, for messages.
    pub(crate) fn describe(&self) -> String {
        let path = match &self.origin {
            Origin::Native { home, listing, .. } => {
                listing.sources.first().map_or(&*home.input.path, |source| &source.path)
            }
            Origin::Archived { archive, .. } => archive.path(),
        };
        format!("{} ({})", self.name(), path.display())
    }
}
