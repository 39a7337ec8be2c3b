//! Holds our JSON scanner against serde_json.

use asr_core::json::{Document, Kind, SyntaxError, Value};

pub fn check(bytes: &[u8]) {
    let ours = Document::parse_bytes(bytes);
    let Ok(text) = std::str::from_utf8(bytes) else { return assert!(ours.is_err()) };
    let text = text.trim_start_matches('\u{feff}');
    // Ignoring the value checks the grammar alone, without serde_json's limits on numbers and surrogates.
    let is_valid = serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok();
    match ours {
        Err(SyntaxError::TooDeep) => {}
        Err(_) => assert!(!is_valid, "refused {text:?}"),
        Ok(ours) => {
            assert!(is_valid, "accepted {text:?}");
            if let Ok(theirs) = serde_json::from_str::<serde_json::Value>(text) {
                assert_eq!(rebuild(ours.root()), theirs, "{text:?}");
            }
        }
    }
}

fn rebuild(value: Value<'_>) -> serde_json::Value {
    match value.kind() {
        Kind::Object => value.members().map(|(key, member)| (key.to_string(), rebuild(member))).collect(),
        Kind::Array => value.items().map(rebuild).collect(),
        Kind::String => value.string().into(),
        _ => serde_json::from_str(value.raw()).expect("a scalar that serde_json read in its place"),
    }
}
