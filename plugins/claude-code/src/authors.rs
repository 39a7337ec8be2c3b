//! Who wrote what is sent as the user. Most of it is not typed.

use asr_core::json::{Text, Value};
use asr_core::record::{Activity, Author, Basis, Message, Origin, Part, Role, State, StopReason};

use crate::content::parts;

pub(crate) const INTERRUPTED: &str = "[Request interrupted by user";

/// How text that nobody typed begins. A built-in command starts with its name; one that prompts the model starts
/// with `<command-message>`, and counts as typed.
const HARNESS_MARKERS: &[&str] = &[
    INTERRUPTED,
    "<command-name>",
    "<local-command-",
    "<bash-input>",
    "<bash-stdout>",
    "<bash-stderr>",
    "<bash-notification>",
    "<user-memory-input>",
    "<ide_",
    "Caveat: The messages below were generated",
];

type Voice = (Author, Origin);

const HARNESS: Voice = (Author::Harness, Origin::Injected);

fn by_marker(text: &Text<'_>) -> Option<Voice> {
    let start = text.start(64);
    let starts = |marker: &&str| start.trim_start().starts_with(marker);
    let is_whole_reminder = || text.decode().trim_end().ends_with("</system-reminder>");
    if HARNESS_MARKERS.iter().any(starts) || (starts(&"<system-reminder>") && is_whole_reminder()) {
        Some(HARNESS)
    } else if ["<task-notification>", "<agent-notification>"].iter().any(starts) {
        // Background commands report in the same way, but have no result.
        Some(if text.decode().contains("<result>") { (Author::Agent, Origin::SubagentReport) } else { HARNESS })
    } else if starts(&"<teammate-message") {
        Some((Author::Agent, Origin::InterSession))
    } else {
        starts(&"<user-prompt-submit-hook>").then_some((Author::Hook, Origin::Injected))
    }
}

/// What a line's own members say, where they say anything. `holder` is a user line or a queued command.
fn by_members(holder: Value<'_>) -> Option<Voice> {
    let is_system = holder.get("promptSource").tag() == "system" || holder.get("rowSource").tag() == "harness";
    match holder.get("origin").get("kind").tag() {
        "peer" | "coordinator" | "channel" => Some((Author::Agent, Origin::InterSession)),
        _ if holder.get("isMeta").is_true() => Some(HARNESS),
        "human" => Some((Author::Human, Origin::Prompt)),
        "" if !is_system && matches!(holder.get("commandMode").tag(), "" | "prompt") => None,
        _ => Some(HARNESS),
    }
}

fn from_user<'a>(holder: Value<'_>, mut content: Vec<Part<'a>>, is_subagent: bool) -> Message<'a> {
    let stated = by_members(holder);
    let is_typed = stated.as_ref().is_none_or(|(author, _)| *author == Author::Human);
    let mut marked: Vec<_> = content.iter().map(|part| part.as_text().and_then(by_marker)).collect();
    let is_command = |part: &Part<'_>| part.as_text().is_some_and(|text| text.start(14) == "<command-name>");
    // People paste the harness's own text too.
    if stated.is_some() && is_typed && marked.iter().all(Option::is_some) && !content.iter().any(is_command) {
        marked.pop();
        marked.push(None);
    }
    let unmarked = match &stated {
        _ if is_typed && is_subagent => (Author::Agent, Origin::Prompt),
        Some(voice) => voice.clone(),
        None => (Author::Human, Origin::Prompt),
    };
    let only_marked = marked.first().cloned().flatten().filter(|_| marked.iter().all(Option::is_some));
    let (author, origin) = only_marked.unwrap_or(unmarked);
    for (part, voice) in content.iter_mut().zip(marked) {
        (part.author, part.origin) = voice.filter(|(own, _)| *own != author).unzip();
    }
    let is_stated = stated.is_some_and(|(stated, _)| stated == author);
    Message {
        role: Role::User,
        author: Some(author),
        author_source: Some(if is_stated { Basis::Native } else { Basis::Derived }),
        origin: Some(origin),
        content: Some(content),
        ..Message::default()
    }
}

pub(crate) fn user_message(line: Value<'_>, is_subagent: bool) -> Message<'_> {
    from_user(line, parts(line.get("message").get("content")), is_subagent)
}

/// Input that arrived during a turn. The model saw it between words of the harness, where those are stored.
pub(crate) fn queued(line: Value<'_>, is_subagent: bool) -> Message<'_> {
    let attachment = line.get("attachment");
    let mut message = from_user(attachment, parts(attachment.get("prompt")), is_subagent);
    let Some(content) = &mut message.content else { return message };
    let rendered = line.get("rendered").items().next().unwrap_or_default().get("content");
    let (Some(whole), Some(prompt)) = (rendered.string(), attachment.get("prompt").string()) else { return message };
    if let Some((before, after)) = whole.split_once(&*prompt).filter(|_| !prompt.is_empty()) {
        let frame = |text: &str| {
            let part = Part { author: Some(HARNESS.0), origin: Some(HARNESS.1), ..Part::text(text.to_owned()) };
            (!text.is_empty()).then_some(part)
        };
        content.splice(..0, frame(before));
        content.extend(frame(after));
        rendered.mark_taken();
    }
    message
}

/// An attachment, if the text that the model saw of it is stored.
pub(crate) fn rendered<'a>(line: Value<'a>, subtype: &str) -> Option<Message<'a>> {
    let content: Vec<_> = line.get("rendered").items().flat_map(|message| parts(message.get("content"))).collect();
    let role = line.take("renderedRole").unwrap_or(Role::User);
    let author = Some(if subtype.starts_with("hook_") { Author::Hook } else { Author::Harness });
    (!content.is_empty()).then(|| Message { author, ..Message::injected(role, content) })
}

pub(crate) fn command_echo(line: Value<'_>) -> Message<'_> {
    Message::injected(Role::User, parts(line.get("content")))
}

/// The end of a turn, if `message` is the mark that an interruption leaves.
pub(crate) fn interruption(message: &Message<'_>) -> Option<State<'static>> {
    let text = message.parts().first()?.as_text()?;
    (message.author == Some(Author::Harness) && text.escaped().starts_with(INTERRUPTED)).then(|| State {
        state: Activity::Idle,
        stop_reason: Some(StopReason::Cancelled),
        ..State::default()
    })
}
