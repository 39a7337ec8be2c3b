//! Where in its parent's stream a session's inherited history ends.

use asr_core::hash::xxh3_64_with_seed;
use asr_core::record::{Body, CopiedFrom, InheritMode, Inherits, Record, Role, plain_text};
use foldhash::HashMap;

use super::Entry;
use crate::view;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Point {
    /// A record's ID.
    Record(String),
    /// A copy need not name its original, which is then known by what was said in its turn so far, and by how
    /// often just that was said before.
    Words {
        hash: u64,
        repeats: u32,
    },
    Unknown,
}

/// Follows one session's own records.
#[derive(Default)]
pub struct Forks<'f> {
    name: String,
    children: HashMap<&'f Point, Vec<&'f Entry>>,
    words: u64,
    repeats: HashMap<u64, u32>,
    /// The session that this one continues, and from where.
    pub origin: Option<(String, Point)>,
}

impl<'f> Forks<'f> {
    pub fn new(name: String, children: &[&'f Entry]) -> Self {
        let mut forks = Self { name, ..Self::default() };
        for &child in children {
            if let Some((_, point)) = child.origin.as_ref().filter(|(session, _)| *session == forks.name) {
                forks.children.entry(point).or_default().push(child);
            }
        }
        forks
    }

    /// Returns the children that continue from this record.
    pub fn add(&mut self, record: &Record<'_>) -> Vec<&'f Entry> {
        let words = (record.is_copy() || !self.children.is_empty()).then(|| self.words_of(record)).flatten();
        if let Some(origin) = self.origin_in(record, &words) {
            self.origin = Some(origin);
        }
        if self.children.is_empty() {
            return Vec::new();
        }
        let points = [Some(Point::Record(record.envelope.id.to_string())), words];
        points.iter().flatten().filter_map(|point| self.children.remove(point)).flatten().collect()
    }

    fn words_of(&mut self, record: &Record<'_>) -> Option<Point> {
        let Body::Message(message) = &record.body else { return None };
        let text = plain_text(message.parts());
        if text.is_empty() || !record.is_in_context() || view::is_injected(message) {
            return None;
        }
        self.words = xxh3_64_with_seed(text.as_bytes(), if message.role == Role::Assistant { self.words } else { 0 });
        let repeats = *self.repeats.entry(self.words).and_modify(|repeats| *repeats += 1).or_default();
        Some(Point::Words { hash: self.words, repeats })
    }

    fn origin_in(&self, record: &Record<'_>, words: &Option<Point>) -> Option<(String, Point)> {
        let inherits = match &record.body {
            Body::Session(header) => header.lineage.as_ref().and_then(|lineage| lineage.inherits.as_ref()),
            Body::Rewind(rewind) => rewind.inherits.as_ref(),
            _ => None,
        };
        let (session, point) = match (inherits, &record.envelope.copied_from) {
            (Some(Inherits { mode: InheritMode::Referenced, from: Some(from), through_id, .. }), _) => {
                (from, through_id.as_ref().map_or(Point::Unknown, |id| Point::Record(id.to_string())))
            }
            (_, Some(CopiedFrom { session: Some(from), .. })) => (from, words.clone()?),
            _ => return None,
        };
        (*session != &*self.name).then(|| (session.to_string(), point))
    }
}
