//! One session's rows, the same for files and for databases.

use asr_core::Result;
use asr_core::json::Document;
use asr_core::lines::ReadError;
use asr_core::source::Source;

/// A row of a table, or a file that stands for one.
#[derive(Default)]
pub struct Row {
    pub table: &'static str,
    pub id: String,
    /// The `type` and `seq` of a version 2 message.
    pub kind: String,
    pub seq: Option<i64>,
    pub created: Option<i64>,
    /// JSON, unless it is damaged.
    pub data: Vec<u8>,
    pub failure: Option<Box<Failure>>,
}

/// Why a row has no data.
pub struct Failure {
    pub cause: ReadError,
    pub file: Option<Source>,
}

impl Row {
    /// Empty if the row is damaged.
    pub fn document(&self) -> Document<'_> {
        Document::parse_bytes(&self.data).unwrap_or_default()
    }
}

/// What happened in a session, in order. Says only where to find a message, so that it stays small.
pub enum Step {
    Message(Location),
    /// The IDs of messages that were deleted together.
    Removal(Vec<String>),
}

pub enum Location {
    /// A `rowid`, or an index among the session's files.
    Stored(i64),
    /// The last events of a deleted message and of its parts.
    Logged { message: i64, parts: Vec<i64> },
}

/// Usage is stored in parts of at most this many bytes.
pub const SMALL_PART: usize = 2048;

pub trait Store {
    /// The session's own row.
    fn session(&self) -> Result<Option<Row>>;

    /// The event of the session's creation, if its log goes back that far.
    fn creation(&self) -> Result<Option<Row>> {
        Ok(None)
    }

    /// Whether parts were deleted from messages that remain.
    fn has_lost_parts(&self) -> Result<bool> {
        Ok(false)
    }

    /// The creation times of the first message that remains and of the first that ever was.
    fn openings(&self) -> Result<[Option<i64>; 2]>;

    /// Adds the session's steps to `steps`, as far as they can be read.
    fn outline(&self, steps: &mut Vec<Step>) -> Result<()>;

    fn message(&self, location: &Location) -> Result<Row>;

    /// In order, without those of more than `most_bytes`.
    fn parts(&self, message: &Row, location: &Location, most_bytes: usize) -> Result<Vec<Row>>;

    /// The session's project, and its rows in other tables.
    fn side_rows(&self, project_id: &str, visit: &mut dyn FnMut(Row) -> Result<()>) -> Result<()>;
}
