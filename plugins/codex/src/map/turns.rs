//! The start and end of turns, and legacy rollbacks.

use asr_core::json::{Nullable, Text, Value};
use asr_core::record::*;
use asr_core::{Emitter, Result};

use super::{Mapper, loss, slot};
use crate::native::Native;
use crate::session_ref;

impl Mapper<'_> {
    pub(super) fn turn_started(&mut self, native: &Native<'_>, out: &mut Emitter<'_>) -> Result<()> {
        // A review's turn belongs to the reviewer's thread, and never closes in this one.
        if !self.in_review {
            self.turn = native.turn_id().text().map(Text::into_owned);
            self.usage.begin_turn();
        }
        let (event, attribution) = (native.payload, native.payload.get("turn_attribution"));
        attribution.get("turn_id").take_if_repeats(native.turn_id());
        attribution.get("root_turn_id").take_if_repeats(event.get("root_turn_id"));
        // A copied turn ran in another tree of threads, which the line does not name.
        let is_own = !self.is_copied(native.line.place) && !self.in_review;
        let root = || self.facts.root.as_deref().filter(|_| is_own).map(session_ref);

        let initiator = attribution.get("initiating_agent_path");
        let parent_path =
            self.facts.agent_path.as_deref().and_then(|path| path.rsplit_once('/')).map(|(parent, _)| parent);
        let parent = self
            .facts
            .parent
            .as_deref()
            .filter(|_| is_own && initiator.string().as_deref().is_some_and(|path| Some(path) == parent_path));
        let state = State {
            state: Activity::Running,
            trigger: Trigger {
                native: attribution.take("turn_trigger"),
                source: initiator.claim().map(|address| Address {
                    session: root(),
                    address: Some(address),
                    kind: None,
                }),
            }
            .non_empty(),
            root_turn: event
                .get("root_turn_id")
                .or(attribution.get("root_turn_id"))
                .claim()
                .map(|turn_id| TurnRef { session: root(), turn_id }),
            parent_turn: parent.and_then(|parent| {
                Some(TurnRef { session: Some(session_ref(parent)), turn_id: attribution.take("parent_turn_id")? })
            }),
            ..State::default()
        };
        let unplaced_parent_turn =
            if state.parent_turn.is_none() { attribution.get("parent_turn_id") } else { Value::default() };
        self.stamp(native, slot::MAIN).write_with(out, state, |meta| {
            meta.take("parentTurnId", unplaced_parent_turn);
            meta.take("traceId", event.get("trace_id"));
        })
    }

    pub(super) fn turn_ended(&mut self, native: &Native<'_>, out: &mut Emitter<'_>) -> Result<()> {
        self.in_review = false;
        let (event, error) = (native.payload, native.payload.get("error"));
        let stop_reason = match native.subtype {
            "turn_aborted" => StopReason::Cancelled,
            _ if error.exists() => StopReason::Error,
            _ => StopReason::EndTurn,
        };
        // Forking writes an abort for the parent's open turn, which nobody cancelled.
        let is_real = stop_reason != StopReason::Cancelled || !self.is_copied(native.line.place);
        if self.retainable.was_last_said(event.get("last_agent_message")) {
            event.get("last_agent_message").mark_taken();
        }
        let state = State {
            state: Activity::Idle,
            stop_reason: is_real.then_some(stop_reason),
            error: Failure { message: error.get("message").or(error).claim(), code: error.take("codex_error_info") }
                .non_empty(),
            ..State::default()
        };
        self.stamp(native, slot::MAIN).write_with(out, state, |meta| {
            meta.take("abortReason", event.get("reason"));
            meta.take("durationMs", event.get("duration_ms"));
            meta.take("timeToFirstTokenMs", event.get("time_to_first_token_ms"));
        })?;
        self.turn = None;
        Ok(())
    }

    pub(super) fn rolled_back(&mut self, native: &Native<'_>, out: &mut Emitter<'_>) -> Result<()> {
        self.flush_waiting(out)?;
        let rollback = self.history.roll_back(native.payload.peek("num_turns").unwrap_or(0));
        self.retainable.return_to(rollback.to);
        if rollback.crosses_compaction {
            self.declare(loss::CONTEXT, native, out)?;
        }
        let rewind = Rewind {
            to: Nullable(rollback.to.map(|key| self.id_of(key))),
            reason: Some(RewindReason::Rollback),
            inherits: None,
        };
        self.stamp(native, slot::MAIN).write(out, rewind)
    }
}
