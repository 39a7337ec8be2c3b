//! Messages in the form of the GenAI conventions, cut to what a span has room for.

use asr_core::json::{Encode, Json, Text};
use asr_core::record::{Part, PartKind};

use super::span::{Attributes, CONTENT_BYTES, shorten};
use crate::export::interchange::{Call, arguments, as_json_text, object, part_as_text, reasoning};

/// JSON at most doubles in size when it is written as a string.
const ROOM: usize = CONTENT_BYTES / 2;
/// More than the keys of a part and of its message take.
const FRAME: usize = 128;

/// The value of one attribute. It stays valid JSON however much is cut.
#[derive(Default)]
pub struct Messages {
    messages: Vec<(&'static str, Vec<Json<'static>>)>,
    used: usize,
    is_truncated: bool,
}

impl Messages {
    pub fn begin(&mut self, role: &'static str) {
        self.messages.pop_if(|(_, parts)| parts.is_empty());
        self.messages.push((role, Vec::new()));
    }

    fn room(&self) -> usize {
        ROOM.saturating_sub(self.used + FRAME)
    }

    /// Returns whether there was room.
    fn push(&mut self, part: &impl Encode) -> bool {
        let part = Json::encode(part);
        let bytes = part.as_str().len() + FRAME / 4;
        let has_room = self.used + bytes + FRAME / 4 <= ROOM;
        self.is_truncated |= !has_room;
        if let Some((_, parts)) = self.messages.last_mut().filter(|_| has_room) {
            self.used += bytes;
            parts.push(part);
        }
        has_room
    }

    fn text(&mut self, kind: &str, text: Text<'_>) {
        let content = shorten(text, self.room(), &mut self.is_truncated);
        if !content.is_empty() {
            self.push(&object! { "type": kind, "content": content });
        }
    }

    pub fn part(&mut self, part: &Part<'_>) {
        let (kind, text) = match part.kind {
            PartKind::Reasoning => ("reasoning", reasoning(part)),
            _ => ("text", part_as_text(part)),
        };
        self.text(kind, text.unwrap_or_default());
    }

    pub fn summary(&mut self, summary: Text<'_>) {
        self.text("compaction", summary);
    }

    pub fn call(&mut self, &Call { record, call, .. }: &Call<'_>) {
        let part = |arguments| {
            object! { "type": "tool_call", "id": &call.call_id, "name": &call.name, "arguments": arguments }
        };
        _ = self.push(&part(Some(arguments(record, call)))) || self.push(&part(None));
    }

    pub fn write(self, key: &'static str, attributes: &mut Attributes) {
        let messages = self.messages.iter().filter(|(_, parts)| !parts.is_empty());
        let messages: Vec<_> = messages.map(|(role, parts)| object! { "role": role, "parts": parts }).collect();
        attributes.content(key, (!messages.is_empty()).then(|| as_json_text(&messages)));
        attributes.is_truncated |= self.is_truncated;
    }
}

pub fn write_instructions(prompt: &Text<'_>, attributes: &mut Attributes) {
    let content = shorten(prompt.borrowed(), ROOM - FRAME, &mut attributes.is_truncated);
    let parts = vec![object! { "type": "text", "content": content }];
    attributes.content("gen_ai.system_instructions", Some(as_json_text(&parts)));
}
