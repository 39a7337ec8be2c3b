//! The archive: streams, blobs and a manifest, in a folder or one `.tar.zst` file.
//!
//! The manifest is the archive. It is replaced by rename, and only once everything it names is on disk;
//! a file that it names is never changed. So the archive is valid at every moment of an update.

mod blobs;
mod compare;
mod folder;
mod freshness;
mod graft;
mod layout;
mod ledger;
mod manifest;
mod manifest_file;
mod packed;
mod sources;
mod store;
mod stream_reader;
mod stream_writer;
mod update;

use std::path::{Path, PathBuf};

use anyhow::Result;
use asr_core::Need;
pub(crate) use blobs::BlobReader;
pub(crate) use layout::{MANIFEST, file_stem};
pub(crate) use ledger::Recency;
pub use manifest::{Entry, Manifest, Sighting, SourceRow};
pub(crate) use stream_reader::StreamReader;
pub use update::{WriteOptions, update};

use crate::stream::RawRecord;

/// An archive that is open for reading. Nothing in it is trusted.
pub struct Archive {
    path: PathBuf,
    /// The folder that holds the files, with links resolved.
    root: PathBuf,
    manifest: Manifest,
    unpacked: Option<tempfile::TempDir>,
}

impl Archive {
    /// Whether `path` is meant to be an archive, even a damaged one.
    pub fn is_at(path: &Path) -> bool {
        packed::is_packed(path) || manifest_file::is_in(path)
    }

    pub fn open(path: &Path) -> Result<Self> {
        Self::open_on(path, crate::ReadOptions::default().threads)
    }

    pub(crate) fn open_on(path: &Path, threads: usize) -> Result<Self> {
        let unpacked = packed::is_packed(path).then(|| packed::unpack_to_scratch(path)).transpose()?;
        let root = crate::private::resolve(unpacked.as_ref().map_or(path, |folder| folder.path()))?;
        Ok(Self { path: path.to_owned(), manifest: manifest_file::read(&root, path, threads)?, root, unpacked })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// The current versions, then the older ones.
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.manifest.entries()
    }

    /// Whether dropping it removes a temporary folder.
    pub(crate) fn is_unpacked(&self) -> bool {
        self.unpacked.is_some()
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    /// By its position in [`entries`](Self::entries).
    pub(crate) fn entry(&self, index: usize) -> &Entry {
        let Manifest { sessions, older_versions, .. } = &self.manifest;
        sessions.get(index).unwrap_or_else(|| &older_versions[index - sessions.len()])
    }

    pub(crate) fn is_older_version(&self, index: usize) -> bool {
        index >= self.manifest.sessions.len()
    }

    /// Gives each record with its blobs put back. Fails at the end if the stream is not the one in the manifest.
    pub(crate) fn read(
        &self,
        entry: &Entry,
        need: Need,
        visit: &mut dyn FnMut(RawRecord<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut reader = StreamReader::of_entry(&self.root, entry)?;
        let mut blobs = BlobReader::new(&self.root);
        while let Some(line) = reader.next_line()? {
            if need == Need::Usage && is_conversation(line) {
                continue;
            }
            let restored = blobs.restore(line)?;
            visit(RawRecord(restored.as_ref().map_or(line, |json| json.as_str().as_bytes())))?;
            if need == Need::Header {
                return Ok(());
            }
        }
        reader.verify(entry)
    }
}

/// The bulk of any stream, and of no use for counting tokens.
fn is_conversation(line: &[u8]) -> bool {
    let kind = RawRecord(line).type_and_id().map(|(kind, _)| kind);
    matches!(kind, Some(b"message" | b"tool_call" | b"tool_result" | b"compaction" | b"file_change"))
}
