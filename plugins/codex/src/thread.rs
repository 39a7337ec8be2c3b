//! Converting one thread: its identity, then each segment from where it starts, then its current state.

use std::ops::ControlFlow;
use std::sync::Arc;

use asr_core::coverage::Fate;
use asr_core::json::{Document, Value};
use asr_core::lines::{HeldLine, Line, Place, ReadError};
use asr_core::record::*;
use asr_core::source::SourceStatus;
use asr_core::{Emitter, Need, Result, anyhow};

use crate::header::{self, IdentityRecovery, ThreadFacts};
use crate::home::{Home, Segment};
use crate::lineage::{self, Start};
use crate::lookahead::Lookahead;
use crate::map::{Mapper, loss, slot};
use crate::native::{Native, is_conversation, is_record};
use crate::outline::Base;
use crate::rollout::{Rollout, ids_in_name};
use crate::stores::ThreadState;
use crate::{ancestors, copied_prefix, session_ref, snapshot};

/// The plan for one session.
pub struct Thread {
    pub(crate) home: Arc<Home>,
    /// The first segment, if it is there, then the reverts by ID.
    pub(crate) segments: Vec<Arc<Segment>>,
    pub(crate) state: Option<Arc<ThreadState>>,
}

impl Thread {
    pub(crate) fn convert(&self, out: &mut Emitter<'_>) -> Result<()> {
        let mut segments = self.segments.clone();
        let is_order_certain = lineage::order(&mut segments, &self.home);
        let mut walk =
            Walk { thread: self, mapper: Mapper::new(&segments), is_order_certain, has_begun: false, ends: Vec::new() };
        for index in 0..segments.len() {
            walk.segment(index, out)?;
        }
        if walk.has_begun { walk.current_state(out) } else { Ok(()) }
    }
}

struct Walk<'w> {
    thread: &'w Thread,
    mapper: Mapper<'w>,
    is_order_certain: bool,
    /// The header has been written.
    has_begun: bool,
    /// The context at the end of each segment so far.
    ends: Vec<Start>,
}

/// Stops the reading of a file that belongs to no thread we can name.
#[derive(Debug)]
struct Unidentified;

impl std::fmt::Display for Unidentified {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("it has no whole session header, and no thread index confirms the ID in its name")
    }
}

impl<'w> Walk<'w> {
    fn segment(&mut self, index: usize, out: &mut Emitter<'_>) -> Result<()> {
        let rollout = self.mapper.enter_segment(index);
        out.skip_lines((out.need() == Need::Usage && self.is_worth_skipping_in(rollout)).then_some(is_conversation));
        let (mut lookahead, mut start, mut last_line) = (Lookahead::default(), None, 0);
        let each_line = |out: &mut Emitter<'_>, line: Line<'_>| {
            let native = Native::new(line);
            last_line = line.place.line;
            if start.is_none() {
                let (found, was_header) = self.first_line(index, &native, out)?;
                start = Some(found);
                if was_header {
                    return Ok(());
                }
            }
            lookahead.push(&native, |native, later| self.mapper.line(native, later, out))
        };
        let read = if rollout.is_document() {
            read_document(rollout, out, each_line)
        } else {
            out.read_lines(&rollout.source, &rollout.id, is_record, each_line)
        };
        let failure = match read {
            Err(error) if error.is::<Unidentified>() => {
                out.notice(&rollout.source, SourceStatus::Unidentified, error);
                return Ok(());
            }
            read => read?,
        };
        lookahead.finish(|native, later| self.mapper.line(native, later, out))?;
        self.mapper.flush_waiting(out)?;
        match failure {
            Some(error) if self.has_begun => {
                let id = rollout.record_id(Place { line: last_line + 1, piece: 0 }, slot::GAP);
                out.write(
                    Envelope::new(id),
                    Gap::new(GapReason::Unreadable, format!("rollout {} cannot be read on: {error}", rollout.id)),
                )?;
            }
            None if start.is_none() => out.notice(&rollout.source, SourceStatus::Empty, ""),
            _ => {}
        }
        let own = self.mapper.history.tip;
        self.ends.resize(index, Start::default());
        self.ends.push(Start {
            own,
            inherits: start.and_then(|start| start.inherits).filter(|_| own.is_none()),
            ..Start::default()
        });
        Ok(())
    }

    /// Usage is counted without the conversation, except where a base may be missing and only the model's first
    /// output tells an inherited total from a new one.
    fn is_worth_skipping_in(&self, rollout: &Rollout) -> bool {
        const SMALLEST: u64 = 64 << 10;
        let header = || self.thread.home.format.first_line(&rollout.source).ok().flatten();
        rollout.source.size >= SMALLEST
            && !rollout.is_revert()
            && header().is_some_and(|header| Base::of(Native::new(header.line()).payload).is_none())
    }

    /// Writes the header or the rewind that opens a segment. Also returns whether that used up the line.
    fn first_line(&mut self, index: usize, native: &Native<'_>, out: &mut Emitter<'_>) -> Result<(Start, bool)> {
        let rollout = self.mapper.rollout();
        let is_named = native.is_header() && native.payload.get("id").tag() == rollout.thread;
        let later = if is_named { None } else { self.later_header(rollout) };
        let (header, was_header) = match &later {
            Some(later) => (Some(Native::new(later.line())), false),
            // The path is not identity, so a renamed file is what its header says.
            None if native.is_header() && (is_named || !self.has_begun) => (Some(*native), true),
            None => (None, false),
        };
        let Some(header) = header else { return self.without_header(native, out).map(|()| (Start::default(), false)) };

        let screened = self.mapper.secrets.screen(&header).map(|json| json.into_document());
        let header =
            screened.as_ref().map_or(header, |screened| Native::new(Line { value: screened.root(), ..header.line }));
        if !self.has_begun {
            self.mapper.facts = ThreadFacts::of(
                header.payload,
                header.payload.raw().len() == header.line.value.raw().len() || rollout.is_document(),
            );
        }
        let start = self.start(index, header.payload, out);
        if self.has_begun {
            // The revert's header repeats the thread's; its base and whatever else it says stay with the rewind.
            let slot = if was_header { slot::MAIN } else { slot::OPENING };
            self.mapper.stamp(&header, slot).write(out, self.mapper.rewind_to(&start))?;
            header.payload.mark_taken();
            if was_header {
                out.account(&header.line, &["session_meta"], Fate::Mapped);
            }
        } else {
            self.write_header(&header, was_header, &start, out)?;
        }
        self.mapper.begin_at(&start);
        if let Some(cause) = &start.missing {
            out.mark_degraded();
            self.mapper
                .stamp(&header, slot::GAP)
                .companion()
                .own()
                .write(out, Gap::new(GapReason::MissingBase, cause))?;
        }
        if start.is_ambiguous {
            self.mapper.declare(loss::LINEAGE, &header, out)?;
        }
        Ok((start, was_header))
    }

    /// The thread's own header, where something else stands before it.
    fn later_header(&self, rollout: &Rollout) -> Option<HeldLine> {
        let (mut found, mut seen) = (None, 0);
        self.thread.home.skim(rollout, |native| {
            found =
                (native.is_header() && native.payload.get("id").tag() == rollout.thread).then(|| native.line.hold());
            seen += 1;
            if found.is_some() || seen >= 4 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        found
    }

    fn start(&mut self, index: usize, header: Value<'_>, out: &mut Emitter<'_>) -> Start {
        let (home, thread) = (&self.thread.home, &self.mapper.rollout().thread);
        let mut start = Base::of(header)
            .map(|base| lineage::resolve(base, thread, &self.mapper.segments[..index], home))
            .unwrap_or_default();
        if index == 0 && self.mapper.rollout().is_revert() {
            start.missing.get_or_insert_with(|| "the thread's first rollout is not in this home".into());
        }
        if let Some(inherits @ Inherits { from: None, .. }) = &mut start.inherits {
            inherits.from = header.get("forked_from_id").string().map(|origin| session_ref(&origin));
        }
        start.consulted.iter().filter(|other| *other != thread).for_each(|other| out.depends_on(other));
        if out.need().includes_conversation() {
            if !self.has_begun || start.inherits.is_some() {
                ancestors::inherit_secrets(
                    thread,
                    ancestors::parents(header, home),
                    home,
                    &mut self.mapper.secrets,
                    out,
                );
            }
            self.mapper.secrets.drain_new().iter().for_each(|secret| out.withhold(secret));
        }
        start
    }

    fn write_header(
        &mut self,
        native: &Native<'_>,
        is_first: bool,
        start: &Start,
        out: &mut Emitter<'_>,
    ) -> Result<()> {
        let (rollout, header) = (self.mapper.rollout(), native.payload);
        let inherits = match header.get("forked_from_id").string() {
            _ if start.inherits.is_some() => start.inherits.clone(),
            _ if start.missing.is_some() => None,
            Some(origin) if !rollout.is_revert() && !header.get("history_base").exists() => {
                self.copied_from(&origin, header)
            }
            _ => Some(Inherits::none()),
        };
        let is_paginated = header.get("history_mode").tag() == "paginated";
        let is_boundary_unknown = inherits
            .as_ref()
            .is_none_or(|inherits| inherits.mode == InheritMode::Copied && inherits.evidence.is_none());
        let losses = [
            (!is_paginated, loss::EXIT_CODE),
            (!self.is_order_certain, loss::ORDER),
            (is_boundary_unknown || start.is_ambiguous, loss::LINEAGE),
        ];
        self.mapper.losses.extend(losses.into_iter().filter_map(|(applies, loss)| applies.then_some(loss)));
        self.mapper.inherits = inherits.as_ref().is_some_and(|inherits| inherits.mode == InheritMode::Referenced);

        let facts = &self.mapper.facts;
        let session =
            header::session(out.header(&facts.id, header::FORMAT, &self.mapper.losses), header, facts, inherits);
        let destinations = header::destinations(header);
        self.has_begun = true;
        let stamp = self.mapper.stamp(native, if is_first { slot::MAIN } else { slot::OPENING }).own();
        // A header that stands further on is accounted for when its turn comes.
        if is_first {
            out.account(&native.line, &["session_meta"], Fate::Mapped);
        }
        stamp.write_with(out, session, destinations)
    }

    /// A fork that was made by copying. Marks the copied lines for the mapper.
    fn copied_from(&mut self, origin: &str, header: Value<'_>) -> Option<Inherits<'static>> {
        let rollout = self.mapper.rollout();
        let copied = Inherits { mode: InheritMode::Copied, from: Some(session_ref(origin)), ..Inherits::default() };
        let start_ordinal = header.peek("subagent_history_start_ordinal");
        let Some(prefix) =
            copied_prefix::find(rollout, &self.mapper.facts.id, origin, start_ordinal, &self.thread.home)
        else {
            return Some(copied);
        };
        let Some(last) = prefix.last else { return Some(Inherits::none()) };
        self.mapper.copied = Some((last, session_ref(origin)));
        let evidence = if prefix.evidence == Evidence::Derived { Evidence::Derived } else { Evidence::NativeStructure };
        Some(Inherits {
            local_through_id: Some(rollout.record_id(last, slot::MAIN).into()),
            evidence: Some(evidence),
            ..copied
        })
    }

    /// A segment whose header is torn or gone. Its name counts only if something else confirms the thread.
    fn without_header(&mut self, native: &Native<'_>, out: &mut Emitter<'_>) -> Result<()> {
        if self.has_begun {
            self.mapper.declare(loss::LINEAGE, native, out)?;
        } else {
            let rollout = self.mapper.rollout();
            let Some(witness) = self.witness() else {
                out.account(&native.line, &["(unidentified)"], Fate::Damaged);
                return Err(anyhow!(Unidentified));
            };
            self.mapper.facts = ThreadFacts { id: rollout.thread.clone(), ..ThreadFacts::default() };
            self.mapper.losses.push(loss::LINEAGE);
            self.recover_parentage(out);
            let recovery =
                IdentityRecovery { basename: rollout.source.plain_name().into(), corroborated_by: witness.into() };
            let session = out.header(&rollout.thread, header::FORMAT, &self.mapper.losses);
            self.has_begun = true;
            self.mapper
                .stamp(native, slot::OPENING)
                .companion()
                .own()
                .write_with(out, session, |meta| meta.put("identityRecovery", &recovery))?;
        }
        if native.line.damage.is_none() {
            self.mapper
                .stamp(native, slot::GAP)
                .companion()
                .own()
                .write(out, Gap::new(GapReason::Incomplete, "the session header is missing"))?;
        }
        Ok(())
    }

    fn witness(&self) -> Option<&'static str> {
        if self.thread.state.as_ref().is_some_and(|state| state.thread.is_some()) {
            return Some("threads");
        }
        let has_header = |segment: &Arc<Segment>| self.later_header(&segment.rollout).is_some();
        self.mapper.segments.iter().any(has_header).then_some("segment")
    }

    /// Lineage stays unknown, but a parent's header inside the file still shows which lines are copies,
    /// and the index whether a person or an agent gave the input.
    fn recover_parentage(&mut self, out: &mut Emitter<'_>) {
        let (rollout, home) = (self.mapper.rollout(), &self.thread.home);
        let row = self
            .thread
            .state
            .as_ref()
            .and_then(|state| state.thread.as_ref())
            .map(|row| row.document())
            .unwrap_or_default();
        self.mapper.facts.is_delegated = row.root().get("source").tag().contains("subagent");
        let Ok(Some(first)) = home.format.first_line(&rollout.source) else { return };
        let parent = Native::new(first.line());
        if let Some(origin) = parent.payload.peek::<String>("id").filter(|_| parent.is_header()) {
            self.copied_from(&origin, Value::default());
            ancestors::inherit_secrets(&rollout.thread, vec![origin], home, &mut self.mapper.secrets, out);
        }
    }

    fn current_state(&mut self, out: &mut Emitter<'_>) -> Result<()> {
        if self.thread.home.has_broken_store {
            out.mark_degraded();
            out.write(
                Envelope::new("state:unavailable"),
                SessionInfo { lossy: vec![loss::CURRENT_STATE.into()], ..SessionInfo::default() },
            )?;
        }
        let Some(state) = &self.thread.state else { return Ok(()) };
        let live = state
            .rollout_name()
            .and_then(ids_in_name)
            .and_then(|(_, id)| self.mapper.segments.iter().position(|segment| segment.rollout.id == id));
        if let Some(end) = live.filter(|live| live + 1 < self.ends.len()).map(|live| &self.ends[live]) {
            out.write(snapshot::envelope("live"), self.mapper.rewind_to(end))?;
        }
        snapshot::write(state, out)
    }
}

/// Reads the earliest generation as if it were lines: the header, then each item.
fn read_document(
    rollout: &Rollout,
    out: &mut Emitter<'_>,
    mut each_line: impl FnMut(&mut Emitter<'_>, Line<'_>) -> Result<()>,
) -> Result<Option<ReadError>> {
    let bytes = match out.read_whole(&rollout.source, &rollout.id) {
        Ok(bytes) => bytes,
        Err(error) => return Ok(Some(error)),
    };
    let document = Document::parse_bytes(&bytes).map_err(|error| anyhow!(Unidentified).context(error))?;
    let items = document.root().get("items");
    for (value, number) in std::iter::once(document.root()).chain(items.items()).zip(1..) {
        if number == 1 && items.kind() == asr_core::json::Kind::Array {
            items.mark_taken();
        }
        let length = value.raw().len() - if number == 1 { items.raw().len() } else { 0 };
        out.count_read(length as u64);
        each_line(out, Line { place: Place { line: number, piece: 0 }, bytes: length as u64, value, damage: None })?;
    }
    Ok(None)
}
