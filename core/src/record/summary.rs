use serde::{Deserialize, Serialize};

use super::{Body, InheritMode, Inherits, Record, Requester, Session, Tokens};
use crate::json::Text;

const PREVIEW_CHARS: usize = 120;

/// What a list of sessions shows about one, gathered record by record.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Summary {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<String>,
    /// The time of the last logged record that has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// The start of the first prompt that a person or a parent agent wrote.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_prompt: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spawned_by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forked_from: Option<String>,
    /// The sessions whose records this one's context refers to.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub inherits_from: Vec<String>,
    /// Zero for a source that turned out to hold no session.
    pub records: u64,
    pub prompts: u64,
    pub tool_calls: u64,
    pub tokens: Tokens,
    pub gaps: u64,
    /// Whether the stream holds current state from a store beside the log.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_snapshot: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lossy: Vec<String>,
}

impl Summary {
    pub fn add(&mut self, record: &Record<'_>) {
        self.add_scrubbed(record, |_| None);
    }

    /// `scrub` returns a text without its secrets, or `None` if it has none.
    pub(crate) fn add_scrubbed(&mut self, record: &Record<'_>, scrub: impl Fn(&str) -> Option<String>) {
        let preview = |text: &Text<'_>| {
            let text = text.decode();
            preview(scrub(&text).as_deref().unwrap_or(&text))
        };
        self.records += 1;
        if record.envelope.assembly.is_some() {
            self.has_snapshot = true;
        } else if let Some(ts) = &record.envelope.ts {
            ts.decode().as_ref().clone_into(self.ended_at.get_or_insert_default());
        }
        if let Some(spend) = record.spend() {
            self.tokens += spend.tokens;
        }
        match &record.body {
            Body::Session(header) => self.add_header(header),
            Body::Message(message) if record.is_in_context() && !record.is_copy() => {
                self.prompts += u64::from(record.human_prompt().is_some());
                if self.first_prompt.is_none() {
                    self.first_prompt = message.prompt_parts().find_map(|part| part.as_text()).map(preview);
                }
            }
            Body::ToolCall(call) if !record.is_copy() => {
                self.tool_calls += u64::from(matches!(call.requested_by, Some(Requester::Model | Requester::Code)));
            }
            Body::Rewind(rewind) => self.add_inherits(rewind.inherits.as_ref()),
            Body::SessionInfo(info) => {
                if let Some(title) = &info.title {
                    self.title = Some(preview(title)).filter(|title| !title.is_empty());
                }
                self.add_losses(&info.lossy);
            }
            Body::Gap(_) => self.gaps += 1,
            _ => {}
        }
        if self.started_at.is_none() {
            self.started_at.clone_from(&self.ended_at);
        }
    }

    fn add_header(&mut self, header: &Session<'_>) {
        self.agent_version = header.agent.version.as_ref().map(Text::to_string);
        self.started_at = header.started_at.as_ref().map(Text::to_string);
        self.cwd = header.cwd.as_ref().map(Text::to_string);
        self.add_losses(header.producer.lossy.as_deref().unwrap_or_default());
        if let Some(lineage) = &header.lineage {
            self.spawned_by = lineage.spawned_by.as_ref().map(|link| link.session.to_string());
            self.forked_from = lineage.forked_from.as_ref().map(|link| link.session.to_string());
            self.add_inherits(lineage.inherits.as_ref());
        }
    }

    fn add_inherits(&mut self, inherits: Option<&Inherits<'_>>) {
        if let Some(Inherits { mode: InheritMode::Referenced, from: Some(from), .. }) = inherits {
            add_once(&mut self.inherits_from, from);
        }
    }

    fn add_losses(&mut self, losses: &[Text<'_>]) {
        losses.iter().for_each(|loss| add_once(&mut self.lossy, loss));
    }

    /// The session that this one was spawned by or forked from.
    pub fn parent(&self) -> Option<&str> {
        self.spawned_by.as_deref().or(self.forked_from.as_deref())
    }

    /// When the session was last active, in milliseconds since the Unix epoch.
    pub fn last_active(&self) -> Option<i64> {
        self.ended_at.as_deref().or(self.started_at.as_deref()).and_then(crate::time::to_millis)
    }

    /// The title, else the first prompt.
    pub fn label(&self) -> &str {
        self.title.as_deref().or(self.first_prompt.as_deref()).unwrap_or_default()
    }
}

/// Whole words only: half of a credential would no longer be recognised as one by an export.
fn preview(text: &str) -> String {
    let text = text.trim_start();
    let Some((end, next)) = text.char_indices().nth(PREVIEW_CHARS) else { return text.to_owned() };
    [text[..end + next.len_utf8()].trim_end_matches(|letter: char| letter.is_ascii_graphic()), "…"].concat()
}

fn add_once(list: &mut Vec<String>, text: &Text<'_>) {
    if !list.iter().any(|known| *text == known.as_str()) {
        list.push(text.to_string());
    }
}
