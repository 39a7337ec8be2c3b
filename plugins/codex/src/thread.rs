//! Converting one thread: its identity, then each segment from where it starts, then its current state.

use std::sync::Arc;

use asr_core::json::Document;
use asr_core::lines::{Line, Place, ReadError};
use asr_core::record::*;
use asr_core::source::SourceStatus;
use asr_core::{Emitter, Need, Result, anyhow};

use crate::home::{Home, Segment};
use crate::lineage::{self, Start};
use crate::lookahead::Lookahead;
use crate::map::{Mapper, loss, slot};
use crate::native::{Native, is_conversation, is_record};
use crate::opening::Refusal;
use crate::outline::Base;
use crate::rollout::{Rollout, ids_in_name};
use crate::snapshot;
use crate::stores::ThreadState;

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
        let mut walk = Walk {
            thread: self,
            mapper: Mapper::new(&segments),
            is_order_certain,
            has_begun: false,
            unidentified: Vec::new(),
            ends: Vec::new(),
        };
        for index in 0..segments.len() {
            walk.segment(index, out)?;
        }
        if walk.has_begun { walk.current_state(out) } else { Ok(()) }
    }
}

pub struct Walk<'w> {
    pub thread: &'w Thread,
    pub mapper: Mapper<'w>,
    pub is_order_certain: bool,
    /// The header has been written.
    pub has_begun: bool,
    /// The positions of the segments that were left out for want of a header.
    pub unidentified: Vec<usize>,
    /// The context at the end of each segment so far.
    ends: Vec<Start>,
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
            Ok(failure) => failure,
            Err(error) => {
                let Some(status) = error.downcast_ref().map(Refusal::status) else { return Err(error) };
                out.notice(&rollout.source, status, error);
                return Ok(());
            }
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
    let document = Document::parse_bytes(&bytes).map_err(|error| anyhow!(Refusal::Unidentified).context(error))?;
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
