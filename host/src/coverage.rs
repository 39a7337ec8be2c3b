//! What became of every native line, added up over sessions.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use asr_core::coverage::{Coverage, Fate, Row, UnknownMember};
use asr_core::parallel;
use asr_core::record::Summary;
use serde::Serialize;

use crate::archive::Entry;

/// The content of `coverage.json`.
#[derive(Debug, Default, Serialize)]
pub struct CoverageReport {
    pub providers: BTreeMap<String, ProviderCoverage>,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ProviderCoverage {
    pub sessions: u64,
    pub read: Count,
    /// Sessions by the version of the agent that began them.
    pub agent_versions: BTreeMap<String, u64>,
    /// Sessions by the loss that they declare.
    pub losses: BTreeMap<String, u64>,
    pub types: BTreeMap<String, TypeCoverage>,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TypeCoverage {
    /// The provider does not know this type. Its lines are among `vendor`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unknown: bool,
    pub mapped: Count,
    pub joined: Count,
    pub vendor: Count,
    pub damaged: Count,
    /// Occurrences by the path of the member. They are kept in `_meta`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub unknown_members: BTreeMap<String, u64>,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Count {
    pub lines: u64,
    pub bytes: u64,
}

impl Count {
    fn add(&mut self, lines: u64, bytes: u64) {
        *self = Self { lines: self.lines.saturating_add(lines), bytes: self.bytes.saturating_add(bytes) };
    }
}

impl CoverageReport {
    /// The coverage of an archive's streams.
    pub(crate) fn of_entries(entries: &[&Entry], threads: usize) -> Result<Self> {
        let blocks: Vec<_> = entries.chunks(256).collect();
        let report = Mutex::new(Self::default());
        let added = parallel::map(&blocks, threads, |block| {
            let parsed = block.iter().map(|entry| entry.coverage()).collect::<Result<Vec<_>>>()?;
            let mut report = report.lock().unwrap_or_else(PoisonError::into_inner);
            block.iter().zip(&parsed).for_each(|(entry, coverage)| report.add(&entry.agent, &entry.summary, coverage));
            Ok(())
        });
        added.into_iter().collect::<Result<()>>().map(|()| report.into_inner().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn add(&mut self, agent: &str, summary: &Summary, coverage: &Coverage) {
        update(&mut self.providers, agent, |provider| provider.add(summary, coverage));
    }
}

impl ProviderCoverage {
    fn add(&mut self, summary: &Summary, coverage: &Coverage) {
        self.sessions += 1;
        self.read.add(coverage.lines, coverage.bytes);
        if let Some(version) = &summary.agent_version {
            update(&mut self.agent_versions, version, |sessions| *sessions += 1);
        }
        for loss in &summary.lossy {
            update(&mut self.losses, loss, |sessions| *sessions += 1);
        }
        for Row(native_type, fate, lines, bytes) in &coverage.rows {
            update(&mut self.types, native_type, |counts| counts.add(*fate, *lines, *bytes));
        }
        for UnknownMember(native_type, member, count) in &coverage.unknown_members {
            update(&mut self.types, native_type, |counts| {
                update(&mut counts.unknown_members, member, |total| *total = total.saturating_add(*count));
            });
        }
    }
}

impl TypeCoverage {
    fn add(&mut self, fate: Fate, lines: u64, bytes: u64) {
        self.unknown |= fate == Fate::Unknown;
        let count = match fate {
            Fate::Mapped => &mut self.mapped,
            Fate::Joined => &mut self.joined,
            Fate::Vendor | Fate::Unknown => &mut self.vendor,
            Fate::Damaged => &mut self.damaged,
        };
        count.add(lines, bytes);
    }
}

/// Copies `key` only if it is new.
fn update<V: Default>(map: &mut BTreeMap<String, V>, key: &str, change: impl FnOnce(&mut V)) {
    match map.get_mut(key) {
        Some(value) => change(value),
        None => change(map.entry(key.to_owned()).or_default()),
    }
}
