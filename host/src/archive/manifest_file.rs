//! Reading and writing `manifest.json`.
//!
//! It has one entry to a line, so that text tools can search it and all cores can work on it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use asr_core::parallel;
use asr_core::record::FORMAT_VERSION;
use serde::{Deserialize, Serialize};

use super::layout::{self, MANIFEST};
use super::{Entry, Manifest, SourceRow};

/// Whether `folder` has an archive's manifest, as opposed to some other program's file of that name.
pub fn is_in(folder: &Path) -> bool {
    let path = folder.join(MANIFEST);
    let mut start = Vec::new();
    let has_version = path.is_file()
        && File::open(&path).and_then(|file| file.take(4096).read_to_end(&mut start)).is_ok()
        && memchr::memmem::find(&start, b"\"formatVersion\"").is_some();
    has_version || (path.exists() && folder.join(layout::COVERAGE).exists())
}

/// `shown` is the archive's path in messages.
pub fn read(root: &Path, shown: &Path, threads: usize) -> Result<Manifest> {
    let read = || {
        let manifest = match read_as_written(layout::open_inside(root, MANIFEST)?, threads) {
            Some(manifest) => manifest,
            None => parse(&io::read_to_string(layout::open_inside(root, MANIFEST)?)?)?,
        };
        for entry in manifest.entries() {
            ensure!(layout::is_inner(&entry.path), "the path {} leads out of the archive's folders", entry.path);
        }
        Ok(manifest)
    };
    read().with_context(|| format!("cannot open the archive {}: {MANIFEST}", shown.display()))
}

fn parse(text: &str) -> Result<Manifest> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Versioned {
        format_version: String,
    }
    let text = text.trim_start_matches('\u{feff}');
    let version = serde_json::from_str::<Versioned>(text)?.format_version;
    if version != FORMAT_VERSION {
        bail!("it has format version `{version}` and this asr-host knows `{FORMAT_VERSION}`; upgrade asr-host");
    }
    Ok(serde_json::from_str(text)?)
}

/// Some lines of a manifest that follow each other.
enum Lines {
    Entries(Vec<Entry>),
    Sources(Vec<SourceRow>),
    /// What stands around the lists.
    Frame(String),
}

/// `None` unless the file is whole and laid out as [`write`] does it.
fn read_as_written(file: File, threads: usize) -> Option<Manifest> {
    const BLOCK: usize = 64 << 10;
    let threads = threads.min(file.metadata().ok()?.len() as usize / BLOCK);
    let mut file = BufReader::new(file);
    let blocks = std::iter::from_fn(|| {
        let mut block = Vec::with_capacity(BLOCK + BLOCK / 2);
        file.by_ref().take(BLOCK as u64).read_to_end(&mut block).ok()?;
        file.read_until(b'\n', &mut block).ok()?;
        (!block.is_empty()).then_some(block)
    });
    let blocks = parallel::map_iter(blocks, threads, |block| parse_lines(&block));

    let mut manifest = Manifest { format_version: FORMAT_VERSION.into(), ..Manifest::default() };
    let mut frame = String::new();
    for lines in blocks.into_iter().collect::<Option<Vec<_>>>()?.into_iter().flatten() {
        match lines {
            Lines::Entries(entries) if frame.ends_with("\"sessions\":[\n") => manifest.sessions.extend(entries),
            Lines::Entries(entries) if frame.ends_with("\"olderVersions\":[\n") => {
                manifest.older_versions.extend(entries)
            }
            Lines::Sources(rows) if frame.ends_with("\"sources\":[\n") => manifest.sources.extend(rows),
            Lines::Frame(text) => frame.push_str(&text),
            _ => return None,
        }
    }
    (frame.as_bytes() == empty().ok()?).then_some(manifest)
}

fn parse_lines(block: &[u8]) -> Option<Vec<Lines>> {
    let lines: Vec<_> = simdutf8::basic::from_utf8(block).ok()?.split_inclusive('\n').collect();
    fn items<'de, T: Deserialize<'de>>(lines: &[&'de str]) -> Option<Vec<T>> {
        let mut items = Vec::with_capacity(lines.len());
        for line in lines {
            items.push(serde_json::from_str(line.strip_suffix(",\n").unwrap_or(line)).ok()?);
        }
        Some(items)
    }
    let first_key = |line: &str| ["{\"agent\":", "{\"path\":"].iter().position(|start| line.starts_with(start));
    let runs = lines.chunk_by(|left, right| first_key(left) == first_key(right));
    runs.map(|run| match first_key(run[0]) {
        Some(0) => items(run).map(Lines::Entries),
        Some(_) => items(run).map(Lines::Sources),
        None => Some(Lines::Frame(run.concat())),
    })
    .collect()
}

/// The manifest of an archive that holds nothing.
pub fn empty() -> Result<Vec<u8>> {
    let mut text = Vec::new();
    write(&[], &[], &[], 1, &mut text).map(|()| text)
}

pub fn write(
    sessions: &[&Entry],
    older_versions: &[&Entry],
    sources: &[&SourceRow],
    threads: usize,
    out: &mut impl Write,
) -> Result<()> {
    write!(out, "{{\"formatVersion\":\"{FORMAT_VERSION}\"")?;
    write_list("sessions", sessions, threads, out)?;
    write_list("olderVersions", older_versions, threads, out)?;
    write_list("sources", sources, threads, out)?;
    Ok(out.write_all(b"}\n")?)
}

fn write_list<T: Serialize + Sync>(key: &str, items: &[T], threads: usize, out: &mut impl Write) -> Result<()> {
    write!(out, ",\n\"{key}\":[")?;
    let blocks: Vec<_> = items.chunks(64).collect();
    let spell = |block: &[T]| {
        block.iter().try_fold(Vec::with_capacity(100 << 10), |mut lines, item| {
            lines.extend_from_slice(b",\n");
            serde_json::to_writer(&mut lines, item).map(|()| lines)
        })
    };
    let mut first_comma = 1;
    parallel::in_order(
        &blocks,
        threads,
        |block, emit| _ = emit(spell(block)),
        |_, lines| anyhow::Ok(out.write_all(&lines?[std::mem::take(&mut first_comma)..])?),
    )?;
    Ok(out.write_all(b"\n]")?)
}
