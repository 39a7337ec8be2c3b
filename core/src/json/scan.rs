//! Checks JSON and lists the span of every value, in one pass and without decoding anything.
//!
//! Only compact JSON is scanned. Text with white space goes through [`compact`] first, so whatever is copied
//! out of a value fits on one line and does not depend on how the file was formatted.

use std::cell::Cell;
use std::fmt;

use super::string_end;

/// How deep a native line may nest.
pub const MAX_DEPTH: usize = 256;
/// How many values a native line may hold. The index takes 20 bytes for each.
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
    pub has_escapes: bool,
    pub taken: Cell<bool>,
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
    scan_value(addressable, nodes, limits).inspect_err(|_| nodes.truncate(first))
}

#[inline(always)]
fn scan_value(bytes: &[u8], nodes: &mut Vec<Node>, limits: Limits) -> Result<usize, SyntaxError> {
    use SyntaxError::Invalid;
    let byte = |at: usize| bytes.get(at).copied().unwrap_or(0);
    let most_nodes = nodes.len() + limits.values;
    // While a container is open, its `size` links to the container around it and its `end` holds that one's closer.
    let (mut open, mut closer, mut depth) = (0, 0, 0);
    let mut at = 0;
    loop {
        let mut key_len = 0;
        if closer == b'}' {
            if byte(at) != b'"' {
                return Err(Invalid);
            }
            let quote = string_end::find(bytes, at + 1).ok_or(Invalid)?.quote;
            if byte(quote + 1) != b':' {
                return Err(Invalid);
            }
            key_len = (quote - at - 1) as u32;
            at = quote + 2;
        }
        if nodes.len() >= most_nodes {
            return Err(SyntaxError::TooManyValues);
        }
        let start = at as u32;
        let node = |end: usize, size: usize, has_escapes| Node {
            start,
            end: end as u32,
            size: size as u32,
            key_len,
            has_escapes,
            taken: Cell::new(false),
        };
        match byte(at) {
            b'"' => {
                let string = string_end::find(bytes, at + 1).ok_or(Invalid)?;
                at = string.quote + 1;
                nodes.push(node(at, 1, string.has_escapes));
            }
            opener @ (b'{' | b'[') => {
                if depth == limits.depth {
                    return Err(SyntaxError::TooDeep);
                }
                let own_closer = opener + 2;
                if byte(at + 1) != own_closer {
                    nodes.push(node(usize::from(closer), open, false));
                    (open, closer, depth, at) = (nodes.len() - 1, own_closer, depth + 1, at + 1);
                    continue;
                }
                at += 2;
                nodes.push(node(at, 1, false));
            }
            _ => {
                at += scalar_len(bytes.get(at..).ok_or(Invalid)?).ok_or(Invalid)?;
                nodes.push(node(at, 1, false));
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

#[inline(always)]
fn scalar_len(bytes: &[u8]) -> Option<usize> {
    let digits_from = |start: usize| {
        let count = bytes.get(start..)?.iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then_some(start + count)
    };
    let mut at = match bytes {
        [b'n', b'u', b'l', b'l', ..] | [b't', b'r', b'u', b'e', ..] => return Some(4),
        [b'f', b'a', b'l', b's', b'e', ..] => return Some(5),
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
    Some(at)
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
            b'"' => string_end::find(bytes, at + 1).map_or(bytes.len(), |string| string.quote + 1),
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
