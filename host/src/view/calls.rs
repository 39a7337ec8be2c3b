use std::collections::VecDeque;

use asr_core::json::Text;
use asr_core::record::{Activity, Body, Record};
use foldhash::HashMap;

/// Pairs results with their calls, in stream order. `T` is whatever the reader wants to remember of a call.
///
/// A call ID may be used again, and a call may have several results or none. A result belongs to the oldest
/// unanswered call with its ID in the latest batch of calls, or else to the last call with that ID.
pub struct Calls<T> {
    by_id: HashMap<String, Batch<T>>,
    turn: u64,
}

struct Batch<T> {
    /// The first may have been answered.
    calls: VecDeque<T>,
    is_first_answered: bool,
    turn: u64,
}

impl<T> Default for Calls<T> {
    fn default() -> Self {
        Self { by_id: HashMap::default(), turn: 0 }
    }
}

impl<T> Calls<T> {
    /// Calls that are still unanswered at the end of a turn do not take the results of later ones.
    pub fn begin_turn(&mut self) {
        self.turn += 1;
    }

    /// Begins a turn if `record` does. Most agents mark none, and then a prompt stands for the mark.
    pub fn follow(&mut self, record: &Record<'_>) {
        let begins = match &record.body {
            Body::State(state) => state.state == Activity::Running,
            Body::Message(message) => record.is_in_context() && message.prompt_parts().next().is_some(),
            _ => false,
        };
        if begins {
            self.begin_turn();
        }
    }

    pub fn add_call(&mut self, id: Option<&Text<'_>>, call: T) {
        let Some(id) = id else { return };
        let fresh = Batch { calls: VecDeque::with_capacity(1), is_first_answered: false, turn: self.turn };
        let batch = self.by_id.entry(id.to_string()).or_insert(fresh);
        if std::mem::replace(&mut batch.turn, self.turn) != self.turn {
            batch.calls.clear();
            batch.is_first_answered = false;
        }
        batch.calls.push_back(call);
    }

    /// The call that a result answers, and whether this is its first result.
    pub fn add_result(&mut self, id: Option<&Text<'_>>) -> Option<(&mut T, bool)> {
        let batch = self.by_id.get_mut(&*id?.decode())?;
        let moves_on = batch.is_first_answered && batch.calls.len() > 1;
        if moves_on {
            batch.calls.pop_front();
        }
        let is_first = !std::mem::replace(&mut batch.is_first_answered, true) || moves_on;
        Some((batch.calls.front_mut()?, is_first))
    }

    /// The last call with this ID.
    pub fn get_mut(&mut self, id: Option<&Text<'_>>) -> Option<&mut T> {
        self.by_id.get_mut(&*id?.decode())?.calls.back_mut()
    }
}
