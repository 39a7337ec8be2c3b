//! Codex's `PathUri`, decoded by its own rules whatever system this runs on.

use asr_core::json::{Text, Value};
use percent_encoding::percent_decode_str;

const OPAQUE_PREFIX: &str = "/%00/bad/path/";

/// Takes a `file:` URI or a plain path. A URI whose bytes are not text also stays in the line's leftover.
pub fn take_path(value: Value<'_>) -> Option<Text<'_>> {
    let text = value.string()?;
    let Some(rest) = text.strip_prefix("file://") else { return value.claim() };
    let (path, is_exact) = decode(rest);
    if is_exact {
        value.mark_taken();
    }
    Some(path.into())
}

fn decode(after_scheme: &str) -> (String, bool) {
    let (host, path) = after_scheme.split_at(after_scheme.find('/').unwrap_or(after_scheme.len()));
    if let Some(bytes) =
        path.strip_prefix(OPAQUE_PREFIX).and_then(|data| base64_simd::URL_SAFE_NO_PAD.decode_to_vec(data).ok())
    {
        return (native_bytes(&bytes), false);
    }
    let path = percent_decode_str(path).decode_utf8_lossy();
    let is_exact = !path.contains(char::REPLACEMENT_CHARACTER);
    let decoded = match path.as_bytes() {
        _ if !host.is_empty() && host != "localhost" => {
            format!(r"\\{}{}", percent_decode_str(host).decode_utf8_lossy(), path.replace('/', r"\"))
        }
        [b'/', drive, b':'] if drive.is_ascii_alphabetic() => format!(r"{}\", &path[1..]),
        [b'/', drive, b':', b'/', ..] if drive.is_ascii_alphabetic() => path[1..].replace('/', r"\"),
        _ => path.into_owned(),
    };
    (decoded, is_exact)
}

/// Unix bytes, or UTF-16LE, in which an absolute path has a zero second byte.
fn native_bytes(bytes: &[u8]) -> String {
    match bytes.as_chunks() {
        (units @ [[_, 0], ..], []) => {
            String::from_utf16_lossy(&units.iter().copied().map(u16::from_le_bytes).collect::<Vec<_>>())
        }
        _ => String::from_utf8_lossy(bytes).into_owned(),
    }
}
