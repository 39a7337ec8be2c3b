//! `manifest.json`.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use asr_core::coverage::Coverage;
use asr_core::protocol::{Report, Segment};
use asr_core::record::{FORMAT_VERSION, Summary};
use asr_core::source::{SourceStatus, path_json};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::layout::{self, MANIFEST};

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
    /// Whether `folder` has an archive's manifest, as opposed to some other program's file of that name.
    pub(crate) fn is_in(folder: &Path) -> bool {
        let path = folder.join(MANIFEST);
        let mut start = Vec::new();
        let has_version = path.is_file()
            && std::fs::File::open(&path).and_then(|file| file.take(4096).read_to_end(&mut start)).is_ok()
            && memchr::memmem::find(&start, b"\"formatVersion\"").is_some();
        has_version || (path.exists() && folder.join(layout::COVERAGE).exists())
    }

    /// `shown` is the archive's path in messages.
    pub(crate) fn read(root: &Path, shown: &Path) -> Result<Self> {
        let read = || {
            let mut text = String::new();
            layout::open_inside(root, MANIFEST)?.read_to_string(&mut text)?;
            Self::parse(text.trim_start_matches('\u{feff}'))
        };
        read().with_context(|| format!("cannot open the archive {}: {MANIFEST}", shown.display()))
    }

    /// Reads the layout that [`write`] gives on all cores. `None` for any other.
    fn parse_by_lines(text: &str) -> Option<Self> {
        fn list<'t, T: DeserializeOwned + Send>(
            key: &str,
            lines: &mut impl Iterator<Item = &'t str>,
        ) -> Option<Vec<T>> {
            lines.next().filter(|line| *line == format!("\"{key}\":["))?;
            let items: Vec<_> = lines.take_while(|line| !line.starts_with(']')).collect();
            let threads = if items.len() > 1000 { crate::ReadOptions::default().threads } else { 1 };
            let parse = |block: &&[&str]| {
                block.iter().map(|item| serde_json::from_str(item.trim_end_matches(',')).ok()).collect()
            };
            let blocks: Vec<Option<Vec<T>>> =
                asr_core::parallel::map(&items.chunks(256).collect::<Vec<_>>(), threads, parse);
            blocks.into_iter().try_fold(Vec::with_capacity(items.len()), |mut all, block| {
                all.extend(block?);
                Some(all)
            })
        }
        let mut start = 0;
        let mut lines =
            memchr::memchr_iter(b'\n', text.as_bytes()).map(|end| &text[std::mem::replace(&mut start, end + 1)..end]);
        let format_version = lines.next()?.strip_prefix("{\"formatVersion\":\"")?.strip_suffix("\",")?.to_owned();
        let (sessions, older_versions) = (list("sessions", &mut lines)?, list("olderVersions", &mut lines)?);
        let sources = list("sources", &mut lines)?;
        text.ends_with("\n]}\n").then_some(Self { format_version, sessions, older_versions, sources })
    }

    fn parse(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Versioned {
            format_version: String,
        }
        let parsed = Self::parse_by_lines(text).map_or_else(|| serde_json::from_str(text), Ok);
        let version = match &parsed {
            Ok(manifest) => manifest.format_version.clone(),
            Err(_) => serde_json::from_str::<Versioned>(text)?.format_version,
        };
        if version != FORMAT_VERSION {
            bail!("it has format version `{version}` and this asr-host knows `{FORMAT_VERSION}`; upgrade asr-host");
        }
        let manifest = parsed?;
        for entry in manifest.entries() {
            ensure!(layout::is_inner(&entry.path), "the path {} leads out of the archive's folders", entry.path);
        }
        Ok(manifest)
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.sessions.iter().chain(&self.older_versions)
    }

    /// The streams and blobs that the archive consists of.
    pub(crate) fn files(&self) -> std::collections::BTreeSet<String> {
        let blobs = self.entries().flat_map(|entry| &entry.blobs).filter_map(|digest| layout::parse_digest(digest));
        self.entries().map(|entry| entry.path.clone()).chain(blobs.map(|hash| layout::blob_path(&hash))).collect()
    }
}

/// Writes a manifest with one entry to a line, so that it can be searched and compared with text tools.
pub(super) fn write(
    sessions: &[&Entry],
    older_versions: &[&Entry],
    sources: &[&SourceRow],
    threads: usize,
    out: &mut impl std::io::Write,
) -> Result<()> {
    fn list<T: Serialize + Sync>(key: &str, items: &[T], threads: usize, out: &mut impl std::io::Write) -> Result<()> {
        write!(out, ",\n\"{key}\":[")?;
        let blocks: Vec<_> = items.chunks(128).collect();
        let mut skip = 1;
        for wave in blocks.chunks(16) {
            for lines in asr_core::parallel::map(wave, threads, |block| {
                block.iter().try_fold(Vec::new(), |mut lines, item| {
                    lines.extend_from_slice(b",\n");
                    serde_json::to_writer(&mut lines, item).map(|()| lines)
                })
            }) {
                out.write_all(&lines?[std::mem::take(&mut skip)..])?;
            }
        }
        Ok(out.write_all(b"\n]")?)
    }
    write!(out, "{{\"formatVersion\":\"{FORMAT_VERSION}\"")?;
    list("sessions", sessions, threads, out)?;
    list("olderVersions", older_versions, threads, out)?;
    list("sources", sources, threads, out)?;
    Ok(out.write_all(b"}\n")?)
}
