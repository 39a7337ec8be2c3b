//! Bringing an archive up to date with a library.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use asr_core::json::{Decode, Document};
use asr_core::protocol::{Job, Report};
use asr_core::record::Session as Header;
use asr_core::source::SourceStatus;
use foldhash::HashSet;

use super::blobs::BlobStore;
use super::folder::Folder;
use super::freshness::Survey;
use super::ledger::{Candidate, Ledger};
use super::sources::Sources;
use super::stream_writer::StreamWriter;
use super::{Archive, Entry, Manifest, layout, packed};
use crate::library::Origin;
use crate::outcome::{Outcome, Progress};
use crate::stream::RawRecord;
use crate::{Library, Session, private, schedule};

/// The manifest is written after about this much input, so that an interrupted run keeps most of its work.
const CHECKPOINT_BYTES: u64 = 8 << 30;

#[derive(Clone, Copy, Debug, Default)]
pub struct WriteOptions {
    /// Write streams as `.jsonl.zst`, and compress those that the archive holds plain.
    pub compress: bool,
}

/// Adds `sessions` to the archive at `path`, which is made if need be. Nothing that it holds is lost.
pub fn update(
    path: &Path,
    library: &Library,
    sessions: &[&Session],
    options: WriteOptions,
    progress: &dyn Progress,
) -> Result<Outcome> {
    library.check_output(path)?;
    let run = Run { library, survey: Survey::of(library), options, progress };
    let outcome = if packed::is_packed(path) {
        run.update_packed(path, sessions)
    } else {
        run.update_folder(path, sessions, true).map(|(outcome, _)| outcome)
    };
    outcome.with_context(|| format!("cannot write the archive {}", path.display()))
}

struct Run<'r> {
    library: &'r Library,
    survey: Survey<'r>,
    options: WriteOptions,
    progress: &'r dyn Progress,
}

impl Run<'_> {
    fn update_packed(mut self, path: &Path, sessions: &[&Session]) -> Result<Outcome> {
        self.options.compress = false;
        let workspace = packed::Workspace::open(path, self.progress)?;
        let (outcome, has_changed) = self.update_folder(&workspace.folder(), sessions, false)?;
        if has_changed {
            workspace.pack(self.library.threads())?;
        }
        Ok(outcome)
    }

    /// Also returns whether the archive changed.
    fn update_folder(&self, path: &Path, sessions: &[&Session], is_durable: bool) -> Result<(Outcome, bool)> {
        let (folder, manifest) = Folder::open(path, self.library.threads(), is_durable, self.progress)?;
        match self.apply(&folder, manifest, sessions) {
            Ok(result) => Ok(folder.lock.release().map(|()| result)?),
            Err(error) => {
                // Most likely the disk is full; give back what the archive did not get to keep.
                Manifest::read(&folder.root, path).iter().for_each(|manifest| folder.sweep(manifest));
                Err(error)
            }
        }
    }

    fn apply(&self, folder: &Folder, manifest: Manifest, sessions: &[&Session]) -> Result<(Outcome, bool)> {
        let mut outcome = Outcome::of(self.library);
        let needs_compressing = self.options.compress && manifest.entries().any(|entry| !entry.is_compressed());
        let mut sources = Sources::new(manifest.sources, self.library);
        let mut ledger = Ledger::new(manifest.sessions.into_iter().chain(manifest.older_versions));
        let (mut stale, fresh) = self.survey.triage(sessions, &ledger);
        outcome.unchanged = fresh.len();
        fresh.into_iter().for_each(|(session, entry)| outcome.add_gaps(session, entry.summary.gaps));
        let plain = if needs_compressing { plain_streams(&folder.root)? } else { Vec::new() };
        stale.splice(0..0, &plain);
        self.progress.begin(&stale);

        let mut has_changed = folder.lock.was_interrupted || !folder.root.join(layout::COVERAGE).exists();
        let mut written = Vec::new();
        for (index, wave) in schedule::waves(&stale, CHECKPOINT_BYTES).enumerate() {
            if index > 0 && has_changed {
                folder.commit(&mut ledger, &sources.rows(), std::mem::take(&mut written))?;
            }
            let store = Store::new(self, &folder.root, &ledger);
            let results =
                schedule::largest_first(wave, self.library.threads(), |session, threads| store.write(session, threads));
            written.extend(store.blobs.into_written());
            for (session, result) in wave.iter().zip(results) {
                match result {
                    Ok((report, candidate)) => {
                        outcome.add_converted(session, &report);
                        sources.add_read(session, &report.notices);
                        if let Some(candidate) = candidate {
                            has_changed = true;
                            written.push(candidate.entry.path.clone());
                            ledger.admit(&folder.root, candidate);
                        }
                    }
                    Err(error) => {
                        outcome.add_failure(session, &error);
                        sources.add_failed(session, &error);
                    }
                }
            }
        }
        let gone = self.survey.reconcile(&mut ledger);
        has_changed |= gone.is_some() || sources.has_changed();
        if has_changed {
            folder.commit(&mut ledger, &sources.rows(), written)?;
        }
        Ok((Outcome { gone: gone.unwrap_or(0), superseded: ledger.superseded, ..outcome }, has_changed))
    }
}

/// The archive's own uncompressed streams, as sessions to be stored again.
fn plain_streams(root: &Path) -> Result<Vec<Session>> {
    let archive = Arc::new(Archive::open(root)?);
    let plain = archive.entries().enumerate().filter(|(_, entry)| !entry.is_compressed());
    Ok(plain.map(|(index, _)| Session::new(Origin::Archived { archive: archive.clone(), index })).collect())
}

/// Writes streams under names that the manifest does not use.
struct Store<'s> {
    run: &'s Run<'s>,
    root: &'s Path,
    ledger: &'s Ledger,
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
    fn new(run: &'s Run<'s>, root: &'s Path, ledger: &'s Ledger) -> Self {
        let paths_in_use = Mutex::new(ledger.sessions().flatten().map(|entry| entry.path.clone()).collect());
        let read_at = format!("{:.3}", jiff::Timestamp::now());
        Self { run, root, ledger, blobs: BlobStore::new(root), paths_in_use, staged: AtomicUsize::new(0), read_at }
    }

    /// No candidate if the sources held no session.
    fn write(&self, session: &Session, threads: usize) -> Result<(Report, Option<Candidate>)> {
        const REPORT_EVERY: u64 = 4 << 20;
        let versions = self.ledger.versions(session.key());
        let predecessor = self.run.survey.predecessor(session, versions);
        let known = predecessor.or(versions.first());
        let job =
            Job { threads, known: known.map(|entry| entry.segments.clone()).unwrap_or_default(), ..Job::default() };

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
                self.run.progress.advance(done);
            }
            let extracted = self.blobs.extract(record.0, &mut blobs)?;
            let record = extracted.as_ref().map_or(record, |json| RawRecord(json.as_str().as_bytes()));
            writer.push(record).with_context(|| format!("cannot write {path}"))
        });
        self.run.progress.advance(left);
        let Some(Begun { agent, session_id, path, writer }) = begun else { return Ok((report?, None)) };
        let finished =
            report.and_then(|report| Ok((report, writer.finish().with_context(|| format!("cannot write {path}"))?)));
        let (mut report, written) = finished.inspect_err(|_| _ = std::fs::remove_file(self.root.join(&path)))?;

        // A source that could not be read must be tried again, though nothing about it may change.
        let was_read = !report.notices.iter().any(|notice| notice.status == SourceStatus::Unreadable);
        let sighting = self.run.survey.sighting(session, &report.depends_on).filter(|_| was_read);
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
            seen: archived.map_or_else(|| sighting.into_iter().collect(), |entry| entry.seen.clone()),
            coverage: serde_json::value::to_raw_value(&report.coverage)?,
        };
        let extends = known.filter(|_| report.extends_known).map(|known| known.digest.clone());
        let succeeds = predecessor.map(|predecessor| predecessor.digest.clone());
        Ok((report, Some(Candidate { entry, extends, succeeds, is_older_version: session.is_older_version() })))
    }

    fn begin(&self, RawRecord(header): RawRecord<'_>, threads: usize) -> Result<Begun> {
        let document = Document::parse_record(header, Document::default())?;
        let header = Header::decode(document.root()).context("the first record is not a header")?;
        let (agent, session_id) = (header.agent.name.to_string(), header.session_id.to_string());
        let compress = self.run.options.compress;
        let mut path = layout::current_path((&agent, &session_id), compress);
        if !self.paths_in_use.lock().unwrap_or_else(PoisonError::into_inner).insert(path.clone()) {
            path = layout::staging_path(self.staged.fetch_add(1, Ordering::Relaxed), compress);
        }
        let file = private::create_file(&self.root.join(&path)).with_context(|| format!("cannot write {path}"))?;
        Ok(Begun { agent, session_id, path, writer: StreamWriter::new(file, compress, threads) })
    }
}
