//! The first line of a segment: whose it is, and the header or rewind that it becomes.

use std::ops::ControlFlow;

use asr_core::coverage::Fate;
use asr_core::json::Value;
use asr_core::lines::{self, HeldLine, Line};
use asr_core::record::*;
use asr_core::source::SourceStatus;
use asr_core::{Emitter, Result, anyhow};

use crate::copied_prefix::{self, CopiedPrefix};
use crate::header::{self, IdentityRecovery, ThreadFacts};
use crate::lineage::{self, Start};
use crate::map::{loss, slot};
use crate::native::Native;
use crate::outline::Base;
use crate::rollout::Rollout;
use crate::snapshot::embedded;
use crate::thread::Walk;
use crate::{ancestors, resumed, session_ref};

/// Stops the reading of a file that gives no session.
#[derive(Debug)]
pub enum Refusal {
    Unidentified,
    /// A copy of another thread's rollout, under a new name.
    Duplicate,
}

impl Refusal {
    pub fn status(&self) -> SourceStatus {
        match self {
            Self::Unidentified => SourceStatus::Unidentified,
            Self::Duplicate => SourceStatus::Duplicate,
        }
    }
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Unidentified => {
                "it has no session header on one line of UTF-8 JSON, and no thread index confirms the ID in its name"
            }
            Self::Duplicate => "the rollout of the thread that its header names holds all of it",
        })
    }
}

impl Walk<'_> {
    /// Writes the header or the rewind that opens a segment. Also returns whether that used up the line.
    pub fn first_line(&mut self, index: usize, native: &Native<'_>, out: &mut Emitter<'_>) -> Result<(Start, bool)> {
        let rollout = self.mapper.rollout();
        let is_named = native.is_header() && native.payload.get("id").tag() == rollout.thread;
        let later = if is_named { None } else { self.later_header(rollout) };
        let (header, was_header) = match &later {
            Some(later) => (Some(Native::new(later.line())), false),
            // The path is not identity, so a renamed file is what its header says.
            None if native.is_header() && (is_named || !self.has_begun) => (Some(*native), true),
            None => (None, false),
        };
        let Some(header) = header else {
            return self.without_header(index, native, out).map(|()| (Start::default(), false));
        };

        let named = header.payload.get("id").tag();
        if named != rollout.thread
            && let Some(original) = self.thread.home.segment(named)
        {
            out.depends_on(named);
            if lines::is_prefix(self.thread.home.format, &rollout.source, &original.rollout.source).unwrap_or(false) {
                out.account(&native.line, &["session_meta"], Fate::Joined);
                return Err(anyhow!(Refusal::Duplicate));
            }
        }
        let screened = self.mapper.secrets.screen(&header).map(|json| json.into_document());
        let header =
            screened.as_ref().map_or(header, |screened| Native::new(Line { value: screened.root(), ..header.line }));
        if !self.has_begun {
            self.mapper.facts = ThreadFacts::of(header.payload, header.is_bare() || rollout.is_document());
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
            .map(|base| lineage::resolve(base, thread, &self.mapper.segments[..index], &self.unidentified, home))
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
                Some(self.copied_from(&origin, header))
            }
            _ if self.mapper.facts.is_bare => Some(self.resumed_from(out).unwrap_or_else(Inherits::none)),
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

    /// A fork that was made by copying.
    fn copied_from(&mut self, origin: &str, header: Value<'_>) -> Inherits<'static> {
        let start_ordinal = header.peek("subagent_history_start_ordinal");
        let prefix =
            copied_prefix::find(self.mapper.rollout(), &self.mapper.facts.id, origin, start_ordinal, &self.thread.home);
        self.mark_copied(origin, prefix)
    }

    fn resumed_from(&mut self, out: &mut Emitter<'_>) -> Option<Inherits<'static>> {
        let (origin, prefix) = resumed::origin(self.mapper.rollout(), &self.thread.home)?;
        out.depends_on(&origin);
        Some(self.mark_copied(&origin, Some(prefix)))
    }

    /// Tells the mapper which lines are copies. Without a `prefix` that is unknown.
    fn mark_copied(&mut self, origin: &str, prefix: Option<CopiedPrefix>) -> Inherits<'static> {
        let copied = Inherits { mode: InheritMode::Copied, from: Some(session_ref(origin)), ..Inherits::default() };
        let Some(CopiedPrefix { last, evidence }) = prefix else { return copied };
        let Some(last) = last else { return Inherits::none() };
        self.mapper.copied = Some((last, session_ref(origin)));
        let local_through_id = Some(self.mapper.rollout().record_id(last, slot::MAIN).into());
        Inherits { local_through_id, evidence: Some(evidence), ..copied }
    }

    /// A segment whose header is torn or gone. Its name counts only if the index confirms the thread.
    fn without_header(&mut self, index: usize, native: &Native<'_>, out: &mut Emitter<'_>) -> Result<()> {
        if self.thread.state.as_ref().is_none_or(|state| state.thread.is_none()) {
            // The thread's later segments may still repeat its secrets.
            if index + 1 < self.mapper.segments.len() {
                self.mapper.secrets.inherit(ancestors::secrets_of(&self.mapper.segments[index], &self.thread.home));
            }
            self.unidentified.push(index);
            out.mark_degraded();
            out.account(&native.line, &["(unidentified)"], Fate::Damaged);
            return Err(anyhow!(Refusal::Unidentified));
        }
        let rollout = self.mapper.rollout();
        let recovery =
            IdentityRecovery { basename: rollout.source.plain_name().into(), corroborated_by: "threads".into() };
        let opening: Body<'_> = if self.has_begun {
            SessionInfo { lossy: vec![loss::LINEAGE.into()], ..SessionInfo::default() }.into()
        } else {
            self.mapper.facts = ThreadFacts { id: rollout.thread.clone(), ..ThreadFacts::default() };
            self.mapper.losses.push(loss::LINEAGE);
            let intact = self.thread.home.format.first_line(&rollout.source).ok().flatten();
            let intact = intact.as_ref().map(|held| Native::new(held.line()));
            // Only paginated histories number their lines.
            self.mapper.losses.extend(intact.is_some_and(|line| line.ordinal.is_none()).then_some(loss::EXIT_CODE));
            self.recover_parentage(intact, out);
            self.has_begun = true;
            out.header(&rollout.thread, header::FORMAT, &self.mapper.losses).into()
        };
        self.mapper
            .stamp(native, slot::OPENING)
            .companion()
            .own()
            .write_with(out, opening, |meta| meta.put("identityRecovery", &recovery))?;
        if native.line.damage.is_none() {
            self.mapper
                .stamp(native, slot::GAP)
                .companion()
                .own()
                .write(out, Gap::new(GapReason::Incomplete, "the session header is missing"))?;
        }
        Ok(())
    }

    /// Lineage stays unknown, but a parent's header in the first `intact` line still shows which lines are copies,
    /// and the index whether an agent gave the input, and whose secrets it may repeat.
    fn recover_parentage(&mut self, intact: Option<Native<'_>>, out: &mut Emitter<'_>) {
        let row = self.thread.state.as_ref().and_then(|state| state.thread.as_ref());
        let row = row.map(|row| row.document()).unwrap_or_default();
        let source = embedded(row.root().get("source"));
        self.mapper.facts.is_delegated =
            row.root().get("source").tag().contains("subagent") || source.root().get("internal").exists();
        let origin = intact.filter(Native::is_header).and_then(|parent| parent.payload.peek::<String>("id"));
        if let Some(origin) = &origin {
            self.copied_from(origin, Value::default());
        }
        let spawner = source.root().get("subagent").get("thread_spawn").peek("parent_thread_id");
        let (thread, parents) = (&self.mapper.rollout().thread, origin.into_iter().chain(spawner).collect());
        ancestors::inherit_secrets(thread, parents, &self.thread.home, &mut self.mapper.secrets, out);
    }
}
