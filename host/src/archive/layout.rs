//! The names of an archive's files.

use std::borrow::Cow;
use std::fs::File;
use std::path::Path;

use anyhow::{Result, ensure};
use asr_core::source::Source;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::Entry;

pub const MANIFEST: &str = "manifest.json";
pub const COVERAGE: &str = "coverage.json";
pub const LOCK: &str = ".lock";
pub const SESSIONS: &str = "sessions";
pub const VERSIONS: &str = "versions";
pub const BLOBS: &str = "blobs";
pub const FOLDERS: [&str; 3] = [SESSIONS, VERSIONS, BLOBS];

/// A file name for untrusted text that is safe, and distinct from any other text's, on every system.
pub fn file_stem(text: &str) -> Cow<'_, str> {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    const LONGEST: usize = 120;
    let is_usual = |byte: u8| byte.is_ascii_lowercase() | byte.is_ascii_digit() | (byte == b'-');
    if (5..=LONGEST).contains(&text.len()) && text.bytes().fold(true, |all, byte| all & is_usual(byte)) {
        return text.into();
    }
    let mut stem = Cow::from(utf8_percent_encode(text, ESCAPED));
    let is_device =
        stem.len() <= 4 && ["con", "prn", "aux", "nul", "com", "lpt"].iter().any(|device| stem.starts_with(device));
    // Some file systems do not tell upper case from lower.
    if stem.is_empty() || stem.len() > LONGEST || is_device || text.bytes().any(|byte| byte.is_ascii_uppercase()) {
        stem = format!("{stem:.LONGEST$}~{}", &blake3::hash(text.as_bytes()).to_hex()[..16]).into();
    }
    stem
}

fn stream_ending(compressed: bool) -> &'static str {
    if compressed { ".jsonl.zst" } else { ".jsonl" }
}

/// Where the current version of a session lives.
pub fn current_path((agent, id): (&str, &str), compressed: bool) -> String {
    [SESSIONS, "/", &file_stem(agent), "/", &file_stem(id), stream_ending(compressed)].concat()
}

/// Where a stream lives under a name that no other stream can have.
pub fn version_path(entry: &Entry) -> String {
    let digest: String = entry.digest.rsplit(':').next().unwrap_or_default().chars().take(16).collect();
    let (agent, id, digest) = (file_stem(&entry.agent), file_stem(&entry.session_id), file_stem(&digest));
    format!("{VERSIONS}/{agent}/{id}.{digest}{}", stream_ending(entry.is_compressed()))
}

/// Where a stream is written while its own name is in use.
pub fn staging_path(number: usize, compressed: bool) -> String {
    format!("{VERSIONS}/{number}.partial{}", stream_ending(compressed))
}

pub fn blob_path(hash: &blake3::Hash) -> String {
    let hex = hash.to_hex();
    format!("{BLOBS}/{}/{hex}", &hex[..2])
}

pub fn spell_digest(hash: &blake3::Hash) -> String {
    ["blake3:", &hash.to_hex()].concat()
}

pub fn parse_digest(digest: &str) -> Option<blake3::Hash> {
    blake3::Hash::from_hex(digest.strip_prefix("blake3:")?).ok()
}

/// Whether `path` stays below one of the archive's own folders, judged by its spelling.
pub fn is_inner(path: &str) -> bool {
    let mut parts = path.as_bytes().split(|&byte| byte == b'/').peekable();
    parts.next().is_some_and(|top| FOLDERS.iter().any(|folder| folder.as_bytes() == top))
        && parts.peek().is_some()
        && parts.all(|part| !matches!(part, b"" | b"." | b".."))
        && memchr::memchr2(b'\\', b':', path.as_bytes()).is_none()
}

/// Opens a regular file of the archive, unless a link leads out of it. `root` has its links resolved.
pub fn open_inside(root: &Path, path: &str) -> Result<File> {
    let resolved = root.join(path).canonicalize()?;
    ensure!(resolved.starts_with(root), "{path} is a link that leads out of the archive");
    Ok(File::open(Source::at(resolved)?.path)?)
}
