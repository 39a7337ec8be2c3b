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

impl Fate {
    const ALL: [Self; 5] = [Self::Mapped, Self::Joined, Self::Vendor, Self::Unknown, Self::Damaged];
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
    types: HashMap<String, [(u64, u64); Fate::ALL.len()]>,
    unknown_members: HashMap<(String, String), u64>,
    name: String,
}

impl Tally {
    pub fn add(&mut self, native_type: &[&str], fate: Fate, bytes: u64, line: Value<'_>, kept: &HashSet<String>) {
        self.name.clear();
        for (index, part) in native_type.iter().filter(|part| !part.is_empty()).enumerate() {
            self.name.extend([if index > 0 { "/" } else { "" }, part]);
        }
        let counts = match self.types.get_mut(&self.name) {
            Some(counts) => counts,
            None => {
                if self.types.len() >= MOST_NAMES || self.name.len() > LONGEST_NAME {
                    OTHER_NAMES.clone_into(&mut self.name);
                }
                // Enough for the types of an ordinary session, so that the table is not built four times.
                self.types.reserve(24_usize.saturating_sub(self.types.len()));
                self.types.entry(self.name.clone()).or_default()
            }
        };
        counts[fate as usize].0 += 1;
        counts[fate as usize].1 += bytes;
        if matches!(fate, Fate::Mapped | Fate::Joined) {
            line.leftover().for_each_member(&mut |trail| {
                if !kept.contains(trail.key) {
                    self.add_unknown_member(trail);
                }
            });
        }
    }

    #[cold]
    fn add_unknown_member(&mut self, trail: &Trail<'_>) {
        let mut keys: Vec<_> =
            std::iter::successors(Some(trail), |trail| trail.parent).map(|trail| trail.key).collect();
        keys.reverse();
        let mut key = (self.name.clone(), keys.join("."));
        if key.1.len() > LONGEST_NAME
            || (self.unknown_members.len() >= MOST_NAMES && !self.unknown_members.contains_key(&key))
        {
            OTHER_NAMES.clone_into(&mut key.1);
        }
        *self.unknown_members.entry(key).or_default() += 1;
    }

    pub fn finish(self) -> Coverage {
        let mut rows = Vec::with_capacity(self.types.len());
        for (name, counts) in self.types {
            let seen = Fate::ALL.into_iter().zip(counts).filter(|(_, (lines, _))| *lines > 0);
            rows.extend(seen.map(|(fate, (lines, bytes))| Row(name.clone(), fate, lines, bytes)));
        }
        let members = self.unknown_members.into_iter();
        let mut unknown_members: Vec<_> =
            members.map(|((kind, member), count)| UnknownMember(kind, member, count)).collect();
        rows.sort_unstable();
        unknown_members.sort_unstable();
        Coverage { lines: self.lines_read, bytes: self.bytes_read, rows, unknown_members }
    }
}
