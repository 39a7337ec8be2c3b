//! The shape of a stream's history, in a few bytes a record.

use std::ops::Range;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use asr_core::hash::xxh3_64;
use asr_core::json::Text;
use asr_core::record::{Activity, Body, InheritMode, Inherits, Kept, Record, UsageSummary};
use foldhash::HashMap;

use memchr::memmem::Finder;

use crate::stream::RawRecord;

static MEMBERS: LazyLock<[Finder<'static>; 4]> =
    LazyLock::new(|| [r#""inContext":"#, r#""assembly":"#, r#""cost":"#, r#""cumulative":false"#].map(Finder::new));

/// What a record does to the context.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Appends,
    Replaces,
    /// None, but it belongs with what follows it, not with what went before.
    Opens,
    None,
    /// None, and all that it holds is a running total of tokens.
    Gauge,
}

/// Another session's history, up to one of its records.
#[derive(Clone)]
pub struct Base {
    pub session: String,
    pub through_id: Option<String>,
}

impl Base {
    fn of(inherits: &Inherits<'_>) -> Option<Self> {
        let session = inherits.from.as_ref().filter(|_| inherits.mode == InheritMode::Referenced)?.to_string();
        Some(Self { session, through_id: inherits.through_id.as_ref().map(Text::to_string) })
    }
}

enum Target {
    Record(usize),
    Start(Option<Base>),
}

#[derive(Default)]
pub struct Outline {
    /// By `seq`.
    pub effects: Vec<Effect>,
    /// For each record that a compaction keeps by reference, the last compaction that does.
    pub kept_until: HashMap<usize, usize>,
    ids: HashMap<u64, u32>,
    base: Option<Base>,
    rewinds: Vec<(usize, Target)>,
}

/// The records that lead to a point of a stream.
#[derive(Default)]
pub struct Path {
    /// In order, and disjoint.
    stretches: Vec<Range<usize>>,
    /// What comes before them.
    pub base: Option<Base>,
}

impl Path {
    pub fn contains(&self, seq: usize) -> bool {
        self.stretches
            .get(self.stretches.partition_point(|stretch| stretch.end <= seq))
            .is_some_and(|stretch| stretch.start <= seq)
    }

    pub fn backwards(&self) -> impl Iterator<Item = usize> {
        self.stretches.iter().rev().flat_map(|stretch| stretch.clone().rev())
    }
}

impl Outline {
    pub fn add(&mut self, record: &Record<'_>) -> Result<()> {
        let seq = self.effects.len();
        let earlier = |id: &Text<'_>| {
            self.seq_of(&id.decode())
                .with_context(|| format!("record {seq} refers to {id:?}, which no earlier record is"))
        };
        let effect = match &record.body {
            _ if record.is_in_context() => Effect::Appends,
            Body::Session(header) => {
                self.base = header.lineage.as_ref().and_then(|lineage| Base::of(lineage.inherits.as_ref()?));
                Effect::None
            }
            Body::Compaction(compaction) => {
                let references = compaction
                    .replacement
                    .0
                    .iter()
                    .filter_map(|kept| if let Kept::Ref(id) = kept { Some(id) } else { None });
                let kept: Vec<_> = references.map(earlier).collect::<Result<_>>()?;
                self.kept_until.extend(kept.into_iter().map(|kept| (kept, seq)));
                Effect::Replaces
            }
            Body::Rewind(rewind) => {
                let start = || Target::Start(rewind.inherits.as_ref().map_or_else(|| self.base.clone(), Base::of));
                let target = rewind.to.0.as_ref().map(earlier).transpose()?.map_or_else(start, Target::Record);
                self.rewinds.push((seq, target));
                Effect::Opens
            }
            Body::State(state) if state.state == Activity::Running => Effect::Opens,
            _ if record.envelope.assembly.is_some() => Effect::Opens,
            Body::UsageSummary(UsageSummary { cumulative: true, cost: None, .. }) => Effect::Gauge,
            _ => Effect::None,
        };
        self.push(record.envelope.id.decode().as_bytes(), effect)
    }

    /// Adds a record without parsing it, if it is of the commonest types and has no member that could matter.
    pub fn add_plain(&mut self, line: &[u8]) -> Result<bool> {
        let Some((kind, id)) = RawRecord(line).type_and_id().filter(|(_, id)| !id.contains(&b'\\')) else {
            return Ok(false);
        };
        let has = |member: &Finder<'_>| member.find(line).is_some();
        let [in_context, assembly, cost, counted] = &*MEMBERS;
        let effect = match kind {
            b"tool_call" | b"tool_result" if !has(in_context) => Effect::Appends,
            b"inference" if !has(assembly) => Effect::None,
            b"usage_summary" if !has(assembly) && !has(cost) && !has(counted) => Effect::Gauge,
            _ => return Ok(false),
        };
        self.push(id, effect).map(|()| true)
    }

    fn push(&mut self, id: &[u8], effect: Effect) -> Result<()> {
        self.ids.insert(xxh3_64(id), u32::try_from(self.effects.len())?);
        self.effects.push(effect);
        Ok(())
    }

    pub fn seq_of(&self, id: &str) -> Option<usize> {
        self.ids.get(&xxh3_64(id.as_bytes())).map(|&seq| seq as usize)
    }

    /// The path to the end of the stream, or to just after the record `last`.
    pub fn path(&self, last: Option<usize>) -> Path {
        let mut end = last.map_or(self.effects.len(), |last| self.end_of_step(last));
        let mut stretches = Vec::new();
        let base = loop {
            let Some((rewind, target)) = self.rewinds[..self.rewinds.partition_point(|(seq, _)| *seq < end)].last()
            else {
                stretches.push(0..end);
                break self.base.clone();
            };
            stretches.push(*rewind..end);
            match target {
                Target::Record(to) => end = self.end_of_step(*to),
                Target::Start(base) => {
                    stretches.push(0..1);
                    break base.clone();
                }
            }
        };
        stretches.reverse();
        Path { stretches, base }
    }

    /// A rewind names the last context record to keep. The usage and the end of turn after it stay with it.
    fn end_of_step(&self, seq: usize) -> usize {
        seq + 1
            + self
                .effects
                .iter()
                .skip(seq + 1)
                .take_while(|effect| matches!(effect, Effect::None | Effect::Gauge))
                .count()
    }
}
