//! What both versions store alike: text, reasoning, files, usage and errors.

use asr_core::json::{Number, Text, Value};
use asr_core::record::{
    Author, Basis, Cost, Derivation, Failure, Inference, Message, Model, Opaque, Origin, Part, PartKind, PlanItem,
    Role, Tokens, Visibility,
};

use crate::NAMESPACE;
use crate::session::Facts;

/// Words that OpenCode sends in place of something, and does not store.
pub fn derived(text: &'static str) -> Part<'static> {
    Part { derivation: Some(Derivation { method: "harness_template".into() }), ..Part::text(text) }
}

pub fn injected(part: Part<'_>) -> Part<'_> {
    Part { author: Some(Author::Harness), origin: Some(Origin::Injected), ..part }
}

/// A user message: a prompt, or text that OpenCode wrote.
pub fn from_user<'a>(id: &'a str, is_prompt: bool, facts: &Facts<'_>, content: Vec<Part<'a>>) -> Message<'a> {
    let (author, origin) = match is_prompt {
        true if facts.is_subagent => (Author::Agent, Origin::Prompt),
        true => (Author::Human, Origin::Prompt),
        false => (Author::Harness, Origin::Injected),
    };
    Message {
        role: Role::User,
        message_id: Some(id.into()),
        author_source: (author == Author::Agent).then_some(Basis::Derived),
        author: Some(author),
        origin: Some(origin),
        content: Some(content).filter(|content| !content.is_empty()),
        ..Message::default()
    }
}

/// A `text` or `reasoning` part of a response.
pub fn from_model<'a>(id: &'a str, part: Value<'a>) -> Message<'a> {
    let part = match part.take_tag("type") {
        "reasoning" => reasoning(part),
        _ => Part::text(part.take::<Text<'_>>("text").unwrap_or_default()),
    };
    let (role, author) = (Role::Assistant, Some(Author::Model));
    Message { role, author, message_id: Some(id.into()), content: Some(vec![part]), ..Message::default() }
}

fn reasoning(part: Value<'_>) -> Part<'_> {
    const STATES: [(&str, &str); 4] = [
        ("signature", "anthropic.signature"),
        ("redactedData", "anthropic.redacted_thinking"),
        ("reasoningEncryptedContent", "openai.encrypted_content"),
        ("thoughtSignature", "google.thought_signature"),
    ];
    // Version 1 files the state under the name of the model's provider.
    let mut holders = part.get("metadata").member_values().chain([part.get("native"), part.get("state")]);
    let opaque = holders.find_map(|holder| {
        STATES.iter().find_map(|&(key, format)| Some(Opaque { data: holder.take(key)?, format: format.into() }))
    });
    let is_redacted = opaque.as_ref().is_some_and(|opaque| opaque.format == STATES[1].1);
    let reasoning = Part::reasoning(None, part.take("text"), opaque);
    Part { visibility: is_redacted.then_some(Visibility::Redacted).or(reasoning.visibility.clone()), ..reasoning }
}

/// An attached file: inline media, a link, or a vendor part for any other inline data.
pub fn file(file: Value<'_>) -> Part<'_> {
    let (url, kind) = (file.get("url").or(file.get("uri")), PartKind::of_media(file.get("mime").tag()));
    let is_inline = url.tag().starts_with("data:") || file.get("data").exists();
    let part = match kind {
        Some(kind) if is_inline => match url.claim() {
            Some(url) => Some(Part::media_at(kind, url)),
            None => file.take("data").map(|data| Part::media(kind, None, data)),
        },
        _ if is_inline => None,
        _ => url.claim().map(|uri| Part::link(uri, None)),
    };
    let Some(part) = part else { return Part::vendor(NAMESPACE, "file", file) };
    file.take_tag("type");
    let name = file.take("filename").or_else(|| file.take("name")).or(part.name);
    Part { mime_type: file.take("mime"), name, ..part }
}

/// `message` names the model, and `metered`, which may be a step of it, has the usage.
pub fn inference<'a>(message: Value<'a>, metered: Value<'a>) -> Inference<'a> {
    let (tokens, model) = (metered.get("tokens"), message.get("model"));
    let counts = Tokens {
        input: tokens.take("input"),
        cache_read: tokens.get("cache").take("read"),
        cache_write: tokens.get("cache").take("write"),
        output: tokens.take("output"),
        reasoning: tokens.take("reasoning"),
    };
    let (counts, stored_total) = (counts.with_cache_added(), tokens.peek::<u64>("total"));
    // Older releases left reasoning in `output`, which their total shows.
    let counts =
        if stored_total.is_some() && stored_total == counts.total() { counts } else { counts.with_reasoning_added() };
    if stored_total == counts.total() {
        tokens.get("total").mark_taken();
    }
    let usage = counts.into_usage();
    let (requested, provider) =
        (message.take("modelID").or(model.take("id")), message.take("providerID").or(model.take("providerID")));
    Inference {
        model: Model { requested, provider, ..Model::default() }.non_empty(),
        cost: metered
            .take::<Number<'_>>("cost")
            .filter(|amount| usage.is_some() || amount.to_f64() != 0.0)
            .map(Cost::estimated_dollars),
        usage,
        stop_reason: metered.take("finish"),
        ..Inference::default()
    }
}

/// A string, `{name, data: {message}}` or `{type, message}`.
pub fn failure(error: Value<'_>) -> Option<Failure<'_>> {
    let message = error.claim().or_else(|| error.take("message")).or_else(|| error.get("data").take("message"));
    Failure { message, code: error.take("name").or_else(|| error.take("type")) }.non_empty()
}

pub fn is_abort(error: Value<'_>) -> bool {
    error.get("name").tag() == "MessageAbortedError" || error.get("type").tag() == "aborted"
}

pub fn plan_item(todo: Value<'_>) -> PlanItem<'_> {
    PlanItem { text: todo.take("content"), status: todo.take("status") }
}
