//! Native files: finding them, noticing that they changed, and saying what became of them.

use std::cell::Cell;
use std::fs::{self, Metadata};
use std::io::{self, Read};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::json::Value;
use crate::lines::{DEFAULT_MAX_LINE, LineFormat};

/// A regular file as it stood when it was found. Reading stops at `size`, so every pass sees the same bytes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    #[serde(with = "path_json")]
    pub path: PathBuf,
    pub size: u64,
    /// Nanoseconds since the Unix epoch.
    pub mtime: i64,
    /// Changes with every write, even one that restores `mtime`. The creation time on Windows.
    pub ctime: i64,
    /// Zero on Windows.
    pub inode: u64,
    /// Where `path` leads, if it is a link. Not sent to the host.
    #[serde(skip)]
    pub target: Option<Box<Path>>,
}

impl Source {
    /// Follows links, and refuses anything but a regular file: opening a FIFO would wait for ever.
    pub fn at(path: impl Into<PathBuf>) -> io::Result<Self> {
        let path = path.into();
        let (metadata, target) = match fs::symlink_metadata(&path)? {
            link if link.is_symlink() => (fs::metadata(&path)?, path.canonicalize().ok().map(Into::into)),
            metadata => (metadata, None),
        };
        if !metadata.is_file() {
            return Err(io::Error::other("not a regular file"));
        }
        let (mtime, ctime, inode) = identity(&metadata);
        Ok(Self { path, size: metadata.len(), mtime, ctime, inode, target })
    }

    /// The file at `path`, or else what became of it when it was compressed.
    pub fn at_or_compressed(path: &Path) -> Option<Self> {
        std::iter::once("").chain(Compression::ENDINGS.map(|(ending, _)| ending)).find_map(|ending| {
            let mut path = path.as_os_str().to_owned();
            path.push(ending);
            Self::at(path).ok()
        })
    }

    pub fn name(&self) -> std::borrow::Cow<'_, str> {
        self.path.file_name().unwrap_or_default().to_string_lossy()
    }

    /// The file's name without a `.zst` or `.gz` ending.
    pub fn plain_name(&self) -> String {
        plain_name(&self.name()).to_owned()
    }

    /// A link may lack the ending of the file that it leads to.
    pub fn compression(&self) -> Option<Compression> {
        self.target.as_deref().and_then(Compression::of).or_else(|| Compression::of(&self.path))
    }

    pub fn is_compressed(&self) -> bool {
        self.compression().is_some()
    }

    /// Whether the file is within `folder`, once the links of both are followed.
    pub fn stays_within(&self, folder: &Path) -> bool {
        folder.canonicalize().is_ok_and(|folder| self.path.canonicalize().is_ok_and(|file| file.starts_with(folder)))
    }

    pub fn has_changed(&self) -> bool {
        !Self::at(&self.path).is_ok_and(|now| now == *self)
    }
}

/// How a file is compressed, which the ending of its name says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    Zstd,
    Gzip,
}

impl Compression {
    const ENDINGS: [(&str, Self); 2] = [(".zst", Self::Zstd), (".gz", Self::Gzip)];

    pub fn of(path: &Path) -> Option<Self> {
        let name = path.as_os_str().as_encoded_bytes();
        Self::ENDINGS.into_iter().find_map(|(ending, kind)| name.ends_with(ending.as_bytes()).then_some(kind))
    }

    pub fn decoder(self, input: impl Read + Send + 'static) -> io::Result<Box<dyn Read + Send>> {
        Ok(match self {
            Self::Zstd => Box::new(zstd::Decoder::new(input)?),
            Self::Gzip => Box::new(flate2::read::MultiGzDecoder::new(input)),
        })
    }
}

/// A file name without a `.zst` or `.gz` ending.
pub fn plain_name(name: &str) -> &str {
    Compression::ENDINGS.iter().find_map(|(ending, _)| name.strip_suffix(ending)).unwrap_or(name)
}

#[cfg(unix)]
fn identity(metadata: &Metadata) -> (i64, i64, u64) {
    use std::os::unix::fs::MetadataExt;
    let nanos = |seconds: i64, nanos: i64| seconds.saturating_mul(1_000_000_000).saturating_add(nanos);
    (nanos(metadata.mtime(), metadata.mtime_nsec()), nanos(metadata.ctime(), metadata.ctime_nsec()), metadata.ino())
}

#[cfg(not(unix))]
fn identity(metadata: &Metadata) -> (i64, i64, u64) {
    let nanos = |time: io::Result<std::time::SystemTime>| {
        time.ok()
            .and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok())
            .map_or(0, |age| age.as_nanos() as i64)
    };
    (nanos(metadata.modified()), nanos(metadata.created()), 0)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SourceStatus {
    Converted,
    /// Holds nothing that another source does not.
    Duplicate,
    Empty,
    /// Readable, but nothing says which session it is.
    Unidentified,
    Unreadable,
    /// Named by an index, but not there.
    Missing,
}

/// What became of a source that was not simply converted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notice {
    #[serde(with = "path_json")]
    pub path: PathBuf,
    pub status: SourceStatus,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub detail: String,
}

impl Notice {
    pub fn new(path: impl Into<PathBuf>, status: SourceStatus, detail: impl std::fmt::Display) -> Self {
        Self { path: path.into(), status, detail: format!("{detail:#}") }
    }
}

/// The files at or under `root` whose [`plain_name`] is `wanted`, sorted by path. Links are followed and
/// hidden entries passed over. What cannot be read is added to `notices`.
pub fn find(root: &Path, threads: usize, wanted: impl Fn(&str) -> bool, notices: &mut Vec<Notice>) -> Vec<Source> {
    let is_wanted = |path: &Path| wanted(plain_name(&path.file_name().unwrap_or_default().to_string_lossy()));
    let is_visible =
        |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let mut paths = Vec::new();
    for entry in walkdir::WalkDir::new(root).follow_links(true).into_iter().filter_entry(is_visible) {
        match entry {
            Ok(entry) if !entry.file_type().is_dir() && is_wanted(entry.path()) => paths.push(entry.into_path()),
            Ok(_) => {}
            // A link to a folder above it leads to nothing new.
            Err(error) => {
                let (Some(path), Some(cause)) = (error.path(), error.io_error()) else { continue };
                if path.is_dir() || (is_wanted(path) && path.is_symlink()) {
                    notices.push(Notice::new(path, SourceStatus::Unreadable, cause));
                }
            }
        }
    }
    paths.sort_unstable_by(|left, right| left.as_os_str().cmp(right.as_os_str()));
    let blocks: Vec<_> = paths.chunks(256).collect();
    let found = crate::parallel::map(&blocks, threads, |block| block.iter().map(Source::at).collect::<Vec<_>>());
    let mut sources = Vec::with_capacity(paths.len());
    for (path, source) in paths.iter().zip(found.into_iter().flatten()) {
        match source {
            Ok(source) => sources.push(source),
            Err(error) => notices.push(Notice::new(path, SourceStatus::Unreadable, error)),
        }
    }
    sources
}

/// Whether a file within `depth` levels of `root`, or `root` itself, is `wanted`. Looks at a bounded number
/// of entries, so it is quick on any folder.
pub fn any_file(root: &Path, depth: usize, wanted: impl Fn(&Path) -> bool) -> bool {
    let entries = walkdir::WalkDir::new(root).follow_links(true).max_depth(depth).into_iter().take(20_000);
    entries.flatten().any(|entry| entry.file_type().is_file() && wanted(entry.path()))
}

/// Whether `root`, or a `.jsonl` file within `depth` levels of it, has a `telling` line near its start. Gives up
/// after a few dozen files that have lines and none of those.
pub fn any_log(root: &Path, depth: usize, is_record: fn(Value<'_>) -> bool, telling: fn(Value<'_>) -> bool) -> bool {
    let tries_left = Cell::new(40_u32);
    any_file(root, depth, |path| {
        let is_log = path == root || plain_name(&path.to_string_lossy()).ends_with(".jsonl");
        if !is_log || tries_left.get() == 0 {
            return false;
        }
        let Ok(source) = Source::at(path) else { return false };
        let (mut is_found, mut lines) = (false, 0);
        _ = LineFormat::new(is_record, DEFAULT_MAX_LINE).skim(&source, |line| {
            (is_found, lines) = (telling(line.value), lines + 1);
            if is_found || lines == 20 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        tries_left.set(tries_left.get() - u32::from(lines > 0));
        is_found
    })
}

/// The folder that the environment variable `name` gives, unless it is unset or empty.
pub fn folder_from_env(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// The user's home folder, from the environment alone, so that clearing the environment hides it.
pub fn user_home() -> Option<PathBuf> {
    folder_from_env(if cfg!(windows) { "USERPROFILE" } else { "HOME" })
}

/// A path in JSON: a string, or the list of its bytes if it is not UTF-8.
pub mod path_json {
    use std::path::{Path, PathBuf};

    use serde::de::{self, Deserializer};
    use serde::{Serialize, Serializer};

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        match path.to_str() {
            Some(text) => serializer.serialize_str(text),
            None => path.as_os_str().as_encoded_bytes().serialize(serializer),
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        deserializer.deserialize_any(Visitor)
    }

    /// Writes `None` as an empty path.
    pub fn serialize_some<S: Serializer>(path: &Option<PathBuf>, serializer: S) -> Result<S::Ok, S::Error> {
        serialize(path.as_deref().unwrap_or(Path::new("")), serializer)
    }

    pub fn deserialize_some<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<PathBuf>, D::Error> {
        deserialize(deserializer).map(|path| Some(path).filter(|path| !path.as_os_str().is_empty()))
    }

    struct Visitor;

    impl<'de> de::Visitor<'de> for Visitor {
        type Value = PathBuf;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("a path")
        }

        fn visit_str<E>(self, text: &str) -> Result<PathBuf, E> {
            Ok(text.into())
        }

        fn visit_seq<A: de::SeqAccess<'de>>(self, bytes: A) -> Result<PathBuf, A::Error> {
            let bytes: Vec<u8> = de::Deserialize::deserialize(de::value::SeqAccessDeserializer::new(bytes))?;
            #[cfg(unix)]
            let path = <std::ffi::OsString as std::os::unix::ffi::OsStringExt>::from_vec(bytes);
            #[cfg(not(unix))]
            let path = String::from_utf8_lossy(&bytes).into_owned();
            Ok(path.into())
        }
    }
}
