use anyhow::Result;
use asr_core::protocol::{Job, Report};
use asr_core::record::{Record, Summary};

use super::outline::{Effect, Outline, Path};
use crate::Session;
use crate::redact::Redactor;
use crate::stream::{RawRecord, RecordParser};

/// A session up to this size is kept in memory; a larger one is read again for each pass.
const MOST_HELD: usize = 16 << 20;

/// One session's own records, and which of them still stand.
pub struct Transcript<'l> {
    pub session: &'l Session,
    threads: usize,
    redactor: Option<&'l Redactor>,
    held: Option<Vec<u8>>,
    report: Report,
    skips_gauges: bool,
    pub(super) outline: Outline,
    pub(super) path: Path,
}

impl<'l> Transcript<'l> {
    /// Reads the session once, to learn its shape. With a `redactor`, every record that it gives is redacted.
    pub fn read(session: &'l Session, threads: usize, redactor: Option<&'l Redactor>) -> Result<Self> {
        let (mut outline, mut parser) = (Outline::default(), RecordParser::default());
        let mut held = usize::try_from(session.size())
            .ok()
            .filter(|size| *size <= MOST_HELD)
            .map(|size| Vec::with_capacity(size + size / 4));
        let mut report = session.read_raw(Job { threads, ..Job::default() }, &mut |RawRecord(line)| {
            held.take_if(|held| held.len() + line.len() > 2 * MOST_HELD);
            if let Some(held) = &mut held {
                held.extend_from_slice(line);
                held.push(b'\n');
            }
            if outline.add_plain(line)? { Ok(()) } else { parser.parse(line, |record| outline.add(record)) }
        })?;
        if let Some(redactor) = redactor {
            let Summary { title, first_prompt, cwd, .. } = &mut report.summary;
            for text in [title, first_prompt, cwd].into_iter().flatten() {
                *text = redactor.text(text).into_owned();
            }
        }
        Ok(Self { session, threads, redactor, held, report, skips_gauges: false, path: outline.path(None), outline })
    }

    /// Passes over running token totals from now on. They can be half of the records, and add nothing to any total.
    pub fn without_gauges(self) -> Self {
        Self { skips_gauges: true, ..self }
    }

    /// Whether the session has running token totals.
    pub fn has_gauges(&self) -> bool {
        self.outline.effects.contains(&Effect::Gauge)
    }

    pub fn summary(&self) -> &Summary {
        &self.report.summary
    }

    pub fn report(&self) -> &Report {
        &self.report
    }

    /// A source that turned out to hold no session has no records.
    pub fn is_empty(&self) -> bool {
        self.outline.effects.is_empty()
    }

    /// Whether a rewind took the record with this `seq` off the path to the end of the session.
    pub fn is_undone(&self, seq: usize) -> bool {
        !self.path.contains(seq)
    }

    /// The `seq` of the record with this ID.
    pub fn seq_of(&self, id: &str) -> Option<usize> {
        self.outline.seq_of(id)
    }

    /// Calls `visit` with the `seq` of every record and the record, header first.
    pub fn records(&self, visit: impl FnMut(usize, &Record<'_>) -> Result<()>) -> Result<()> {
        self.records_where(|_| true, visit)
    }

    /// Like [`records`](Self::records), without parsing those whose `seq` is not wanted.
    pub fn records_where(
        &self,
        is_wanted: impl Fn(usize) -> bool,
        mut visit: impl FnMut(usize, &Record<'_>) -> Result<()>,
    ) -> Result<()> {
        let (mut parser, mut count) = (RecordParser::default(), 0);
        let mut each = |RawRecord(line): RawRecord<'_>| {
            let seq = count;
            count += 1;
            let effect = self.outline.effects.get(seq);
            if effect.is_none_or(|effect| self.skips_gauges && *effect == Effect::Gauge) || !is_wanted(seq) {
                return Ok(());
            }
            let redacted = self.redactor.map(|redactor| redactor.record(line)).transpose()?.flatten();
            parser.parse(redacted.as_ref().map_or(line, |json| json.as_str().as_bytes()), |record| visit(seq, record))
        };
        let Some(held) = &self.held else {
            return self.session.read_raw(Job { threads: self.threads, ..Job::default() }, &mut each).map(drop);
        };
        let mut start = 0;
        memchr::memchr_iter(b'\n', held)
            .try_for_each(|end| each(RawRecord(&held[std::mem::replace(&mut start, end + 1)..end])))
    }

    /// Reads another session in the same way, keeping at most `allowance` bytes of it, which it uses up.
    pub(super) fn read_ancestor(&self, session: &'l Session, allowance: &mut usize) -> Result<Self> {
        let mut ancestor = Self::read(session, self.threads, self.redactor)?;
        ancestor.held.take_if(|held| held.len() > *allowance);
        *allowance -= ancestor.held.as_ref().map_or(0, Vec::len);
        Ok(ancestor)
    }
}
