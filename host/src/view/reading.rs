//! What a reader wants to see of a record, whatever it is shown in.

use std::borrow::Cow;

use asr_core::json::{Text, Value};
use asr_core::record::{Author, Message, Origin, Part, PartKind, Role, ToolCall, ToolResult, plain_text};

/// Whether a message is the harness's or a hook's, and none of it a person's, a model's or an agent's.
pub fn is_injected(message: &Message<'_>) -> bool {
    let is_spoken = |part| match message.author_of(part) {
        Some(author) => matches!(author, Author::Human | Author::Model | Author::Agent),
        None => matches!(message.role, Role::User | Role::Assistant) && !is_added(message, part),
    };
    !message.parts().iter().any(is_spoken) && message.content.is_some()
}

/// Whether a part is the harness's or a hook's, whoever wrote the rest of its message.
pub fn is_added(message: &Message<'_>, part: &Part<'_>) -> bool {
    message.content.is_some()
        && match message.author_of(part) {
            Some(author) => matches!(author, Author::Harness | Author::Hook),
            None => {
                matches!(part.origin.as_ref().or(message.origin.as_ref()), Some(Origin::Injected | Origin::Summary))
            }
        }
}

/// A call's input as text: free text as it is, and JSON as one `name: value` line for each argument.
pub fn call_input<'c>(call: &'c ToolCall<'_>) -> Cow<'c, str> {
    let Some(input) = &call.input else {
        return call.input_text.as_ref().map(|text| text.decode()).unwrap_or_default();
    };
    let spell = |value: Value<'_>| value.string().map_or_else(|| value.raw().to_owned(), Cow::into_owned);
    let document = input.document();
    let lines: Vec<_> = document.root().members().map(|(name, value)| format!("{name}: {}", spell(value))).collect();
    if lines.is_empty() && input.as_str() != "{}" { spell(document.root()).into() } else { lines.join("\n").into() }
}

/// A result's text: what the model saw, else what the interface showed, else the command's output or the error.
pub fn result_text<'r>(result: &'r ToolResult<'_>) -> Cow<'r, str> {
    let fallback = result
        .exec
        .as_ref()
        .and_then(|exec| exec.output.as_ref())
        .or(result.error.as_ref().and_then(|error| error.message.as_ref()));
    match (plain_text(result.parts()), fallback) {
        (text, Some(fallback)) if text.is_empty() => fallback.decode(),
        (text, _) => text,
    }
}

/// What can be read of a reasoning part: its summaries, then its text.
pub fn reasoning<'p, 'a>(part: &'p Part<'a>) -> impl Iterator<Item = &'p Text<'a>> {
    part.summary.iter().flatten().chain(&part.text).filter(|text| part.kind == PartKind::Reasoning && !text.is_empty())
}
