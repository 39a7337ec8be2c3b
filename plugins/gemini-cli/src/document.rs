//! Recovers what is whole in a `.json` session that is cut short or damaged.

use asr_core::json::Document;
use memchr::memmem;
use serde::de::IgnoredAny;

/// The members before `messages`, and the bytes from the first message on.
pub fn opening(bytes: &[u8]) -> Option<(Document<'static>, &[u8])> {
    let key = memmem::find(bytes, b"\"messages\"")?;
    let (before, messages) = bytes.split_at(key + memchr::memchr(b'[', &bytes[key..])? + 1);
    let closed = String::from_utf8([before, b"]}"].concat()).ok()?;
    Some((Document::parse(closed).unwrap_or_default(), messages))
}

/// The opening members, then each message and each stretch of damage, in order.
pub fn salvage(bytes: &[u8]) -> (Document<'static>, Vec<&[u8]>) {
    let Some((members, mut rest)) = opening(bytes) else { return (Document::default(), vec![bytes]) };
    let mut pieces = Vec::new();
    if !members.root().exists() {
        pieces.push(&bytes[..bytes.len() - rest.len()]);
    }
    loop {
        rest = rest.trim_ascii_start();
        rest = rest.strip_prefix(b",").unwrap_or(rest).trim_ascii_start();
        // The CLI indents messages by four spaces, and nothing else that opens with a brace.
        let next_message = || memmem::find(rest, b"\n    {").unwrap_or(rest.len());
        let (piece, after) = rest.split_at(object_length(rest).unwrap_or_else(next_message));
        // An empty last piece stands for the missing end.
        pieces.push(piece);
        if after.is_empty() && object_length(piece).is_none() {
            return (members, pieces);
        }
        rest = after;
    }
}

fn object_length(bytes: &[u8]) -> Option<usize> {
    let mut values = serde_json::Deserializer::from_slice(bytes).into_iter::<IgnoredAny>();
    (bytes.starts_with(b"{") && values.next()?.is_ok()).then(|| values.byte_offset())
}
