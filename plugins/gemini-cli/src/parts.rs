//! Gemini's content parts, and who wrote those of a user message.

use asr_core::json::{Kind, Text, Value};
use asr_core::record::{Author, Origin, Part, PartKind};

use crate::NAMESPACE;
use crate::list::{Print, print};

/// How the texts start that the CLI sends under the user's role.
const INJECTED: [&str; 9] = [
    "<session_context>",
    "This is the Gemini CLI. We are setting up the context",
    "I ran the following shell command:\n",
    "Here is the user's editor context",
    "Here is a summary of changes in the user's editor context",
    "System: Please continue.",
    "System: Potential loop detected",
    "System: There was an issue with",
    "[Function Response: ",
];
const REFERENCED_FILES: &str = "--- Content from referenced files ---";
const END_OF_FILES: &str = "--- End of content ---";

/// Content is a string, a part, or a list of either.
pub fn of(content: Value<'_>) -> impl Iterator<Item = Value<'_>> + Clone {
    let is_single = match content.kind() {
        Kind::String => !content.tag().is_empty(),
        kind => kind == Kind::Object,
    };
    content.items().chain(is_single.then_some(content))
}

pub fn is_result(part: Value<'_>) -> bool {
    part.get("functionResponse").exists()
}

/// The string of a text part.
pub fn text(part: Value<'_>) -> Value<'_> {
    if part.kind() == Kind::String { part } else { part.get("text") }
}

/// The text of a part, still escaped, without white space at its ends.
pub fn words(part: Value<'_>) -> &str {
    trim(text(part).tag())
}

/// Enough of a part's text to find the CLI's markers in. Decoded, since some writers escape `<` and `'`.
pub fn opening(part: Value<'_>) -> String {
    text(part).text().map(|text| text.start(72).trim().to_owned()).unwrap_or_default()
}

fn trim(mut escaped: &str) -> &str {
    while let Some(rest) = escaped.strip_prefix(' ').or_else(|| escaped.strip_prefix(r"\n")) {
        escaped = rest;
    }
    while let Some(rest) = escaped.strip_suffix(' ').or_else(|| escaped.strip_suffix(r"\n")) {
        escaped = rest;
    }
    escaped
}

/// The same for a string and for the parts that the CLI joined and trimmed to make it.
pub fn fingerprint(parts: &[Value<'_>]) -> Print {
    let spelling = |&part| if text(part).exists() { text(part).tag() } else { Value::raw(part) };
    match parts {
        [only] => print(trim(spelling(only))),
        _ => print(trim(&parts.iter().map(spelling).collect::<String>())),
    }
}

/// Takes a part that a record holds already. Members beside its text stay.
pub fn take_repeat(part: Value<'_>) {
    text(part).or(part).mark_taken();
}

pub fn convert(part: Value<'_>) -> Part<'_> {
    let (inline, file) = (part.get("inlineData"), part.get("fileData"));
    if let Some(text) = text(part).claim::<Text<'_>>() {
        Part::text(text)
    } else if let Some(kind) = PartKind::of_media(inline.get("mimeType").tag())
        && let Some(data) = inline.take("data")
    {
        Part::media(kind, inline.take("mimeType"), data)
    } else if let Some(uri) = file.take("fileUri") {
        Part { mime_type: file.take("mimeType"), ..Part::link(uri, file.take("displayName")) }
    } else {
        let kind = part.member_values().next().map_or("part", Value::escaped_key);
        Part::vendor(NAMESPACE, kind, part)
    }
}

/// For each part of a user message, who added it, if not the message's sender.
pub fn injectors(parts: &[Value<'_>]) -> Vec<Option<Author>> {
    let mut is_in_files = false;
    let injector = |&part| {
        let words = opening(part);
        is_in_files |= words == REFERENCED_FILES;
        let is_injected = is_in_files || INJECTED.iter().any(|start| words.starts_with(start));
        is_in_files &= words != END_OF_FILES;
        if words.starts_with("<hook_context>") { Some(Author::Hook) } else { is_injected.then_some(Author::Harness) }
    };
    parts.iter().map(injector).collect()
}

pub fn injected(part: Part<'_>, injector: Option<Author>) -> Part<'_> {
    Part { origin: injector.as_ref().map(|_| Origin::Injected), author: injector, ..part }
}
