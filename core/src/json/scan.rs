//! Checks JSON and lists the span of every value, in one pass and without decoding anything.
//!
//! Only compact JSON is scanned. Text with white space goes through [`compact`] first, so whatever is copied
//! out of a value fits on one line and does not depend on how the file was formatted.

use std::cell::Cell;
use std::fmt;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x16};

use super::{Kind, string_end};

/// How deep a native line may nest.
pub const MAX_DEPTH: usize = 256;
/// How many values a native line may hold. The index takes 32 bytes for each.
pub const MAX_VALUES: usize = 8_000_000;

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    depth: usize,
    values: usize,
}

impl Limits {
    pub const NATIVE: Self = Self { depth: MAX_DEPTH, values: MAX_VALUES };
    /// A record wraps native values in a few levels of its own, and may hold two lines or one line twice.
    pub const RECORD: Self = Self { depth: MAX_DEPTH + 16, values: MAX_VALUES * 3 };
}

/// One value. Its descendants follow it in the index.
#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub start: u32,
    pub end: u32,
    /// Nodes in this subtree, itself included.
    pub size: u32,
    /// The key of a member ends two bytes before `start`.
    pub key_len: u32,
    /// The [`head`] of a member's key, so that most keys are compared without looking at the text.
    pub key_head: u64,
    pub kind: Kind,
    pub has_escapes: bool,
    pub taken: Cell<bool>,
}

/// The first eight of the `length` bytes that start `bytes`, padded with zeros.
#[inline(always)]
pub(super) fn head(bytes: &[u8], length: usize) -> u64 {
    const MASKS: [u64; 9] = [0, !0 >> 56, !0 >> 48, !0 >> 40, !0 >> 32, !0 >> 24, !0 >> 16, !0 >> 8, !0];
    match bytes.first_chunk() {
        Some(&word) => u64::from_le_bytes(word) & MASKS[length.min(8)],
        None => bytes.iter().take(length).rfold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

/// Why text is not usable JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SyntaxError {
    Invalid,
    NotUtf8,
    TooDeep,
    TooManyValues,
}

impl fmt::Display for SyntaxError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invalid => f.write_str("not valid JSON"),
            Self::NotUtf8 => f.write_str("not valid UTF-8"),
            Self::TooDeep => write!(f, "nested more than {MAX_DEPTH} deep"),
            Self::TooManyValues => write!(f, "more than {MAX_VALUES} values"),
        }
    }
}

impl std::error::Error for SyntaxError {}

/// Appends the index of the value that starts `bytes`, and returns its length. Does not check UTF-8.
/// On failure `nodes` is as it was.
pub(crate) fn scan(bytes: &[u8], nodes: &mut Vec<Node>, limits: Limits) -> Result<usize, SyntaxError> {
    let first = nodes.len();
    let addressable = &bytes[..bytes.len().min(u32::MAX as usize)];
    dispatch!(Level::new(), simd => scan_value(simd, addressable, nodes, limits)).inspect_err(|_| nodes.truncate(first))
}

#[inline(always)]
fn scan_value<S: Simd>(simd: S, bytes: &[u8], nodes: &mut Vec<Node>, limits: Limits) -> Result<usize, SyntaxError> {
    use SyntaxError::Invalid;
    let byte = |at: usize| bytes.get(at).copied().unwrap_or(0);
    let most_nodes = nodes.len() + limits.values;
    // While a container is open, its `size` links to the container around it and its `end` holds that one's closer.
    let (mut open, mut closer, mut depth) = (0, 0, 0);
    let mut at = 0;
    loop {
        let (mut key_len, mut key_head) = (0, 0);
        if closer == b'}' {
            if byte(at) != b'"' {
                return Err(Invalid);
            }
            let quote = string_end::find(simd, bytes, at + 1).ok_or(Invalid)?.quote;
            if byte(quote + 1) != b':' {
                return Err(Invalid);
            }
            key_len = (quote - at - 1) as u32;
            key_head = head(&bytes[at + 1..], key_len as usize);
            at = quote + 2;
        }
        if nodes.len() >= most_nodes {
            return Err(SyntaxError::TooManyValues);
        }
        let start = at as u32;
        let node = |kind, end: usize, size: usize, has_escapes| Node {
            start,
            end: end as u32,
            size: size as u32,
            key_len,
            key_head,
            kind,
            has_escapes,
            taken: Cell::new(false),
        };
        match byte(at) {
            b'"' => {
                let string = string_end::find(simd, bytes, at + 1).ok_or(Invalid)?;
                at = string.quote + 1;
                nodes.push(node(Kind::String, at, 1, string.has_escapes));
            }
            opener @ (b'{' | b'[') => {
                if depth == limits.depth {
                    return Err(SyntaxError::TooDeep);
                }
                let (kind, own_closer) = (if opener == b'{' { Kind::Object } else { Kind::Array }, opener + 2);
                if byte(at + 1) != own_closer {
                    nodes.push(node(kind, usize::from(closer), open, false));
                    (open, closer, depth, at) = (nodes.len() - 1, own_closer, depth + 1, at + 1);
                    continue;
                }
                at += 2;
                nodes.push(node(kind, at, 1, false));
            }
            _ => {
                let (kind, length) = scalar(simd, bytes.get(at..).ok_or(Invalid)?).ok_or(Invalid)?;
                at += length;
                nodes.push(node(kind, at, 1, false));
            }
        }
        loop {
            if depth == 0 {
                return Ok(at);
            }
            let next = byte(at);
            at += 1;
            if next == b',' {
                break;
            }
            if next != closer {
                return Err(Invalid);
            }
            let size = (nodes.len() - open) as u32;
            let container = &mut nodes[open];
            (open, closer, depth) = (container.size as usize, container.end as u8, depth - 1);
            (container.size, container.end) = (size, at as u32);
        }
    }
}

/// The kind and length of the number or literal that starts `bytes`.
#[inline(always)]
fn scalar<S: Simd>(simd: S, bytes: &[u8]) -> Option<(Kind, usize)> {
    // Most are counts, which end within one lane.
    if let Some(lane @ [b'1'..=b'9', ..]) = bytes.first_chunk::<16>() {
        let digits = (u8x16::load_array_ref(simd, lane) - b'0').simd_le(9).to_bitmask().trailing_ones() as usize;
        if matches!(lane.get(digits), Some(b',' | b'}' | b']')) {
            return Some((Kind::Number, digits));
        }
    }
    let digits_from = |start: usize| {
        let count = bytes.get(start..)?.iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then_some(start + count)
    };
    let mut at = match bytes {
        [b'n', b'u', b'l', b'l', ..] => return Some((Kind::Null, 4)),
        [b't', b'r', b'u', b'e', ..] => return Some((Kind::Bool, 4)),
        [b'f', b'a', b'l', b's', b'e', ..] => return Some((Kind::Bool, 5)),
        [b'0', ..] => 1,
        [b'-', b'0', ..] => 2,
        [b'-', ..] => digits_from(1)?,
        _ => digits_from(0)?,
    };
    if bytes.get(at) == Some(&b'.') {
        at = digits_from(at + 1)?;
    }
    if let Some(b'e' | b'E') = bytes.get(at) {
        at = digits_from(at + 1 + usize::from(matches!(bytes.get(at + 1), Some(b'+' | b'-'))))?;
    }
    Some((Kind::Number, at))
}

/// Appends `bytes` without the white space between tokens. Invalid JSON stays invalid.
pub(crate) fn compact(bytes: &[u8], out: &mut Vec<u8>) {
    let is_bare = |byte: &u8| !b"{}[],:\"".contains(byte);
    let first = out.len();
    let (mut at, mut after_space) = (0, false);
    while let Some(&byte) = bytes.get(at) {
        if matches!(byte, b' ' | b'\t' | b'\r' | b'\n') {
            (at, after_space) = (at + 1, true);
            continue;
        }
        if after_space && is_bare(&byte) && out[first..].last().is_some_and(is_bare) {
            out.push(b' ');
        }
        let end = match byte {
            b'"' => dispatch!(Level::new(), simd => string_end::find(simd, bytes, at + 1))
                .map_or(bytes.len(), |string| string.quote + 1),
            _ => at + 1,
        };
        out.extend_from_slice(&bytes[at..end]);
        (at, after_space) = (end, false);
    }
}

/// Scans `bytes` as exactly one value. Returns `true` if it had white space, in which case the index
/// describes a compact copy that was appended to `spare`.
pub(crate) fn scan_whole(
    bytes: &[u8],
    nodes: &mut Vec<Node>,
    spare: &mut Vec<u8>,
    limits: Limits,
) -> Result<bool, SyntaxError> {
    let first_node = nodes.len();
    let mut attempt = |bytes: &[u8]| {
        if scan(bytes, nodes, limits)? == bytes.len() {
            return Ok(());
        }
        nodes.truncate(first_node);
        Err(SyntaxError::Invalid)
    };
    match attempt(bytes) {
        Err(SyntaxError::Invalid) => {}
        result => return result.map(|()| false),
    }
    let first_byte = spare.len();
    compact(bytes, spare);
    attempt(&spare[first_byte..]).map(|()| true).inspect_err(|_| spare.truncate(first_byte))
}
