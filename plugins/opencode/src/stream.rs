//! Writes the records of rows, and follows what the model holds as messages are compacted and deleted.

use std::path::Path;

use asr_core::coverage::Fate;
use asr_core::json::{Document, Json, SyntaxError, Text, Value};
use asr_core::lines::Line;
use asr_core::record::{Assembly, Body, Compaction, CompactionKind, Envelope, Gap, GapReason, Vendor};
use asr_core::source::SourceStatus;
use asr_core::transcript::{Mark, Transcript};
use asr_core::{Emitter, Result, shape};
use foldhash::{HashMap, HashSet};

use crate::NAMESPACE;
use crate::store::{Failure, Row};

shape! {
    pub struct Position<'a> { table: Text<'a> = "table", id: Option<Text<'a>> = "id", seq: Option<i64> = "seq" }
}

/// A row that was scanned.
pub struct Unit<'r> {
    pub row: &'r Row,
    parsed: Result<Document<'r>, SyntaxError>,
}

impl<'r> Unit<'r> {
    pub fn of(row: &'r Row) -> Self {
        let unit = Self { row, parsed: Document::parse_bytes(&row.data) };
        // Files and events repeat what a database has in columns, and the position has.
        if !row.id.is_empty() {
            let is_key = |member: &Value<'_>| matches!(member.escaped_key(), "id" | "sessionID" | "messageID");
            unit.value().member_values().filter(is_key).for_each(Value::mark_taken);
        }
        unit
    }

    /// Absent if the row is damaged.
    pub fn value(&self) -> Value<'_> {
        self.parsed.as_ref().map(Document::root).unwrap_or_default()
    }

    fn line(&self) -> Line<'_> {
        Line::of_document(&self.row.data, &self.parsed)
    }
}

/// A message that is in the session, as far as it was read.
struct Live {
    id: String,
    /// Its records that the model saw.
    marks: Vec<Mark>,
    /// For a summary, the whole context after it.
    compacted: Option<Vec<Mark>>,
    /// How many records the model held before it.
    held_before: usize,
}

pub struct Stream<'s, 'e> {
    pub out: &'s mut Emitter<'e>,
    pub home: &'s Path,
    pub transcript: Transcript,
    /// What the records of the current message share. Its ID is the message's.
    pub envelope: Envelope<'static>,
    /// Results whose output OpenCode has since hidden from the model: their call IDs, and when.
    pub pruned: Vec<(Mark, Option<Text<'static>>, i64)>,
    live: Vec<Live>,
    places: HashMap<String, usize>,
}

impl<'s, 'e> Stream<'s, 'e> {
    pub fn new(out: &'s mut Emitter<'e>, home: &'s Path) -> Self {
        let (transcript, envelope, pruned, live, places) = Default::default();
        Self { out, home, transcript, envelope, pruned, live, places }
    }

    /// Starts the records of a message.
    pub fn begin(&mut self, row: &Row) {
        let ts = row.created.and_then(asr_core::time::from_millis);
        self.envelope = Envelope { ts, ..Envelope::new(row.id.clone()) };
        self.places.insert(row.id.clone(), self.live.len());
        self.live.push(Live {
            id: row.id.clone(),
            marks: Vec::new(),
            compacted: None,
            held_before: self.transcript.held(),
        });
    }

    /// Starts the records of the session's current state.
    pub fn begin_snapshot(&mut self) {
        self.envelope = Envelope { assembly: Some(Assembly::Snapshot), ..Envelope::new("state") };
    }

    /// An envelope within the current message. `slot` tells it from the message's other records.
    /// The message's time and turn are added on writing.
    pub fn envelope(&self, slot: &[&str]) -> Envelope<'static> {
        let mut id = String::with_capacity(96);
        id.push_str(&self.envelope.id.decode());
        slot.iter().filter(|name| !name.is_empty()).for_each(|name| id.extend(["/", name]));
        let Envelope { inference_id, copied_from, in_context, assembly, .. } = &self.envelope;
        let (inference_id, copied_from, assembly) = (inference_id.clone(), copied_from.clone(), assembly.clone());
        Envelope { inference_id, copied_from, in_context: *in_context, assembly, ..Envelope::new(id) }
    }

    /// Writes a record with what is left of `native`.
    pub fn write<'a>(
        &mut self,
        row: &Row,
        envelope: Envelope<'a>,
        body: impl Into<Body<'a>>,
        native: Value<'_>,
    ) -> Result<Mark> {
        self.write_with(row, envelope, body.into(), |meta| meta.native(native.leftover()))
    }

    /// Writes a record into which `parts` went, with what is left of each.
    pub fn write_joined<'a>(
        &mut self,
        unit: &Unit<'_>,
        envelope: Envelope<'a>,
        body: impl Into<Body<'a>>,
        parts: &[&Unit<'_>],
    ) -> Result<Mark> {
        self.write_with(unit.row, envelope, body.into(), |meta| {
            meta.put("parts", parts.iter().filter_map(|part| part.value().leftover().to_json()).collect::<Vec<_>>());
            meta.native(unit.value().leftover());
        })
    }

    pub fn write_with<'a>(
        &mut self,
        row: &Row,
        envelope: Envelope<'a>,
        body: Body<'a>,
        more: impl Fn(&mut asr_core::Meta<'_>),
    ) -> Result<Mark> {
        let mark = self.transcript.add(&envelope, &body);
        if body.carries_context() && envelope.in_context != Some(false) {
            self.transcript.hold(mark);
            self.live.last_mut().into_iter().for_each(|live| live.marks.push(mark));
        }
        let ts = envelope.ts.or_else(|| self.envelope.ts.as_ref().map(Text::borrowed));
        let turn_id = self.envelope.turn_id.as_ref().map(Text::borrowed);
        self.out.write_with(Envelope { ts, turn_id, ..envelope }, body, |meta| {
            meta.put("position", position(row));
            more(meta);
        })?;
        Ok(mark)
    }

    /// Keeps a value with no standard form whole.
    pub fn vendor(&mut self, row: &Row, slot: &[&str], kind: &str, native: Value<'_>) -> Result<()> {
        let kind = if kind.is_empty() { "unknown" } else { kind };
        let vendor =
            Vendor { kind: format!("{NAMESPACE}/{kind}").into(), native: native.claim().unwrap_or(Json::NULL) };
        self.write(row, Envelope { in_context: None, ..self.envelope(slot) }, vendor, Value::default()).map(drop)
    }

    /// Says what became of a row. A damaged one becomes a gap.
    pub fn account(&mut self, unit: &Unit<'_>, kind: &str, fate: Fate) -> Result<()> {
        let (row, line) = (unit.row, unit.line());
        let gap = match (row.failure.as_deref(), line.damage) {
            (Some(Failure { cause, file }), _) => {
                file.iter().for_each(|file| self.out.notice(file, SourceStatus::Unreadable, cause));
                self.out.mark_degraded();
                let is_too_long = cause.kind() == std::io::ErrorKind::FileTooLarge;
                Gap::new(if is_too_long { GapReason::OverLimit } else { GapReason::Unreadable }, cause.to_string())
            }
            (None, damage) => {
                self.out.count_read(line.bytes);
                let Some(damage) = damage else {
                    self.out.account(&line, &[row.table, kind], fate);
                    return Ok(());
                };
                self.out.gap(&line, damage)
            }
        };
        let envelope = Envelope { in_context: None, copied_from: None, ..self.envelope(&[row.table, &row.id, "gap"]) };
        self.write(row, envelope, gap, Value::default()).map(drop)
    }

    /// The compaction that leaves the messages from `summary_id` on, then those before it from `tail_id` on.
    pub fn compact(
        &mut self,
        summary_id: &str,
        tail_id: Option<&str>,
        keeps_old_summaries: bool,
    ) -> Compaction<'static> {
        let start = self.places.get(summary_id).copied().unwrap_or(self.live.len().saturating_sub(1));
        let (before, summary) = self.live.split_at(start);
        let tail = tail_id.and_then(|id| before.get(*self.places.get(id)?..)).unwrap_or_default();
        let tail = tail.iter().filter(|live| keeps_old_summaries || live.compacted.is_none());
        let context: Vec<_> = summary.iter().chain(tail).flat_map(|live| &live.marks).copied().collect();
        self.transcript.truncate(0);
        context.iter().for_each(|&mark| self.transcript.hold(mark));
        if let Some(last) = self.live.last_mut() {
            last.compacted = Some(context);
        }
        self.transcript.compact(CompactionKind::Summary)
    }

    /// Undoes messages that were deleted.
    pub fn remove(&mut self, ids: &[String]) -> Result<()> {
        let Some(first) = ids.iter().filter_map(|id| self.places.remove(id)).min() else { return Ok(()) };
        let slot = ["removed", &self.live[first].id].join("/");
        let removed: HashSet<_> = ids.iter().collect();
        self.edit(first, |later| later.retain(|live| !removed.contains(&live.id)));
        self.envelope = Envelope::new(slot);
        self.settle(&Row { table: "event", ..Row::default() })
    }

    /// Undoes a message and all later ones. With a part, what the message has before that part stays.
    pub fn revert(&mut self, row: &Row, message_id: &str, part_id: Option<&str>) -> Result<()> {
        let Some(&first) = self.places.get(message_id) else { return Ok(()) };
        let bound = [Some(message_id), part_id].into_iter().flatten().collect::<Vec<_>>().join("/");
        let marks = self.live[first].marks.iter().copied();
        let kept: Vec<_> = marks.filter(|&mark| self.transcript.id(mark) < bound.as_str()).collect();
        self.edit(first, Vec::clear);
        kept.into_iter().for_each(|mark| self.transcript.hold(mark));
        self.settle(row)
    }

    /// Changes the messages from `first` on, and works out again what the model holds.
    fn edit(&mut self, first: usize, change: impl FnOnce(&mut Vec<Live>)) {
        let crosses_summary = self.live[first..].iter().any(|live| live.compacted.is_some());
        let summary_before = || self.live[..first].iter().rposition(|live| live.compacted.is_some());
        let restart = if crosses_summary { summary_before().unwrap_or(0) } else { first };
        self.transcript.truncate(self.live[restart].held_before);
        let mut later = self.live.split_off(first);
        change(&mut later);
        self.live.append(&mut later);
        for (place, live) in self.live.iter_mut().enumerate().skip(restart) {
            self.places.insert(live.id.clone(), place);
            live.held_before = self.transcript.held();
            if live.compacted.is_some() {
                self.transcript.truncate(0);
            }
            live.compacted.as_ref().unwrap_or(&live.marks).iter().for_each(|&mark| self.transcript.hold(mark));
        }
    }

    fn settle(&mut self, row: &Row) -> Result<()> {
        let Some(change) = self.transcript.settle() else { return Ok(()) };
        self.write(row, self.envelope(&["context"]), change, Value::default()).map(drop)
    }
}

pub fn position(row: &Row) -> Position<'_> {
    Position { table: row.table.into(), id: Some(Text::from(&row.id)).filter(|id| !id.is_empty()), seq: row.seq }
}
