//! Bringing an archive up to date with a library.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};

use super::folder::Folder;
use super::freshness::Survey;
use super::ledger::Ledger;
use super::sources::{self, Sources};
use super::store::Store;
use super::{Archive, Manifest, layout, manifest_file, packed};
use crate::library::Origin;
use crate::outcome::{Outcome, Progress};
use crate::{Library, Session, schedule};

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
                manifest_file::read(&folder.root, path, 1).iter().for_each(|manifest| folder.sweep(manifest));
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
        let plain = if needs_compressing { plain_streams(&folder.root, self.library.threads())? } else { Vec::new() };
        stale.splice(0..0, &plain);
        self.progress.begin(&stale);

        let mut has_changed = folder.lock.was_interrupted || !folder.root.join(layout::COVERAGE).exists();
        let mut written = Vec::new();
        for (index, wave) in schedule::waves(&stale, CHECKPOINT_BYTES).enumerate() {
            if index > 0 && has_changed {
                folder.commit(&mut ledger, &sources.rows(), std::mem::take(&mut written))?;
            }
            let store = Store::new(&folder.root, &ledger, &self.survey, self.options.compress, self.progress);
            let notes = Mutex::new(&mut outcome);
            let results = schedule::largest_first(wave, self.library.threads(), |session, threads| {
                let result = store.write(session, threads);
                let notices = match &result {
                    Ok((report, _)) => report.notices.clone(),
                    Err(error) => sources::unreadable(session, error),
                };
                let read =
                    notes
                        .lock()
                        .unwrap_or_else(PoisonError::into_inner)
                        .note_read(session, result, |(report, _)| report);
                (notices, read.and_then(|(_, candidate)| candidate.map(Box::new)))
            });
            written.extend(store.into_written_blobs());
            // In order, not as they finish, because sessions can share a file.
            for (session, (notices, candidate)) in wave.iter().zip(results) {
                sources.add_read(session, &notices);
                let Some(candidate) = candidate else { continue };
                has_changed = true;
                written.push(candidate.entry.path.clone());
                ledger.admit(&folder.root, *candidate);
            }
        }
        let gone = self.survey.reconcile(&mut ledger);
        has_changed |= gone.is_some() || sources.has_changed();
        if has_changed {
            folder.commit(&mut ledger, &sources.rows(), written)?;
        }
        let outcome = Outcome { gone: gone.unwrap_or(0), superseded: ledger.superseded, ..outcome };
        // Freeing thousands of entries takes as long as a rerun that finds nothing to do.
        _ = std::thread::Builder::new().spawn(move || drop((ledger, sources)));
        Ok((outcome, has_changed))
    }
}

/// The archive's own uncompressed streams, as sessions to be stored again.
fn plain_streams(root: &Path, threads: usize) -> Result<Vec<Session>> {
    let archive = Arc::new(Archive::open_on(root, threads)?);
    let plain = archive.entries().enumerate().filter(|(_, entry)| !entry.is_compressed());
    Ok(plain.map(|(index, _)| Session::new(Origin::Archived { archive: archive.clone(), index })).collect())
}
