//! The questions and secrets of the threads that one was forked or spawned from.

use std::ops::ControlFlow;

use asr_core::Emitter;
use asr_core::json::Value;
use foldhash::HashSet;

use crate::header;
use crate::home::{Home, Segment};
use crate::outline::Base;
use crate::secrets::Secrets;

/// What one segment asked, and the threads that it comes from.
pub struct Asked {
    secrets: Secrets,
    parents: Vec<String>,
    is_readable: bool,
}

impl Asked {
    fn of<'s>(segment: &'s Segment, home: &Home) -> &'s Self {
        segment.asked.get_or_init(|| {
            let (mut secrets, mut found) = (Secrets::default(), None);
            let is_readable = home.skim(&segment.rollout, |native| {
                found.get_or_insert_with(|| parents(native.payload, home));
                match native.line.damage {
                    Some(damage) => _ = secrets.screen_damaged(damage.bytes),
                    None => _ = secrets.screen(native),
                }
                ControlFlow::Continue(())
            });
            Box::new(Self { secrets, parents: found.unwrap_or_default(), is_readable })
        })
    }
}

pub fn secrets_of<'s>(segment: &'s Segment, home: &Home) -> &'s Secrets {
    &Asked::of(segment, home).secrets
}

/// The threads that a header names as its origins.
pub fn parents(header: Value<'_>, home: &Home) -> Vec<String> {
    let base_owner = Base::of(header).and_then(|base| Some(home.segment(&base.rollout)?.rollout.thread.clone()));
    [header.peek("forked_from_id"), header::spawning_thread(header), base_owner].into_iter().flatten().collect()
}

/// Adds what the ancestors of `thread` asked to `secrets`, and makes the stream depend on its parents.
pub fn inherit_secrets(thread: &str, parents: Vec<String>, home: &Home, secrets: &mut Secrets, out: &mut Emitter<'_>) {
    let mut pending = parents;
    for parent in pending.iter().filter(|parent| *parent != thread) {
        out.depends_on(parent);
        // Without the parent, a secret of its that this thread repeats cannot be recognised.
        if home.segments_of(parent).is_empty() {
            out.mark_degraded();
        }
    }
    let mut visited = HashSet::from_iter([thread.to_owned()]);
    let (mut consulted, mut is_quiet) = (Vec::new(), true);
    while let Some(ancestor) = pending.pop() {
        let segments = home.segments_of(&ancestor);
        is_quiet &= ancestor != thread || consulted.is_empty();
        if !visited.insert(ancestor) {
            continue;
        }
        for segment in segments.iter().filter(|segment| segment.is_quiet.get().is_none()) {
            let asked = Asked::of(segment, home);
            let has_lost_parent = asked.parents.iter().any(|parent| home.segments_of(parent).is_empty());
            if !asked.is_readable || has_lost_parent {
                out.mark_degraded();
            }
            is_quiet &= asked.secrets.is_empty() && asked.is_readable && !has_lost_parent;
            secrets.inherit(&asked.secrets);
            pending.extend(asked.parents.iter().cloned());
            consulted.push(segment);
        }
    }
    // So that a long chain of forks is walked once, not once for each of them.
    if is_quiet {
        consulted.into_iter().for_each(|segment| _ = segment.is_quiet.set(()));
    }
}
