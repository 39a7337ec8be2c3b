//! Who owns an item that several sessions hold, in stores whose forks copy history without marking it.
//!
//! The owner is the session without fork evidence, then the earliest, then the one with the lowest ID.
//! Everywhere else the item is a copy, which gets `copiedFrom` and is never counted.

use std::hash::Hasher;

use crate::hash::{Hasher64, xxh3_64};
use crate::lines::{LineFormat, is_prefix};
use crate::source::Source;

/// What an item is known by across sessions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(u64);

impl Key {
    /// For a native ID that a copy keeps and that nothing else in the home has.
    #[inline]
    pub fn of_id(id: &str) -> Self {
        Self(xxh3_64(id.as_bytes()))
    }

    /// For an item known only by several facts together, such as its creation time, role, text and usage.
    /// Pass decoded text, since a copy may be escaped differently.
    pub fn of_facts<Fact: AsRef<[u8]>>(facts: impl IntoIterator<Item = Fact>) -> Self {
        let mut hasher = Hasher64::new();
        for fact in facts {
            hasher.write(&(fact.as_ref().len() as u64).to_le_bytes());
            hasher.write(fact.as_ref());
        }
        Self(hasher.finish())
    }
}

impl From<Key> for u64 {
    fn from(key: Key) -> Self {
        key.0
    }
}

/// A session and the items in it.
#[derive(Clone, Debug, Default)]
pub struct Holder {
    pub session_id: String,
    /// 0 without fork evidence, else 1. Where the chain of parents is known, its length.
    pub fork_depth: u32,
    /// In any unit. A session of unknown age comes after all others.
    pub started: Option<i64>,
    pub keys: Vec<Key>,
}

/// The owners of the items that more than one session holds. Items that only one holds take no memory.
#[derive(Debug, Default)]
pub struct Owners {
    /// In order of precedence.
    sessions: Vec<String>,
    /// Sorted by key, with an index into `sessions`.
    shared: Vec<(Key, u32)>,
}

impl Owners {
    /// The order of `holders` does not matter.
    pub fn among(holders: impl IntoIterator<Item = Holder>) -> Self {
        let mut holders: Vec<_> = holders.into_iter().collect();
        holders.sort_by_cached_key(|holder| {
            (holder.fork_depth, holder.started.unwrap_or(i64::MAX), holder.session_id.clone())
        });
        let (mut sessions, mut held) = (Vec::new(), Vec::new());
        for (rank, holder) in (0_u32..).zip(holders) {
            held.extend(holder.keys.into_iter().map(|key| (key, rank)));
            sessions.push(holder.session_id);
        }
        held.sort_unstable();
        held.dedup();
        let runs = held.chunk_by(|left, right| left.0 == right.0);
        Self { sessions, shared: runs.filter(|run| run.len() > 1).map(|run| run[0]).collect() }
    }

    /// The session that owns the item, unless that is `session_id` itself or no two sessions hold it.
    #[inline]
    pub fn other_than(&self, session_id: &str, key: Key) -> Option<&str> {
        let at = self.shared.binary_search_by_key(&key, |&(key, _)| key).ok()?;
        Some(self.sessions[self.shared[at].1 as usize].as_str()).filter(|&owner| owner != session_id)
    }

    /// The session that one with these `keys`, in order, was forked from: the owner of its last copy.
    pub fn origin_of(&self, session_id: &str, keys: &[Key]) -> Option<&str> {
        keys.iter().rev().find_map(|&key| self.other_than(session_id, key))
    }
}

/// Sorts `files` by session, and drops each whose lines are the first lines of another file of its session.
/// `absorb` sees the file that stays and the one that goes. Files that have diverged all stay, the largest first.
pub fn without_duplicates<File>(
    mut files: Vec<File>,
    identify: impl Fn(&File) -> (&str, &Source),
    format: LineFormat,
    mut absorb: impl FnMut(&mut File, File),
) -> Vec<File> {
    files.sort_by(|left, right| {
        let ((left_id, left), (right_id, right)) = (identify(left), identify(right));
        left_id.cmp(right_id).then(right.size.cmp(&left.size)).then_with(|| left.path.cmp(&right.path))
    });
    let starts = |short: &File, long: &File| is_prefix(format, identify(short).1, identify(long).1).unwrap_or(false);
    let mut kept: Vec<File> = Vec::with_capacity(files.len());
    'files: for mut file in files {
        for earlier in kept.iter_mut().rev() {
            if identify(earlier).0 != identify(&file).0 {
                break;
            }
            if !starts(&file, earlier) {
                // A compressed file can be the smaller and still hold more.
                if !starts(earlier, &file) {
                    continue;
                }
                std::mem::swap(earlier, &mut file);
            }
            absorb(earlier, file);
            continue 'files;
        }
        kept.push(file);
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holder(session_id: &str, fork_depth: u32, started: Option<i64>, items: &str) -> Holder {
        Holder { session_id: session_id.into(), fork_depth, started, keys: items.split(' ').map(Key::of_id).collect() }
    }

    #[test]
    fn no_fork_evidence_wins_then_the_earliest_then_the_lowest_id() {
        let holders = [
            holder("a", 1, Some(1), "evidence own own"),
            holder("b", 0, None, "time"),
            holder("d", 0, Some(5), "evidence time id"),
            holder("c", 0, Some(5), "id"),
        ];
        let owners = Owners::among(holders.clone());
        let owner = |session, item| owners.other_than(session, Key::of_id(item));
        assert_eq!([owner("a", "evidence"), owner("b", "time"), owner("d", "id")], [Some("d"), Some("d"), Some("c")]);
        assert_eq!([owner("a", "own"), owner("d", "time"), owner("c", "id")], [None; 3]);
        assert_eq!(owners.origin_of("a", &holders[0].keys), Some("d"));
        assert_eq!(owners.origin_of("c", &holders[3].keys), None);
    }

    #[test]
    fn facts_do_not_run_together() {
        assert_ne!(Key::of_facts(["ab", "c"]), Key::of_facts(["a", "bc"]));
    }
}
