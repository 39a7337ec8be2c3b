//! Finds the whole records in a line that is not one JSON value.
//!
//! A writer that resumes after a crash, or after the final newline was lost, appends to the unfinished line.
//! So whole records can stand at either end of a line, with at most one stretch of damage between them.

use std::ops::Range;

use crate::json::{Document, Value};

/// The pieces of `line`, in order.
pub(super) fn split(line: &[u8], is_record: fn(Value<'_>) -> bool) -> Vec<Range<usize>> {
    let holds_record =
        |range: &Range<usize>| Document::parse_bytes(&line[range.clone()]).is_ok_and(|found| is_record(found.root()));
    let mut rest = 0..line.len();
    let mut pieces = Vec::new();
    while let Some(first) =
        balanced_len(line, rest.clone(), b'{').map(|length| rest.start..rest.start + length).filter(holds_record)
    {
        rest.start = first.end;
        pieces.push(first);
    }
    let mut trailing = Vec::new();
    while let Some(last) =
        balanced_len(line, rest.clone().rev(), b'}').map(|length| rest.end - length..rest.end).filter(holds_record)
    {
        rest.end = last.start;
        trailing.push(last);
    }
    pieces.extend(Some(rest).filter(|rest| !line[rest.clone()].trim_ascii().is_empty()));
    pieces.extend(trailing.into_iter().rev());
    pieces
}

/// How many of `positions` it takes for the braces outside strings to balance. Works in either direction.
fn balanced_len(line: &[u8], positions: impl Iterator<Item = usize>, opener: u8) -> Option<usize> {
    let is_escaped = |at: usize| line[..at].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1;
    let (mut depth, mut in_string) = (0_usize, false);
    for (count, at) in positions.enumerate() {
        match line[at] {
            b'"' if depth > 0 && !is_escaped(at) => in_string = !in_string,
            _ if in_string => {}
            byte if byte == opener => depth += 1,
            byte if depth == 0 && !byte.is_ascii_whitespace() => return None,
            b'{' | b'}' if depth == 1 => return Some(count + 1),
            b'{' | b'}' => depth -= 1,
            _ => {}
        }
    }
    None
}
