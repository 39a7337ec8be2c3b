//! The versions of each session, and the rules by which a new stream joins them without anything being lost.

use std::collections::BTreeMap;
use std::path::Path;

use asr_core::protocol::Segment;
use asr_core::record::Summary;

use super::compare::{Relation, relation};
use super::{Entry, Sighting};

/// Decides between copies of a session that have diverged: the one that went on longest is current.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Recency {
    last_active: Option<i64>,
    native_bytes: u128,
    has_snapshot: bool,
    /// Breaks ties the same way whatever the order of the inputs.
    hashes: Vec<String>,
}

impl Recency {
    pub fn of(summary: &Summary, segments: &[Segment]) -> Self {
        Self {
            last_active: summary.last_active(),
            native_bytes: segments.iter().map(|segment| u128::from(segment.length)).sum(),
            has_snapshot: summary.has_snapshot,
            hashes: segments.iter().map(|segment| segment.hash.clone()).collect(),
        }
    }
}

/// A stream that was just written, and how it came about.
pub struct Candidate {
    pub entry: Entry,
    /// The digest of the version whose native segments this one's were found to begin with.
    pub extends: Option<String>,
    /// The digest of the version that the same source gave before it changed.
    pub succeeds: Option<String>,
    /// It comes from another archive, where it was not current.
    pub is_older_version: bool,
}

/// Each session's versions, the current one first.
#[derive(Default)]
pub struct Ledger {
    /// By agent, then by ID.
    sessions: BTreeMap<String, BTreeMap<String, Vec<Entry>>>,
    /// Files that no version uses any more.
    pub discarded: Vec<String>,
    /// How many streams became older versions.
    pub superseded: usize,
}

impl Ledger {
    pub fn new(entries: impl Iterator<Item = Entry>) -> Self {
        let mut ledger = Self::default();
        entries.for_each(|entry| ledger.versions_of(&entry).push(entry));
        ledger
    }

    fn versions_of(&mut self, entry: &Entry) -> &mut Vec<Entry> {
        self.sessions
            .entry(entry.agent.clone())
            .or_default()
            .entry(entry.session_id.clone())
            .or_insert_with(|| Vec::with_capacity(1))
    }

    pub fn versions(&self, (agent, id): (&str, &str)) -> &[Entry] {
        self.sessions.get(agent).and_then(|sessions| sessions.get(id)).map_or(&[], Vec::as_slice)
    }

    pub fn sessions(&self) -> impl Iterator<Item = &[Entry]> {
        self.sessions.values().flat_map(BTreeMap::values).map(Vec::as_slice)
    }

    pub fn sessions_mut(&mut self) -> impl Iterator<Item = &mut [Entry]> {
        self.sessions.values_mut().flat_map(BTreeMap::values_mut).map(Vec::as_mut_slice)
    }

    pub fn admit(&mut self, root: &Path, candidate: Candidate) {
        let versions = self.versions_of(&candidate.entry);
        if versions.is_empty() {
            return versions.push(candidate.entry);
        }
        let before = versions.len();
        let discarded = admit(root, versions, candidate);
        self.superseded += versions.len().saturating_sub(before);
        self.discarded.extend(discarded.map(|entry| entry.path));
    }
}

/// Returns the version that is no longer needed, which may be the candidate itself.
fn admit(root: &Path, versions: &mut Vec<Entry>, candidate: Candidate) -> Option<Entry> {
    let Candidate { entry: mut new, extends, succeeds, is_older_version } = candidate;
    let position = |digest: Option<&String>| versions.iter().position(|held| Some(&held.digest) == digest);
    let predecessor = position(succeeds.as_ref());
    let related = match (position(Some(&new.digest)), position(extends.as_ref())) {
        (Some(at), _) => Some((at, Relation::Same)),
        (_, Some(at)) => {
            Some((at, if versions[at].segments == new.segments { Relation::Same } else { Relation::Longer }))
        }
        // A held stream that cannot be read is left alone.
        _ => (versions.iter().map(|held| relation(root, &new, held).unwrap_or(Relation::Diverged)).enumerate()).find(
            |&(at, relation)| match relation {
                Relation::Same => true,
                Relation::Longer => (at == 0 && !is_older_version) || Some(at) == predecessor,
                // A source that shrank is current; a copy elsewhere that lags behind adds nothing.
                Relation::Shorter => predecessor.is_none() && at == 0 && !is_older_version,
                Relation::Diverged => false,
            },
        ),
    };
    let outranks = |new: &Entry, current: &Entry| {
        Recency::of(&new.summary, &new.segments) > Recency::of(&current.summary, &current.segments)
    };
    let takes_over = versions.first().is_none_or(|current| {
        let continues_current = predecessor == Some(0) || matches!(related, Some((0, _)));
        continues_current || (!is_older_version && outranks(&new, current))
    });
    for held in versions.iter_mut() {
        held.seen.retain(|old| !new.seen.iter().any(|seen| seen.plan == old.plan));
    }

    let (kept, discarded) = match related {
        // What only the held stream has must stay, even though the new one goes on further.
        Some((at, Relation::Longer)) if is_poorer(&new, &versions[at]) => (new, None),
        Some((at, relation)) => {
            let mut held = versions.remove(at);
            let is_replaced = match relation {
                Relation::Same if new.digest == held.digest => new.is_compressed() && !held.is_compressed(),
                Relation::Same => !is_poorer(&new, &held) && new.read_at >= held.read_at,
                relation => relation == Relation::Longer,
            };
            if relation == Relation::Same && new.digest == held.digest {
                held.segments.clone_from(&new.segments);
                held.coverage.clone_from(&new.coverage);
                held.depends_on.clone_from(&new.depends_on);
            }
            if is_replaced {
                (absorb(new, &mut held, relation), Some(held))
            } else {
                (absorb(held, &mut new, relation), Some(new))
            }
        }
        None => (new, None),
    };
    let at = if takes_over { 0 } else { versions.len() };
    versions.insert(at, kept);
    discarded
}

/// Whether `new` lacks facts that `held` has, because a store or a base could not be read.
pub fn is_poorer(new: &Entry, held: &Entry) -> bool {
    (new.degraded && !held.degraded) || (held.summary.has_snapshot && !new.summary.has_snapshot)
}

/// Moves the sightings of a stream that goes to the one that stays.
fn absorb(mut kept: Entry, dropped: &mut Entry, relation: Relation) -> Entry {
    let lags = relation != Relation::Same;
    kept.seen.extend(dropped.seen.drain(..).map(|seen| Sighting { partial: seen.partial || lags, ..seen }));
    kept.source_gone &= dropped.source_gone;
    kept
}
