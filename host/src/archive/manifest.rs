//! What an archive holds.

use std::path::PathBuf;

use anyhow::{Context, Result};
use asr_core::coverage::Coverage;
use asr_core::protocol::{Report, Segment};
use asr_core::record::Summary;
use asr_core::source::{SourceStatus, path_json};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::layout;

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    pub format_version: String,
    /// The current version of each session, by agent and ID.
    pub sessions: Vec<Entry>,
    #[serde(default)]
    pub older_versions: Vec<Entry>,
    pub sources: Vec<SourceRow>,
}

/// One stream.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub agent: String,
    pub session_id: String,
    pub path: String,
    /// Of the stream's bytes before compression.
    pub digest: String,
    pub record_count: u64,
    /// The stream's length before compression.
    pub bytes: u64,
    /// When its sources and stores were read.
    pub read_at: String,
    /// The source was not there the last time that its home was read.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub source_gone: bool,
    /// Something that the stream draws on could not be read.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub degraded: bool,
    pub summary: Summary,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub segments: Vec<Segment>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blobs: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub seen: Vec<Sighting>,
    /// A [`Coverage`], parsed only when it is asked for.
    pub coverage: Box<RawValue>,
}

/// A state of a native home in which a session needs nothing that its stream does not hold.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sighting {
    #[serde(with = "path_json")]
    pub input: PathBuf,
    /// A hash of the provider's version and of each source's path, size, mtime, ctime and inode.
    pub plan: String,
    /// A hash of the plans of the sessions that it depends on.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub dependencies: String,
    /// That home holds less of the session than the stream does.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub partial: bool,
}

/// One native file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SourceRow {
    #[serde(with = "path_json")]
    pub path: PathBuf,
    pub status: SourceStatus,
    pub agent: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mtime: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ctime: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inode: Option<u64>,
}

impl Entry {
    pub(crate) fn key(&self) -> (&str, &str) {
        (&self.agent, &self.session_id)
    }

    pub(crate) fn has_segment(&self, id: &str) -> bool {
        self.segments.iter().any(|segment| segment.id == id)
    }

    pub fn is_compressed(&self) -> bool {
        self.path.ends_with(".zst")
    }

    pub fn coverage(&self) -> Result<Coverage> {
        serde_json::from_str(self.coverage.get()).context("its coverage in the manifest cannot be read")
    }

    /// What its provider reported when it was converted.
    pub(crate) fn report(&self) -> Result<Report> {
        let Self { summary, segments, depends_on, degraded, .. } = self;
        let (summary, segments, depends_on) = (summary.clone(), segments.clone(), depends_on.clone());
        Ok(Report {
            summary,
            segments,
            depends_on,
            degraded: *degraded,
            coverage: self.coverage()?,
            ..Report::default()
        })
    }
}

impl Manifest {
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.sessions.iter().chain(&self.older_versions)
    }

    /// The streams and blobs that the archive consists of.
    pub(crate) fn files(&self) -> std::collections::BTreeSet<String> {
        let blobs = self.entries().flat_map(|entry| &entry.blobs).filter_map(|digest| layout::parse_digest(digest));
        self.entries().map(|entry| entry.path.clone()).chain(blobs.map(|hash| layout::blob_path(&hash))).collect()
    }
}
