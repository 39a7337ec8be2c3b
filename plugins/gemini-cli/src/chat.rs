//! One file of a session, and what its first bytes say.

use std::ops::ControlFlow;

use asr_core::json::{Document, Value};
use asr_core::lines::{self, LineFormat, ReadError};
use asr_core::source::Source;

use crate::document;

/// Holds the header of a document that the CLI wrote.
const DOCUMENT_START: usize = 1024;
/// How far to look for the ID of a log whose header is damaged.
const MOST_HEAD_LINES: u64 = 200;

pub struct Chat {
    pub source: Source,
    /// One JSON document, as opposed to a log of lines.
    pub is_document: bool,
    pub head: Head,
}

#[derive(Default)]
pub struct Head {
    pub session_id: Option<String>,
    pub started: Option<String>,
    pub has_project_hash: bool,
    pub has_messages: bool,
    /// The name of the file that `--session-file` copied this one from.
    pub imported_from: Option<String>,
}

/// Includes the files that the CLI set aside as unreadable.
pub fn is_chat_name(name: &str) -> bool {
    let name = name.split_once(".unreadable-").map_or(name, |(name, _)| name).to_ascii_lowercase();
    name.ends_with(".json") || name.ends_with(".jsonl")
}

pub fn is_message(value: Value<'_>) -> bool {
    value.get("id").exists() && value.get("type").exists()
}

/// Tells a line from an object inside one.
pub fn is_line(value: Value<'_>) -> bool {
    (is_message(value) && value.get("timestamp").exists())
        || ["$set", "$patch", "$rewindTo", "projectHash"].iter().any(|key| value.get(key).exists())
}

impl Chat {
    pub fn open(source: Source, max_line: usize) -> Result<Self, ReadError> {
        let is_document = !source.name().to_ascii_lowercase().contains(".jsonl");
        let mut chat = Self { source, is_document, head: Head::default() };
        let mut head = Head::default();
        if is_document {
            let start = lines::read_start(&chat.source, DOCUMENT_START)?;
            head.learn(document::opening(&start).map(|(members, _)| members).unwrap_or_default().root());
        }
        if !is_document || head.session_id.is_none() || head.started.is_none() {
            let mut lines = 0;
            let outcome = chat.skim(max_line, |value| {
                head.learn(value);
                lines += 1;
                let is_enough = (head.session_id.is_some() && lines > 1) || lines > MOST_HEAD_LINES;
                if is_enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            });
            if lines == 0 {
                outcome?;
            }
        }
        chat.head = head;
        Ok(chat)
    }

    /// Looks at the lines of a log, or at a document as one line.
    pub fn skim(&self, max_line: usize, mut visit: impl FnMut(Value<'_>) -> ControlFlow<()>) -> Result<(), ReadError> {
        if !self.is_document {
            return LineFormat::new(is_line, max_line).skim(&self.source, |line| visit(line.value));
        }
        let bytes = lines::read_whole(&self.source, max_line)?;
        _ = match Document::parse_bytes(&bytes) {
            Ok(whole) => visit(whole.root()),
            Err(_) => {
                let (members, pieces) = document::salvage(&bytes);
                let messages = pieces.into_iter().filter_map(|piece| Document::parse_bytes(piece).ok());
                std::iter::once(members).chain(messages).try_for_each(|piece| visit(piece.root()))
            }
        };
        Ok(())
    }
}

impl Head {
    fn learn(&mut self, line: Value<'_>) {
        let metadata = line.get("$set").or(line);
        if self.session_id.is_none() {
            self.session_id = metadata.peek("sessionId").filter(|id: &String| !id.is_empty());
        }
        self.started = self.started.take().or_else(|| metadata.peek("startTime"));
        self.has_project_hash |= metadata.get("projectHash").exists();
        self.has_messages |= is_message(line) || metadata.get("messages").items().any(is_message);
        if line.get("type").tag() == "info" && line.get("id").tag().starts_with("import-") {
            let notice = line.get("content").string().unwrap_or_default();
            self.imported_from = notice.rsplit(['/', '\\']).next().map(String::from);
        }
    }
}
