use crate::json::{Json, Kind, Text, Value};

/// Members whose values give a record its structure, and hold nobody's words.
const STRUCTURE: &[&str] = &[
    "type",
    "id",
    "ts",
    "ref",
    "to",
    "throughId",
    "localThroughId",
    "callId",
    "turnId",
    "inferenceId",
    "session",
    "sessionId",
    "from",
    "role",
    "kind",
    "status",
    "author",
    "origin",
    "phase",
    "state",
    "scope",
    "mode",
    "reason",
    "visibility",
    "formatVersion",
    "data",
];
/// Members that hold native JSON, in which any key, string or number may be text of interest.
const NATIVE: &[&str] = &["input", "native", "options", "command"];

/// A record with its text passed through `change`, and its structure left alone. `change` is also given the
/// key that the text is stored under, and returns `None` to keep it. `None` if nothing changed.
pub fn rewrite_text(record: Value<'_>, change: &dyn Fn(&Text<'_>, &str) -> Option<String>) -> Option<Json<'static>> {
    let is_counts =
        |value: Value<'_>| value.get("includesCache").exists() || value.escaped_key().ends_with("/position");
    let in_words = |value: Value<'_>| change(&value.text()?, value.escaped_key()).map(|text| Json::encode(&text));
    record.rewrite(|value| match value.escaped_key() {
        key if (NATIVE.contains(&key) || key.contains('/')) && !is_counts(value) => rewrite_native(value, change),
        // A question's ID may be its text.
        "questions" => value.rewrite(in_words),
        key if STRUCTURE.contains(&key) => None,
        _ => in_words(value),
    })
}

fn rewrite_native(native: Value<'_>, change: &dyn Fn(&Text<'_>, &str) -> Option<String>) -> Option<Json<'static>> {
    let values = native.rewrite(|value| {
        let text = if value.kind() == Kind::Number { value.raw().into() } else { value.text()? };
        change(&text, value.escaped_key()).map(|text| Json::encode(&text))
    });
    let rescanned = values.as_ref().map(Json::document);
    let keys = rescanned.as_ref().map_or(native, |document| document.root()).rewrite_keys(|key| change(key, ""));
    keys.or_else(|| values.clone())
}
