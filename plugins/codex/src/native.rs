//! A rollout line of any generation, in one form.

use std::sync::LazyLock;

use asr_core::json::{Text, Value};
use asr_core::lines::Line;
use memchr::memmem::Finder;

const PASSTHROUGH: &str = "internal_chat_message_metadata_passthrough";

#[derive(Clone, Copy)]
pub struct Native<'a> {
    pub line: Line<'a>,
    /// The envelope's `type`, or the one that a bare line would have had.
    pub kind: &'a str,
    /// The payload's `type`.
    pub subtype: &'a str,
    pub payload: Value<'a>,
    pub ts: Value<'a>,
    pub ordinal: Option<u64>,
    turn_id: Value<'a>,
}

impl<'a> Native<'a> {
    pub fn new(line: Line<'a>) -> Self {
        let (value, payload) = (line.value, line.value.get("payload"));
        let (kind, payload) = match value.take_tag("type") {
            kind if payload.exists() => (kind, payload),
            "" if value.get("session").get("id").exists() => ("session_meta", value.get("session")),
            "" if value.get("id").exists() && value.get("timestamp").exists() => ("session_meta", value),
            "" if value.get("record_type").exists() => ("record_type", value),
            "" => ("(untyped)", Value::default()),
            _ if !value.get("timestamp").exists() => ("response_item", value),
            kind => (kind, Value::default()),
        };
        let subtype = payload.take_tag(if kind == "record_type" { "record_type" } else { "type" });
        let turn_id = if kind == "response_item" { passthrough(payload) } else { payload }.get("turn_id");
        Self { line, kind, subtype, payload, ts: value.get("timestamp"), ordinal: value.take("ordinal"), turn_id }
    }

    pub fn is_header(&self) -> bool {
        self.kind == "session_meta" && self.payload.get("id").text().is_some_and(|id| !id.is_empty())
    }

    /// Whether the line is of the generation that has no envelopes.
    pub fn is_bare(&self) -> bool {
        self.payload.span() == self.line.value.span()
    }

    pub fn is_event(&self, subtype: &str) -> bool {
        self.kind == "event_msg" && self.subtype == subtype
    }

    /// Whether the line starts or ends a turn.
    pub fn is_turn_edge(&self) -> bool {
        self.kind == "event_msg"
            && matches!(
                self.subtype,
                "task_started" | "turn_started" | "task_complete" | "turn_complete" | "turn_aborted"
            )
    }

    /// What the harness keeps beside a response item.
    pub fn metadata(&self) -> Value<'a> {
        self.line.value.get("metadata")
    }

    /// The member that names the line's turn.
    pub fn turn_id(&self) -> Value<'a> {
        self.turn_id
    }

    /// The line's name in coverage and in a vendor record's type.
    pub fn native_type(&self) -> [&'a str; 3] {
        [
            self.kind,
            self.subtype,
            if self.subtype == "item_completed" { self.payload.get("item").get("type").tag() } else { "" },
        ]
    }
}

pub fn passthrough(item: Value<'_>) -> Value<'_> {
    item.get(PASSTHROUGH)
}

/// The texts of a message's parts.
pub fn texts(message: Value<'_>) -> impl Iterator<Item = Text<'_>> {
    message.get("content").items().filter_map(|part| part.get("text").text())
}

/// Bare items also occur inside other lines, so only what has an envelope is recovered from a damaged line.
pub fn is_record(value: Value<'_>) -> bool {
    ["timestamp", "type", "payload"].iter().all(|key| value.get(key).exists()) || value.get("record_type").exists()
}

/// Whether a line, as Codex itself spells it, is tool traffic, reasoning or a UI item, and nothing else.
pub fn is_conversation(line: &[u8]) -> bool {
    static SECOND_RECORD: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(r#"{"timestamp":"#));
    const AFTER_TIMESTAMP: usize = r#"{"timestamp":"2027-01-01T00:00:00.000Z","#.len();
    let mut rest = line.get(AFTER_TIMESTAMP..).unwrap_or_default();
    if let Some(ordinal) = rest.strip_prefix(br#""ordinal":"#) {
        rest = ordinal.splitn(2, |&byte| byte == b',').nth(1).unwrap_or_default();
    }
    let is_bulk = if let Some(item) = rest.strip_prefix(br#""type":"response_item","payload":{"type":""#) {
        !item.starts_with(b"message")
    } else if let Some(event) = rest.strip_prefix(br#""type":"event_msg","payload":{"type":""#) {
        static REVIEW: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new("ReviewMode\""));
        let is_item = event.starts_with(b"item_completed\"") && REVIEW.find(&event[..event.len().min(400)]).is_none();
        is_item
            || [&b"agent_"[..], b"exec_command_end", b"patch_apply_end", b"mcp_"]
                .iter()
                .any(|kind| event.starts_with(kind))
    } else {
        false
    };
    // Another record may be glued to this one.
    is_bulk && SECOND_RECORD.find(rest).is_none()
}
