//! The JSON that crosses the ABI. Both sides ignore members they do not know and default those that are
//! missing, so either can be newer than the other.
//!
//! | Method | Request | Reply |
//! |---|---|---|
//! | `info` | `null` | [`Info`] |
//! | `recognizes` | [`Input`] | `true` or `false` |
//! | `discover` | [`Input`] | [`Discovered`] |
//! | `convert` | [`Job`] | [`Report`], after the records went to the sink |
//! | `release` | a [`Discovered::handle`] | `null` |

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::coverage::Coverage;
use crate::lines::DEFAULT_MAX_LINE;
use crate::record::Summary;
use crate::source::{Notice, Source, path_json};

/// How a provider introduces itself.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Info {
    /// The agent's name in streams and on the command line: lower-case letters, digits and hyphens.
    pub name: String,
    /// Sessions are converted again when this changes.
    pub version: String,
    /// The prefix of vendor types and `_meta` keys, such as `com.example.agent`.
    pub namespace: String,
    /// Where the agent keeps its store for this user, whether or not it exists.
    #[serde(serialize_with = "path_json::serialize_some", deserialize_with = "path_json::deserialize_some")]
    pub home: Option<PathBuf>,
    /// Names of native members that are kept under `_meta` on purpose. Coverage reports any others as unknown.
    pub kept_members: Vec<String>,
    /// Set by this crate, whose writers cannot produce malformed JSON. Without it the host parses every record.
    pub typed_writers: bool,
}

impl Info {
    pub fn new(name: &str, version: &str, namespace: &str) -> Self {
        Self { name: name.into(), version: version.into(), namespace: namespace.into(), ..Self::default() }
    }

    pub fn with_home(self, home: Option<PathBuf>) -> Self {
        Self { home, ..self }
    }

    /// Sets [`kept_members`](Self::kept_members) from names separated by white space.
    pub fn keeping(self, members: &str) -> Self {
        Self { kept_members: members.split_whitespace().map(String::from).collect(), ..self }
    }
}

/// What the user pointed at: a home, a folder inside one, or one file. The path is absolute.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Input {
    #[serde(with = "path_json")]
    pub path: PathBuf,
    /// The longest line to hold in memory, in bytes.
    pub max_line: usize,
    pub threads: usize,
}

impl Input {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), max_line: DEFAULT_MAX_LINE, threads: 1 }
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Discovered {
    /// Names the plans, which stay in the plugin until they are released.
    pub handle: u64,
    pub sessions: Vec<Listing>,
    pub notices: Vec<Notice>,
}

/// What the host knows of a session before converting it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Listing {
    /// The ID that the header is expected to have.
    pub session_id: String,
    pub sources: Vec<Source>,
    /// A hash of whatever else the stream depends on, such as database rows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<u64>,
    /// The amount of work, where the sizes of `sources` do not tell it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    /// Outside the input path, and listed only because another session may inherit from it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub outside: bool,
}

impl Listing {
    pub fn size(&self) -> u64 {
        self.bytes.unwrap_or_else(|| self.sources.iter().map(|source| source.size).sum())
    }
}

/// Which records the host will look at. A provider may skip the work for any others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Need {
    /// The header alone.
    Header,
    /// The header, gaps, and the records that count towards tokens or cost.
    Usage,
    /// The header, messages, calls and results.
    Conversation,
    #[default]
    #[serde(other)]
    Everything,
}

impl Need {
    /// Whether messages, calls and results are wanted.
    pub fn includes_conversation(self) -> bool {
        matches!(self, Self::Conversation | Self::Everything)
    }
}

/// A request to convert one session.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Job {
    pub handle: u64,
    pub index: usize,
    pub need: Need,
    pub threads: usize,
    pub max_line: usize,
    /// The session's segments at an earlier conversion.
    pub known: Vec<Segment>,
}

impl Default for Job {
    fn default() -> Self {
        Self { handle: 0, index: 0, need: Need::Everything, threads: 1, max_line: DEFAULT_MAX_LINE, known: Vec::new() }
    }
}

/// The decompressed bytes of one native file, as far as they were read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Segment {
    pub id: String,
    pub length: u64,
    /// `xxh3:` and 32 hex digits.
    pub hash: String,
}

/// What a provider says after converting a session.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Report {
    pub summary: Summary,
    pub coverage: Coverage,
    pub segments: Vec<Segment>,
    /// Some of [`Job::known`] were read again, and each of those is the start of what was read.
    pub extends_known: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<Notice>,
    /// The IDs of other sessions, present or not, whose change would change this stream.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<String>,
    /// Something that the stream draws on could not be read, so it may be poorer than an earlier one.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub degraded: bool,
}
