//! Writing sessions' streams under names that the manifest does not use.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use asr_core::json::Document;
use asr_core::protocol::{Job, Report};
use asr_core::source::SourceStatus;
use foldhash::HashSet;

use super::blobs::BlobStore;
use super::freshness::Survey;
use super::ledger::{Candidate, Ledger, is_poorer};
use super::stream_writer::{StreamWriter, Written};
use super::{Entry, graft, layout};
use crate::outcome::Progress;
use crate::stream::RawRecord;
use crate::{Session, private};

pub struct Store<'s> {
    root: &'s Path,
    ledger: &'s Ledger,
    survey: &'s Survey<'s>,
    compress: bool,
    progress: &'s dyn Progress,
    blobs: BlobStore<'s>,
    paths_in_use: Mutex<HashSet<String>>,
    staged: AtomicUsize,
    read_at: String,
}

/// A stream whose header has arrived.
struct Begun {
    agent: String,
    session_id: String,
    path: String,
    writer: StreamWriter,
}

impl<'s> Store<'s> {
    pub fn new(
        root: &'s Path,
        ledger: &'s Ledger,
        survey: &'s Survey<'s>,
        compress: bool,
        progress: &'s dyn Progress,
    ) -> Self {
        let paths_in_use = Mutex::new(ledger.sessions().flatten().map(|entry| entry.path.clone()).collect());
        let (blobs, read_at) = (BlobStore::new(root), format!("{:.3}", jiff::Timestamp::now()));
        Self { root, ledger, survey, compress, progress, blobs, paths_in_use, staged: AtomicUsize::new(0), read_at }
    }

    pub fn into_written_blobs(self) -> Vec<String> {
        self.blobs.into_written()
    }

    /// No candidate if the sources held no session.
    pub fn write(&self, session: &Session, threads: usize) -> Result<(Report, Option<Candidate>)> {
        let versions = self.ledger.versions(session.key());
        let predecessor = self.survey.predecessor(session, versions);
        let known = predecessor.or(versions.first());
        let job =
            Job { threads, known: known.map(|entry| entry.segments.clone()).unwrap_or_default(), ..Job::default() };
        let (report, entry) = self.write_stream(session, job)?;
        let Some(mut entry) = entry else { return Ok((report, None)) };

        let mut extends = known
            .filter(|held| report.extends_known && held.segments.iter().all(|segment| entry.has_segment(&segment.id)));
        if let Some(held) = known.filter(|held| session.entry().is_none() && held.key() == entry.key()) {
            // Without a session that it depended on, a conversion cannot tell what it lacks.
            entry.degraded |= self.survey.has_lost_dependency(session, held, self.ledger);
            let is_unchanged = self.survey.is_as_seen(session, held);
            if is_poorer(&entry, held)
                && (is_unchanged || extends.is_some() || (report.extends_known && entry.degraded))
            {
                let staged = self.root.join(&entry.path);
                let continued = self.continue_held(held, entry, threads);
                _ = std::fs::remove_file(staged);
                (entry, extends) = (continued?, Some(held));
            }
        }
        // A source that could not be read must be tried again, though nothing about it may change.
        if !report.notices.iter().any(|notice| notice.status == SourceStatus::Unreadable) {
            entry.seen.extend(self.survey.sighting(session, &entry.depends_on));
        }
        let [extends, succeeds] = [extends, predecessor].map(|held| held.map(|held| held.digest.clone()));
        Ok((report, Some(Candidate { entry, extends, succeeds, is_older_version: session.is_older_version() })))
    }

    fn write_stream(&self, session: &Session, job: Job) -> Result<(Report, Option<Entry>)> {
        const REPORT_EVERY: u64 = 4 << 20;
        let threads = job.threads;
        let (mut begun, mut blobs, mut unreported, mut left) = (None, BTreeSet::new(), 0, session.size());
        let report = session.read_raw(job, &mut |record| {
            let Begun { writer, path, .. } = match &mut begun {
                Some(begun) => begun,
                None => begun.insert(self.begin(record, threads)?),
            };
            unreported += record.0.len() as u64;
            if unreported >= REPORT_EVERY {
                let done = std::mem::take(&mut unreported).min(left);
                left -= done;
                self.progress.advance(done);
            }
            let extracted = self.blobs.extract(record.0, &mut blobs)?;
            let record = extracted.as_ref().map_or(record, |json| RawRecord(json.as_str().as_bytes()));
            writer.push(record).with_context(|| format!("cannot write {path}"))
        });
        self.progress.advance(left);
        let Some(Begun { agent, session_id, path, writer }) = begun else { return Ok((report?, None)) };
        let (mut report, written) = self.finish(&path, writer, report)?;
        let archived = session.entry();
        let entry = Entry {
            agent,
            session_id,
            path,
            digest: layout::spell_digest(&written.digest),
            record_count: written.records,
            bytes: written.bytes,
            read_at: archived.map_or(&self.read_at, |entry| &entry.read_at).clone(),
            source_gone: archived.is_some_and(|entry| entry.source_gone),
            degraded: report.degraded,
            summary: report.summary.clone(),
            segments: std::mem::take(&mut report.segments),
            blobs: blobs.into_iter().collect(),
            depends_on: std::mem::take(&mut report.depends_on),
            seen: archived.map(|entry| entry.seen.clone()).unwrap_or_default(),
            coverage: serde_json::value::to_raw_value(&report.coverage)?,
        };
        Ok((report, Some(entry)))
    }

    /// The entry of a stream that has all of `held`, and what `new` adds to it.
    fn continue_held(&self, held: &Entry, mut new: Entry, threads: usize) -> Result<Entry> {
        let path = self.staging_path();
        let mut writer = self.create(&path, threads)?;
        let summary = graft::graft(self.root, held, &new, &mut writer);
        let (summary, written) = self.finish(&path, writer, summary)?;
        let lost: Vec<_> = held.segments.iter().filter(|segment| !new.has_segment(&segment.id)).cloned().collect();
        let coverage = if lost.is_empty() { new.coverage.clone() } else { held.coverage.clone() };
        new.segments.splice(0..0, lost);
        let union = |left: &[String], right: &[String]| {
            left.iter().chain(right).cloned().collect::<BTreeSet<_>>().into_iter().collect()
        };
        Ok(Entry {
            path,
            digest: layout::spell_digest(&written.digest),
            record_count: written.records,
            bytes: written.bytes,
            degraded: held.degraded,
            summary,
            blobs: union(&held.blobs, &new.blobs),
            depends_on: union(&held.depends_on, &new.depends_on),
            coverage,
            ..new
        })
    }

    fn begin(&self, RawRecord(header): RawRecord<'_>, threads: usize) -> Result<Begun> {
        let document = Document::parse_record(header, Document::default())?;
        let names =
            document.root().get("agent").peek::<String>("name").zip(document.root().peek::<String>("sessionId"));
        let (agent, session_id) = names.context("the first record is not a header")?;
        let mut path = layout::current_path((&agent, &session_id), self.compress);
        if !self.paths_in_use.lock().unwrap_or_else(PoisonError::into_inner).insert(path.clone()) {
            path = self.staging_path();
        }
        Ok(Begun { agent, session_id, writer: self.create(&path, threads)?, path })
    }

    fn staging_path(&self) -> String {
        layout::staging_path(self.staged.fetch_add(1, Ordering::Relaxed), self.compress)
    }

    fn create(&self, path: &str, threads: usize) -> Result<StreamWriter> {
        let file = private::create_file(&self.root.join(path)).with_context(|| format!("cannot write {path}"))?;
        Ok(StreamWriter::new(file, self.compress, threads))
    }

    /// Leaves no file unless both the reading and the writing went well.
    fn finish<R>(&self, path: &str, writer: StreamWriter, read: Result<R>) -> Result<(R, Written)> {
        let finished =
            read.and_then(|read| Ok((read, writer.finish().with_context(|| format!("cannot write {path}"))?)));
        finished.inspect_err(|_| _ = std::fs::remove_file(self.root.join(path)))
    }
}
