//! The words that pages use for records, in a terminal, in HTML and in Markdown.

use asr_core::json::{Kind, Text, Value};
use asr_core::record::*;

use crate::spell::{count, shortened, size};
use crate::view::{Step, Transcript};

/// Why a stretch of a conversation is not simply the session's own.
#[derive(Clone, Default, PartialEq, Eq)]
pub enum Standing {
    #[default]
    Own,
    Undone,
    /// From this session, if it is known.
    Inherited(Option<String>),
    /// A copy of the session's own earlier records.
    Repeated,
}

impl Standing {
    pub fn of(step: &Step<'_, '_>) -> Self {
        match &step.record.envelope.copied_from {
            _ if step.is_undone => Self::Undone,
            Some(CopiedFrom { session: Some(from), .. }) if *from == &*step.session.name() => Self::Repeated,
            Some(CopiedFrom { session, .. }) => Self::Inherited(session.as_ref().map(Text::to_string)),
            None if step.is_inherited => Self::Inherited(Some(step.session.name())),
            None => Self::Own,
        }
    }

    pub fn caption(&self) -> String {
        match self {
            Self::Own => "This session's own turns".into(),
            Self::Undone => "Undone".into(),
            Self::Inherited(from) => format!("Inherited from {}", from.as_deref().unwrap_or("another session")),
            Self::Repeated => "Repeated from above".into(),
        }
    }
}

/// The title, else the first prompt, else the ID.
pub fn title(transcript: &Transcript<'_>) -> String {
    let title = transcript.summary().label().split_whitespace().collect::<Vec<_>>().join(" ");
    if title.is_empty() { transcript.session.id().to_owned() } else { title }
}

/// The session's own prompts, calls and tokens, where it has any.
pub fn figures(summary: &Summary) -> impl Iterator<Item = String> {
    let tokens = summary.tokens.total().unwrap_or(0);
    let figures = [(summary.prompts, "prompt"), (summary.tool_calls, "tool call"), (tokens, "token")];
    figures.into_iter().filter(|(amount, _)| *amount > 0).map(|(amount, noun)| count(amount, noun))
}

pub fn parents(summary: &Summary) -> impl Iterator<Item = (&'static str, &str)> {
    let links = [("Subagent of", &summary.spawned_by), ("Fork of", &summary.forked_from)];
    links.into_iter().filter_map(|(link, other)| Some((link, other.as_deref()?)))
}

pub const ASSISTANT: &str = "Assistant";
pub const LONE_RESULT: &str = "Result without a call";

pub fn speaker(message: &Message<'_>) -> String {
    let is_by = |author| message.parts().iter().any(|part| message.author_of(part) == Some(author));
    match (&message.role, message.from.as_ref().and_then(|from| from.address.as_ref())) {
        (_, Some(address)) => format!("Agent {address}"),
        (Role::Assistant, _) => ASSISTANT.into(),
        _ if is_by(&Author::Agent) && !is_by(&Author::Human) => "Agent".into(),
        (Role::User, _) => "User".into(),
        (role, _) => format!("Message ({role})"),
    }
}

/// Whether the part's text is taken to be Markdown. What a person typed or pasted is shown as it is.
pub fn is_markdown(message: &Message<'_>, part: &Part<'_>) -> bool {
    message.role == Role::Assistant || message.author_of(part) == Some(&Author::Agent)
}

/// The start of the first line that is not blank.
pub fn opening(text: &Text<'_>, chars: usize) -> String {
    let start = text.start(2 * chars);
    shortened(start.trim_start().lines().next().unwrap_or_default(), chars).into_owned()
}

pub fn tool_name(call: &ToolCall<'_>) -> String {
    let name = call.name.as_ref().map_or("tool".into(), Text::decode);
    match &call.requested_by {
        None | Some(Requester::Model) => name.into_owned(),
        Some(requester) => format!("{name} (by {requester})"),
    }
}

/// The argument that says most about a call.
pub fn gist(call: &ToolCall<'_>) -> String {
    const CHARS: usize = 140;
    const TELLING: &[&str] = &["command", "cmd", "pattern", "query", "url", "file_path", "path", "description"];
    let Some(input) = &call.input else {
        let text = call.input_text.as_ref().filter(|_| call.kind != Some(ToolKind::Edit));
        return text.map(|text| opening(text, CHARS)).unwrap_or_default();
    };
    let document = input.document();
    let root = document.root();
    let words = |value: Value<'_>| match value.kind() {
        Kind::Array => Some(Text::join(value.items().filter_map(Value::text), " ")),
        _ => value.text().map(Text::into_owned),
    };
    let candidates = TELLING.iter().map(|name| root.get(name)).chain(root.member_values()).chain([root]);
    candidates.filter_map(words).find(|text| !text.is_empty()).map(|text| opening(&text, CHARS)).unwrap_or_default()
}

/// What went wrong, and how long it took.
pub fn result_facts(result: &ToolResult<'_>) -> String {
    let exit = result.exec.as_ref().and_then(|exec| exec.exit_code).filter(|code| *code != 0);
    let status = result.status.as_ref().filter(|status| **status != Status::Ok).map(Status::to_string);
    let duration = result.duration_ms.filter(|millis| *millis >= 100).map(|millis| match millis {
        ..60_000 => format!("{:.1} s", millis as f64 / 1e3),
        _ => format!("{} min {} s", millis / 60_000, millis / 1000 % 60),
    });
    [exit.map(|code| format!("exit {code}")).or(status), duration].into_iter().flatten().collect::<Vec<_>>().join(", ")
}

pub fn change(change: &FileChange<'_>) -> String {
    let verb = match (&change.op, &change.old_path) {
        (_, Some(old)) => format!("Renamed {old} to"),
        (Some(FileOp::Create), _) => "Created".into(),
        (Some(FileOp::Delete), _) => "Deleted".into(),
        _ => "Changed".into(),
    };
    match &change.status {
        None | Some(Status::Ok) => verb,
        Some(status) => format!("Change ({status}) to"),
    }
}

pub fn compaction(compaction: &Compaction<'_>) -> String {
    let verb = match compaction.kind {
        CompactionKind::Reset => "reset",
        CompactionKind::Edit => "edited",
        _ => "compacted",
    };
    format!("Context {verb}; the model goes on from {}", count(compaction.replacement.0.len(), "item"))
}

pub fn gap(gap: &Gap<'_>) -> String {
    let length = gap.byte_length.map(|bytes| format!(", {}", size(bytes))).unwrap_or_default();
    let detail = gap.detail.as_ref().map(|detail| format!(": {detail}")).unwrap_or_default();
    format!("Gap in the log ({}{length}){detail}", gap.reason)
}

pub fn missing_history(session: &str) -> String {
    format!("The earlier turns are in {session}, which is not available")
}

pub fn plan(plan: &Plan<'_>) -> String {
    let noun = if plan.plan_type == PlanType::Goal { "Goal" } else { "Plan" };
    plan.status.as_ref().map_or(noun.into(), |status| format!("{noun} ({status})"))
}

pub fn is_done(item: &PlanItem<'_>) -> bool {
    item.status.as_ref().is_some_and(|status| *status == "completed")
}

pub fn answer(answer: &Answer<'_>) -> String {
    let values: Vec<_> = answer.values.iter().flatten().map(Text::decode).collect();
    if answer.withheld == Some(true) { "(withheld)".into() } else { values.join("; ") }
}

/// For a part that a page cannot show.
pub fn attachment(part: &Part<'_>) -> String {
    let name = part.name.as_ref().or(part.uri.as_ref()).or(part.mime_type.as_ref());
    name.map_or_else(|| part.kind.to_string(), |name| format!("{}: {}", part.kind, opening(name, 200)))
}

/// Tells the events that take one line.
#[derive(Default)]
pub struct Notes {
    model: Option<String>,
}

impl Notes {
    pub fn about(&mut self, body: &Body<'_>) -> Option<String> {
        match body {
            Body::ConfigChange(ConfigChange { model: Some(model), .. }) => {
                let model = model.to_string();
                (self.model.replace(model.clone()).as_ref() != Some(&model)).then(|| format!("Model: {model}"))
            }
            Body::State(State { stop_reason: Some(reason), error, .. }) if *reason != StopReason::EndTurn => {
                let message = error.as_ref().and_then(|error| Some(format!(": {}", error.message.as_ref()?)));
                Some(format!("Turn ended ({reason}){}", message.unwrap_or_default()))
            }
            Body::Vcs(Vcs { action, url, head, .. }) => Some(format!(
                "Version control: {action} {}",
                url.as_ref().or(head.as_ref()).unwrap_or(&Text::default())
            )),
            _ => None,
        }
    }
}
