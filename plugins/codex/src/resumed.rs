//! The bare generation resumed a thread by copying it into a new one, with no link between them.
//!
//! The model's first item has an ID that no unrelated thread shares, so it shows which threads are related.

use std::ops::ControlFlow;

use foldhash::HashMap;

use crate::copied_prefix::{CopiedPrefix, shared_with_parent};
use crate::home::Home;
use crate::rollout::{Rollout, uuid7_millis};

/// Bare threads by the ID of their model's first item, each with its start time, oldest first.
pub type Families = HashMap<String, Vec<(String, String)>>;

/// The thread that `rollout` was copied from, and how far the copy goes.
pub fn origin(rollout: &Rollout, home: &Home) -> Option<(String, CopiedPrefix)> {
    /// A thread is nearly always resumed from one of its latest files.
    const MOST_TRIED: usize = 16;
    let family = home.families.get_or_init(|| families(home)).get(&signature(rollout, home)?.0)?;
    let earlier = &family[..family.iter().position(|(_, thread)| *thread == rollout.thread)?];
    let shared = |(_, thread): &(String, String)| Some((thread.clone(), shared_with_parent(rollout, thread, home)?));
    earlier.iter().rev().take(MOST_TRIED).filter_map(shared).max_by_key(|(_, prefix)| prefix.last)
}

fn families(home: &Home) -> Families {
    let mut families = Families::default();
    // Version 7 IDs came with later generations.
    for rollout in home.rollouts().filter(|rollout| uuid7_millis(&rollout.thread).is_none()) {
        if let Some((item, started)) = signature(rollout, home) {
            families.entry(item).or_default().push((started, rollout.thread.clone()));
        }
    }
    families.values_mut().for_each(|family| family.sort_unstable());
    families
}

/// The ID of the model's first item, and the thread's start time. `None` for a later generation.
fn signature(rollout: &Rollout, home: &Home) -> Option<(String, String)> {
    let (mut started, mut item) = (None, None);
    home.skim(rollout, |native| {
        if native.is_header() && native.is_bare() {
            started = native.payload.peek("timestamp");
        } else if native.kind == "response_item" && native.payload.get("role").tag() != "user" {
            item = native.payload.get("id").or(native.payload.get("call_id")).read();
        }
        if started.is_none() || item.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    item.zip(started)
}
