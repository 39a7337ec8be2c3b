//! Replays a session's files: the operations on its list of messages, and its metadata.

use asr_core::coverage::Fate;
use asr_core::json::{Document, Kind, Text, Value};
use asr_core::lines::{self, HeldLine, Line};
use asr_core::record::{Assembly, CompactionKind, Envelope, Gap, GapReason, Project, SessionInfo, TitleSource, Vendor};
use asr_core::source::SourceStatus;
use asr_core::transcript::Mark;
use asr_core::{Emitter, Result};
use foldhash::{HashMap, HashSet};

use crate::chat::{self, Chat};
use crate::copies::Forks;
use crate::discover::Session;
use crate::list::{List, Print};
use crate::stream::{Position, Stream};
use crate::usage::Unmetered;
use crate::{NAMESPACE, document, parts};

pub struct Log<'s> {
    pub session: &'s Session,
    pub forks: Option<&'s Forks>,
    pub stream: Stream,
    pub list: List,
    pub is_subagent: bool,
    /// The summary of a compaction whose removals are still to come.
    pub summary: Option<Text<'static>>,
    /// The CLI is writing earlier history again under new IDs.
    pub is_replaying: bool,
    pub unmetered: Option<Unmetered>,
    /// The first record of each text, to find what a replayed message repeats.
    pub texts: HashMap<Print, Mark>,
    /// Calls by their message and ID. The latest call of an ID is also under no message.
    pub calls: HashMap<(Option<usize>, Print), usize>,
    /// Long strings that a leftover holds already.
    pub kept_strings: HashSet<Print>,
    /// A user's text, which is only known to be a prompt once the next line is.
    held: Option<HeldLine>,
}

impl<'s> Log<'s> {
    pub fn new(session: &'s Session, forks: Option<&'s Forks>) -> Self {
        let (stream, list, texts, calls, kept_strings) = Default::default();
        let (summary, unmetered, held) = (None, None, None);
        let (is_subagent, is_replaying) = (false, false);
        Self {
            session,
            forks,
            stream,
            list,
            is_subagent,
            summary,
            is_replaying,
            unmetered,
            texts,
            calls,
            kept_strings,
            held,
        }
    }

    pub fn read(&mut self, chat: &Chat, file: Option<usize>, out: &mut Emitter<'_>) -> Result<()> {
        self.stream.position = Position { file: file.map(|file| file as u64), ..Position::default() };
        self.is_subagent = self.session.parent.is_some();
        self.list.clear();
        let failure = if chat.is_document {
            // Not a segment: a document is rewritten as it grows, so only its records show that it did.
            match lines::read_whole(&chat.source, out.max_line()) {
                Ok(bytes) => self.document(&bytes, out).map(|()| None)?,
                Err(error) => Some(error).inspect(|error| out.notice(&chat.source, SourceStatus::Unreadable, error)),
            }
        } else {
            let name = chat.source.plain_name();
            let segment = file.filter(|&file| file > 1).map_or(name.clone(), |file| format!("{name}#{file}"));
            let failure = out.read_lines(&chat.source, &segment, chat::is_line, |out, line| self.next(line, out))?;
            self.release(Value::default(), out)?;
            failure
        };
        if let Some(error) = failure {
            self.note(out, "unreadable", Gap::new(GapReason::Unreadable, error.to_string()))?;
        }
        Ok(())
    }

    pub fn finish(mut self, out: &mut Emitter<'_>) -> Result<()> {
        self.flush_unmetered(out)?;
        self.settle("end", out)?;
        // Carries the last `lastUpdated`, which moves to the next record when the log grows.
        self.stream.write(out, "updated", &snapshot(), SessionInfo::default(), Value::default()).map(drop)
    }

    fn next(&mut self, line: Line<'_>, out: &mut Emitter<'_>) -> Result<()> {
        self.release(line.value, out)?;
        let is_user = line.value.get("type").tag() == "user";
        if is_user && !parts::of(line.value.get("content")).all(parts::is_result) {
            self.held = Some(line.hold());
            return Ok(());
        }
        self.stream.position = self.stream.position.at(line.place);
        self.line(line, Value::default(), out)
    }

    fn release(&mut self, next: Value<'_>, out: &mut Emitter<'_>) -> Result<()> {
        let Some(held) = self.held.take() else { return Ok(()) };
        self.stream.position = self.stream.position.at(held.line().place);
        self.line(held.line(), next, out)
    }

    fn document(&mut self, bytes: &[u8], out: &mut Emitter<'_>) -> Result<()> {
        let (parsed, salvaged);
        let (whole, pieces) = match Document::parse_bytes(bytes) {
            Ok(whole) => (whole, Vec::new()),
            Err(_) => document::salvage(bytes),
        };
        let whole = whole.root();
        parsed = pieces.iter().map(|piece| Document::parse_bytes(piece)).collect::<Vec<_>>();
        salvaged = pieces.iter().zip(&parsed).map(|(piece, parsed)| Line::of_document(piece, parsed));
        let as_line =
            |value| Line { place: Default::default(), bytes: Value::raw(value).len() as u64, value, damage: None };

        self.is_subagent |= whole.get("kind").tag() == "subagent";
        let messages = whole.get("messages");
        let mut lines = messages.items().map(as_line).chain(salvaged).zip(0..).peekable();
        while let Some((line, index)) = lines.next() {
            self.stream.position.index = Some(index);
            out.count_read(line.bytes);
            self.line(line, lines.peek().map(|(next, _)| next.value).unwrap_or_default(), out)?;
        }
        self.flush_unmetered(out)?;
        self.stream.position.index = None;
        if whole.exists() {
            let header = Line { bytes: (whole.raw().len() - messages.raw().len()) as u64, ..as_line(whole) };
            if messages.kind() == Kind::Array {
                messages.mark_taken();
            }
            self.metadata(whole, &snapshot(), out)?;
            out.count_read(header.bytes);
            out.account(&header, &["header"], Fate::Mapped);
            self.stream.take_kept(whole);
        }
        Ok(())
    }

    fn line(&mut self, line: Line<'_>, next: Value<'_>, out: &mut Emitter<'_>) -> Result<()> {
        if let Some(damage) = line.damage {
            let gap = out.gap(&line, damage);
            return self.note(out, "gap", gap);
        }
        let value = line.value;
        let (set, patch, rewind) = (value.get("$set"), value.get("$patch"), value.get("$rewindTo"));
        let (kind, fate) = if rewind.kind() == Kind::String {
            self.list.rewind_to(rewind.tag());
            self.settle_with("context", value, out)?;
            ("$rewindTo", Fate::Mapped)
        } else if patch.kind() == Kind::Object {
            self.patch(patch, out)?;
            ("$patch", Fate::Mapped)
        } else if set.kind() == Kind::Object {
            ("$set", self.set(set, out)?)
        } else if chat::is_message(value) {
            self.settle("before", out)?;
            let fate = self.message(value, next, out)?;
            self.settle("context", out)?;
            (value.get("type").tag(), fate)
        } else if value.get("sessionId").exists() {
            ("header", self.set(value, out)?)
        } else {
            ("unknown", Fate::Unknown)
        };
        out.account(&line, &[kind], fate);
        self.stream.take_kept(value);
        if out.need().includes_conversation()
            && let Some(native) = value.leftover().to_json()
        {
            let kind = if fate == Fate::Unknown { "unknown" } else { "remainder" };
            self.note(out, "native", Vendor { kind: format!("{NAMESPACE}/{kind}").into(), native })?;
        }
        Ok(())
    }

    /// A header, or a change of its members.
    fn set(&mut self, set: Value<'_>, out: &mut Emitter<'_>) -> Result<Fate> {
        self.is_subagent |= set.get("kind").tag() == "subagent";
        self.is_replaying = false;
        self.stream.updates.extend(set.take("lastUpdated").map(Text::into_owned));
        let messages = set.get("messages");
        if messages.kind() == Kind::Array {
            self.list.clear();
            let following = messages.items().skip(1).chain([Value::default()]);
            for ((message, next), index) in messages.items().zip(following).zip(0..) {
                self.stream.position.index = Some(index);
                if chat::is_message(message) {
                    self.message(message, next, out)?;
                }
            }
            self.stream.position.index = None;
            // A resume first resets the list to the session context, and only then restores the rest.
            if messages.items().nth(1).is_some() {
                self.end_edit(Value::default(), out)?;
            }
        }
        let has_news =
            set.member_values().any(|member| !["lastUpdated", "messages", "sessionId"].contains(&member.escaped_key()));
        if !has_news {
            self.take_own_id(set);
            if messages.raw() == "[]" {
                messages.mark_taken();
            }
            return Ok(if messages.exists() { Fate::Mapped } else { Fate::Joined });
        }
        self.metadata(set, &Envelope::default(), out).map(|()| Fate::Mapped)
    }

    fn metadata(&mut self, members: Value<'_>, envelope: &Envelope<'_>, out: &mut Emitter<'_>) -> Result<()> {
        self.take_own_id(members);
        // A subagent's summary is its answer.
        let title = if self.is_subagent { None } else { members.take("summary") };
        let project = Project { id: members.take("projectHash"), ..Project::default() }.non_empty();
        let title_source = title.as_ref().map(|_| TitleSource::Model);
        let info = SessionInfo { title, title_source, project, ..SessionInfo::default() };
        self.stream.write(out, "info", envelope, info, members).map(drop)
    }

    fn take_own_id(&self, members: Value<'_>) {
        if members.get("sessionId").string().is_some_and(|id| id == self.session.id) {
            members.get("sessionId").mark_taken();
        }
    }

    fn patch(&mut self, patch: Value<'_>, out: &mut Emitter<'_>) -> Result<()> {
        for (update, index) in patch.get("updates").items().chain([patch]).zip(0..) {
            self.stream.position.index = Some(index);
            self.update(update, out)?;
        }
        self.stream.position.index = None;
        self.list.remove(patch.get("removeIds").items().map(Value::tag));
        for moved in self.list.remove(patch.get("orderIds").items().map(Value::tag)) {
            self.list.push(moved);
        }
        self.end_edit(patch, out)
    }

    /// Writes what an edit of the list did to the context. After a summary, that is a compaction.
    fn end_edit(&mut self, native: Value<'_>, out: &mut Emitter<'_>) -> Result<()> {
        self.is_replaying = false;
        let Some(summary) = self.summary.take() else { return self.settle_with("context", native, out) };
        self.list.apply(&mut self.stream.transcript);
        let mut compaction = self.stream.transcript.compact(CompactionKind::Summary);
        compaction.summary = Some(summary);
        self.stream.write(out, "context", &Envelope::default(), compaction, native).map(drop)
    }

    fn settle(&mut self, slot: &'static str, out: &mut Emitter<'_>) -> Result<()> {
        self.settle_with(slot, Value::default(), out)
    }

    fn settle_with(&mut self, slot: &'static str, native: Value<'_>, out: &mut Emitter<'_>) -> Result<()> {
        self.list.apply(&mut self.stream.transcript);
        let Some(change) = self.stream.transcript.settle() else { return Ok(()) };
        self.stream.write(out, slot, &Envelope::default(), change, native).map(drop)
    }

    fn note<'a>(
        &mut self,
        out: &mut Emitter<'_>,
        slot: &'static str,
        body: impl Into<asr_core::record::Body<'a>>,
    ) -> Result<()> {
        self.stream.write(out, slot, &Envelope::default(), body, Value::default()).map(drop)
    }
}

fn snapshot() -> Envelope<'static> {
    Envelope { assembly: Some(Assembly::Snapshot), ..Envelope::default() }
}
