//! Rollout files, and the IDs that their names carry.

use std::fmt::NumBuffer;

use asr_core::lines::Place;
use asr_core::source::Source;

const UUID_LEN: usize = 36;

/// One segment of a thread.
#[derive(Clone, Debug)]
pub struct Rollout {
    pub thread: String,
    /// The thread's ID for its first segment. A revert's ID exists only in its file name.
    pub id: String,
    pub source: Source,
}

impl Rollout {
    pub fn is_revert(&self) -> bool {
        self.id != self.thread
    }

    /// The same for the copies of a segment, and puts a thread's first segment before its reverts.
    pub fn key(&self) -> (&str, Option<&str>) {
        (&self.thread, self.is_revert().then_some(&self.id))
    }

    /// The earliest generation: one JSON document instead of lines.
    pub fn is_document(&self) -> bool {
        asr_core::source::plain_name(&self.source.name()).ends_with(".json")
    }

    /// A record's ID: `<line>.<slot>`, after the rollout's ID if this is not the thread's first segment.
    pub fn record_id(&self, place: Place, slot: u32) -> String {
        let mut id = if self.is_revert() { [&self.id, ":"].concat() } else { String::with_capacity(16) };
        id.push_str(place.line.format_into(&mut NumBuffer::new()));
        if place.piece > 0 {
            id.extend(["+", place.piece.format_into(&mut NumBuffer::new())]);
        }
        id.push('.');
        id.push_str(slot.format_into(&mut NumBuffer::new()));
        id
    }
}

/// The thread and rollout IDs in `rollout-<time>-<thread>[_<rollout>].jsonl`.
pub fn ids_in_name(name: &str) -> Option<(&str, &str)> {
    let rest = name.strip_prefix("rollout-")?;
    let (at, thread) = memchr::memchr_iter(b'-', rest.as_bytes())
        .filter_map(|dash| dash.checked_sub(8))
        .find_map(|at| Some((at, uuid_at(rest, at)?)))?;
    let rollout = rest[at + UUID_LEN..].strip_prefix('_').and_then(|suffix| uuid_at(suffix, 0));
    Some((thread, rollout.unwrap_or(thread)))
}

fn uuid_at(text: &str, at: usize) -> Option<&str> {
    let fits = |(index, byte): (usize, u8)| {
        if matches!(index, 8 | 13 | 18 | 23) { byte == b'-' } else { byte.is_ascii_hexdigit() }
    };
    text.get(at..at + UUID_LEN).filter(|uuid| uuid.bytes().enumerate().all(fits))
}

/// When a version 7 UUID was made, in milliseconds.
pub fn uuid7_millis(id: &str) -> Option<u64> {
    let id = uuid_at(id, 0).filter(|id| id.as_bytes()[14] == b'7')?;
    Some(u64::from_str_radix(&id[..8], 16).ok()? << 16 | u64::from_str_radix(&id[9..13], 16).ok()?)
}
