//! Where the copy of a parent's history ends, in a fork or subagent that was made by copying.

use std::ops::ControlFlow;

use asr_core::hash::xxh3_64;
use asr_core::lines::Place;
use asr_core::record::Evidence;

use crate::home::Home;
use crate::native::Native;
use crate::rollout::{Rollout, uuid7_millis};

pub struct CopiedPrefix {
    /// The last copied line; `None` if nothing was copied.
    pub last: Option<Place>,
    pub evidence: Evidence,
}

/// `None` if nothing tells where the thread's own history starts.
pub fn find(
    rollout: &Rollout,
    thread: &str,
    parent: &str,
    start_ordinal: Option<u64>,
    home: &Home,
) -> Option<CopiedPrefix> {
    let born = uuid7_millis(thread);
    let (mut last, mut is_first) = (None, true);
    let (mut at_own_line, mut at_start_ordinal) = (None, None);
    let (mut is_migrated, mut has_older_turn) = (false, false);
    home.skim(rollout, |native| {
        if std::mem::take(&mut is_first) {
            return ControlFlow::Continue(());
        }
        if native.ordinal.zip(start_ordinal).is_some_and(|(ordinal, start)| ordinal >= start) {
            at_start_ordinal = Some(CopiedPrefix { last, evidence: Evidence::NativeStructure });
            return ControlFlow::Break(());
        }
        let is_own_turn = turn_time(native).zip(born).map(|(turn, born)| turn >= born);
        let names_thread = native.payload.get("thread_id").tag() == thread;
        if names_thread && (native.is_event("thread_settings_applied") || native.kind == "token_usage_record") {
            at_own_line.get_or_insert(CopiedPrefix { last, evidence: Evidence::NativeStructure });
        } else if is_own_turn == Some(true) {
            at_own_line.get_or_insert(CopiedPrefix { last, evidence: Evidence::Derived });
        }
        has_older_turn |= is_own_turn == Some(false);
        // Migration moves the start ordinal to the end of the file, past the thread's own turns.
        is_migrated |= is_own_turn == Some(true) || native.payload.get("item").get("id").tag().starts_with("item-");
        last = Some(native.line.place);
        if at_own_line.is_some() && (start_ordinal.is_none() || is_migrated) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    });
    if start_ordinal.is_some() && !is_migrated {
        return at_start_ordinal.or(Some(CopiedPrefix { last, evidence: Evidence::NativeStructure }));
    }
    if has_older_turn {
        return at_own_line.or(Some(CopiedPrefix { last, evidence: Evidence::Derived }));
    }
    // A release without turn events leaves no sign of where its own turns begin; a later one's come too late.
    match (at_own_line, shared_with_parent(rollout, parent, home)) {
        (Some(own), Some(shared)) if own.last <= shared.last || start_ordinal.is_some() => Some(own),
        (own, shared) => shared.or(own),
    }
}

fn turn_time(native: &Native<'_>) -> Option<u64> {
    (native.is_event("task_started") || native.kind == "turn_context")
        .then(|| uuid7_millis(native.turn_id().tag()))
        .flatten()
}

/// The lines before the first response item that does not follow the parent's, in order.
pub fn shared_with_parent(rollout: &Rollout, parent: &str, home: &Home) -> Option<CopiedPrefix> {
    let essence = |native: &Native<'_>| {
        let members = ["role", "content", "summary", "call_id", "arguments", "input", "output"];
        (native.kind == "response_item").then(|| {
            members
                .iter()
                .fold(0, |hash: u64, key| hash.rotate_left(7) ^ xxh3_64(native.payload.get(key).raw().as_bytes()))
        })
    };
    let mut theirs = Vec::new();
    home.skim(&home.segment(parent)?.rollout, |native| {
        theirs.extend(essence(native));
        ControlFlow::Continue(())
    });
    let (mut theirs, mut last, mut is_first, mut has_shared) = (theirs.into_iter(), None, true, false);
    home.skim(rollout, |native| {
        match essence(native) {
            Some(ours) if theirs.next() != Some(ours) => return ControlFlow::Break(()),
            ours => has_shared |= ours.is_some(),
        }
        last = (!std::mem::take(&mut is_first)).then_some(native.line.place);
        ControlFlow::Continue(())
    });
    has_shared.then_some(CopiedPrefix { last, evidence: Evidence::Derived })
}
