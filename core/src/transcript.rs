//! For stores that edit their list of messages: turns each edit into a `rewind` or a `compaction`.
//!
//! A provider [adds](Transcript::add) every record that it writes, and says which of them the model should
//! hold. [`Transcript::settle`] gives the record that takes a reader there.

use crate::hash::xxh3_64_with_seed;
use foldhash::HashMap;

use crate::json::{Nullable, Text};
use crate::record::{Body, Compaction, CompactionKind, Envelope, Kept, Replacement, Rewind, RewindReason};

/// A record that was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark(usize);

/// A hash of a whole context. The empty one is 0.
type Digest = u64;

fn extended(context: Digest, mark: Mark) -> Digest {
    xxh3_64_with_seed(&mark.0.to_le_bytes(), context)
}

#[derive(Default)]
pub struct Transcript {
    /// Every record's ID, end to end.
    ids: String,
    /// For each record, where its ID ends and where it last stood in `wanted`.
    records: Vec<(usize, usize)>,
    /// What the model should hold, each with the digest of the context that it ends.
    wanted: Vec<(Mark, Digest)>,
    /// What a reader of the records so far holds.
    current: Digest,
    /// For each earlier context, the last record after which it stood.
    earlier: HashMap<Digest, Option<Mark>>,
}

impl Transcript {
    /// Notes the next record after the header.
    pub fn add(&mut self, envelope: &Envelope<'_>, body: &Body<'_>) -> Mark {
        let mark = Mark(self.records.len());
        if body.carries_context() && envelope.in_context != Some(false) {
            self.move_to(extended(self.current, mark));
        }
        self.ids.push_str(&envelope.id.decode());
        self.records.push((self.ids.len(), usize::MAX));
        mark
    }

    pub fn id(&self, mark: Mark) -> &str {
        let start = mark.0.checked_sub(1).map_or(0, |before| self.records[before].0);
        &self.ids[start..self.records[mark.0].0]
    }

    /// How many records the model should hold.
    pub fn held(&self) -> usize {
        self.wanted.len()
    }

    /// Lets go of all but the first `count` records that the model should hold.
    pub fn truncate(&mut self, count: usize) {
        self.wanted.truncate(count);
    }

    /// Says that the model should hold this record next, unless it does already.
    pub fn hold(&mut self, mark: Mark) {
        if !self.holds(mark) {
            self.records[mark.0].1 = self.wanted.len();
            self.wanted.push((mark, extended(self.wanted_digest(), mark)));
        }
    }

    pub fn holds(&self, mark: Mark) -> bool {
        self.wanted.get(self.records[mark.0].1).is_some_and(|&(held, _)| held == mark)
    }

    /// The record to write next, if readers do not hold what the model should: a `rewind` where they once
    /// did, else an `edit`.
    pub fn settle(&mut self) -> Option<Body<'static>> {
        let wanted = self.wanted_digest();
        if wanted == self.current {
            return None;
        }
        let Some(&to) = self.earlier.get(&wanted) else { return Some(self.compact(CompactionKind::Edit).into()) };
        self.move_to(wanted);
        let to = Nullable(to.map(|mark| self.text_id(mark)));
        Some(Rewind { to, reason: Some(RewindReason::Rollback), inherits: None }.into())
    }

    /// The compaction to write next, which lists what the model should hold.
    pub fn compact(&mut self, kind: CompactionKind) -> Compaction<'static> {
        self.move_to(self.wanted_digest());
        let kept = self.wanted.iter().map(|&(mark, _)| Kept::Ref(self.text_id(mark)));
        Compaction { kind, replacement: Replacement(kept.collect()), ..Compaction::default() }
    }

    pub fn text_id(&self, mark: Mark) -> Text<'static> {
        self.id(mark).to_owned().into()
    }

    fn wanted_digest(&self) -> Digest {
        self.wanted.last().map_or(0, |&(_, digest)| digest)
    }

    fn move_to(&mut self, context: Digest) {
        self.earlier.insert(self.current, self.records.len().checked_sub(1).map(Mark));
        self.current = context;
    }
}
