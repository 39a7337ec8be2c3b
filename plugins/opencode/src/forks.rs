//! A fork copies messages under new IDs, with their times and usage. A copy is older than its own session.

use asr_core::Result;
use asr_core::copies::{Holder, Key, Owners};
use asr_core::json::Value;
use foldhash::HashMap;

use crate::discover::Entry;
use crate::store::{Row, Step, Store};

pub struct Forks {
    pub owners: Owners,
    origins: HashMap<String, String>,
}

/// When a session or a message was made.
pub fn created(row: Value<'_>) -> Option<i64> {
    row.peek("time_created").or_else(|| row.get("time").peek("created"))
}

pub fn predates(message: Option<i64>, session: Option<i64>) -> bool {
    message.zip(session).is_some_and(|(message, session)| message < session)
}

/// The same in every generation, since an upgrade need not move a fork and its parent together.
pub fn key(row: &Row, message: Value<'_>) -> Key {
    let (role, tokens) = (Some(message.get("role").tag()).filter(|role| !role.is_empty()), message.get("tokens"));
    let time = row.created.unwrap_or_default().to_string();
    Key::of_facts([&time, role.unwrap_or(&row.kind), tokens.get("input").raw(), tokens.get("output").raw()])
}

impl Forks {
    /// Only sessions whose first messages are of the same millisecond can share any.
    pub fn among(sessions: &[Entry], max_line: usize) -> Self {
        let mut by_opening = HashMap::<i64, Vec<usize>>::default();
        for (index, entry) in sessions.iter().enumerate() {
            let [first, earliest] = entry.open(max_line, |store| store.openings()).unwrap_or_default();
            for opening in first.into_iter().chain(earliest.filter(|_| earliest != first)) {
                by_opening.entry(opening).or_default().push(index);
            }
        }
        let mut related: Vec<_> = by_opening.into_values().filter(|family| family.len() > 1).flatten().collect();
        related.sort_unstable();
        related.dedup();
        let holder = |index: usize| sessions[index].open(max_line, |store| holder(&sessions[index].id, store)).ok();
        let holders: Vec<_> = related.into_iter().filter_map(holder).collect();
        let owners = Owners::among(holders.iter().map(|(holder, _)| holder.clone()));
        let origins = holders.into_iter().filter_map(|(Holder { session_id, .. }, copies)| {
            let origin = owners.origin_of(&session_id, &copies)?.to_owned();
            Some((session_id, origin))
        });
        Self { origins: origins.collect(), owners }
    }

    pub fn origin(&self, session_id: &str) -> Option<&str> {
        self.origins.get(session_id).map(String::as_str)
    }
}

/// Also returns the keys of the messages that predate the session.
fn holder(session_id: &str, store: &dyn Store) -> Result<(Holder, Vec<Key>)> {
    let started = store.session()?.and_then(|row| created(row.document().root()));
    let (mut steps, mut keys, mut copies) = (Vec::new(), Vec::new(), Vec::new());
    store.outline(&mut steps)?;
    for step in &steps {
        let Step::Message(location) = step else { continue };
        let row = store.message(location)?;
        let key = key(&row, row.document().root());
        keys.push(key);
        copies.extend(predates(row.created, started).then_some(key));
    }
    Ok((Holder { session_id: session_id.into(), fork_depth: (!copies.is_empty()).into(), started, keys }, copies))
}
