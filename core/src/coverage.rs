//! What became of each native line.

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use crate::json::{Trail, Value};

/// Distinct names are counted up to this many per session, so that junk cannot fill memory.
const MOST_NAMES: usize = 500;
const LONGEST_NAME: usize = 120;
const OTHER_NAMES: &str = "(others)";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    /// Became one or more records.
    Mapped,
    /// Went into the record of another line.
    Joined,
    /// A known type with no standard form, kept as a vendor record.
    Vendor,
    /// A type that the provider does not know, kept as a vendor record.
    Unknown,
    /// Kept in a gap.
    Damaged,
}

/// Lines and bytes of one native type with one fate.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Row(pub String, pub Fate, pub u64, pub u64);

/// A native type, a member of it that the provider does not know, and how often it occurred.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct UnknownMember(pub String, pub String, pub u64);

/// One session's lines. `lines` and `bytes` are counted by the reader, and `rows` by the mapping.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Coverage {
    pub lines: u64,
    pub bytes: u64,
    pub rows: Vec<Row>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unknown_members: Vec<UnknownMember>,
}

impl Coverage {
    pub fn check_balance(&self) -> anyhow::Result<()> {
        let add = |(lines, bytes): (u64, u64), row: &Row| (lines.saturating_add(row.2), bytes.saturating_add(row.3));
        let (lines, bytes) = self.rows.iter().fold((0, 0), add);
        anyhow::ensure!(
            (lines, bytes) == (self.lines, self.bytes),
            "it read {} lines ({} bytes) but accounted for {lines} ({bytes} bytes)",
            self.lines,
            self.bytes
        );
        Ok(())
    }
}

/// Builds a [`Coverage`] line by line.
#[derive(Default)]
pub(crate) struct Tally {
    pub lines_read: u64,
    pub bytes_read: u64,
    rows: Vec<Row>,
    unknown_members: HashMap<(String, String), u64>,
}

impl Tally {
    pub fn add(&mut self, native_type: &[&str], fate: Fate, bytes: u64, line: Value<'_>, kept: &HashSet<String>) {
        let parts = native_type.iter().filter(|part| !part.is_empty());
        let length = parts.clone().map(|part| part.len() + 1).sum::<usize>().saturating_sub(1);
        let is_named = |name: &[u8]| {
            let mut rest = name;
            parts.clone().all(|part| {
                let after = rest.strip_prefix(part.as_bytes());
                after
                    .and_then(|after| after.strip_prefix(b"/").or(after.is_empty().then_some(after)))
                    .map(|after| rest = after)
                    .is_some()
            })
        };
        let known =
            self.rows.iter().position(|row| row.0.len() == length && row.1 == fate && is_named(row.0.as_bytes()));
        let index = known.unwrap_or_else(|| self.add_row(parts.copied(), length, fate));
        self.rows[index].2 += 1;
        self.rows[index].3 += bytes;
        if matches!(fate, Fate::Mapped | Fate::Joined) {
            line.leftover().for_each_member(&mut |trail| {
                if !kept.contains(trail.key()) {
                    self.add_unknown_member(index, trail);
                }
            });
        }
    }

    fn add_row<'p>(&mut self, parts: impl Iterator<Item = &'p str>, length: usize, fate: Fate) -> usize {
        /// Enough for the types of an ordinary session.
        const USUAL_ROWS: usize = 16;
        let mut name = String::with_capacity(length.min(LONGEST_NAME));
        if self.rows.len() < MOST_NAMES && length <= LONGEST_NAME {
            name.extend(parts.flat_map(|part| ["/", part]).skip(1));
        } else if let Some(index) = self.rows.iter().position(|row| row.0 == OTHER_NAMES && row.1 == fate) {
            return index;
        } else {
            name.push_str(OTHER_NAMES);
        }
        self.rows.reserve(USUAL_ROWS.saturating_sub(self.rows.len()));
        self.rows.push(Row(name, fate, 0, 0));
        self.rows.len() - 1
    }

    #[cold]
    fn add_unknown_member(&mut self, row: usize, trail: &Trail<'_>) {
        let mut keys: Vec<_> = std::iter::successors(Some(trail), |trail| trail.parent).map(Trail::key).collect();
        keys.reverse();
        let mut key = (self.rows[row].0.clone(), keys.join("."));
        if key.1.len() > LONGEST_NAME
            || (self.unknown_members.len() >= MOST_NAMES && !self.unknown_members.contains_key(&key))
        {
            OTHER_NAMES.clone_into(&mut key.1);
        }
        *self.unknown_members.entry(key).or_default() += 1;
    }

    pub fn finish(self) -> Coverage {
        let mut rows = self.rows;
        let members = self.unknown_members.into_iter();
        let mut unknown_members: Vec<_> =
            members.map(|((kind, member), count)| UnknownMember(kind, member, count)).collect();
        rows.sort_unstable();
        unknown_members.sort_unstable();
        Coverage { lines: self.lines_read, bytes: self.bytes_read, rows, unknown_members }
    }
}
