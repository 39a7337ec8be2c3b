//! The CLI's ordered map of messages, and the records that each one became.

use asr_core::hash::xxh3_64;
use asr_core::record::{Status, ToolKind};
use asr_core::transcript::{Mark, Transcript};
use foldhash::{HashMap, HashSet};

/// A hash of native text. Only hashes are remembered, so memory does not follow the size of a log.
pub type Print = u64;

pub fn print(text: &str) -> Print {
    xxh3_64(text.as_bytes())
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Sender {
    User,
    Gemini,
    #[default]
    Interface,
}

/// What is remembered of a message, whether or not it is still in the list.
#[derive(Default)]
pub struct Known {
    pub sender: Sender,
    /// A model wrote it in this log, as opposed to the CLI inserting or replaying it.
    pub is_response: bool,
    pub timestamp: Print,
    pub body: Option<(Print, Mark)>,
    pub thoughts: Option<Print>,
    pub tokens: Option<Print>,
    pub has_inference: bool,
    /// What it adds to the context, in order.
    pub items: Vec<Item>,
    position: Option<usize>,
}

#[derive(Clone, Copy)]
pub enum Item {
    Record(Mark),
    /// The current text.
    Body,
    /// The current result of this call.
    Result(usize),
}

pub struct Call {
    pub message: usize,
    pub mark: Option<Mark>,
    pub kind: Option<ToolKind>,
    pub args: Print,
    /// The call that this one repeats after a compaction.
    pub original: Option<usize>,
    /// Its last entry in `toolCalls`.
    pub entry: Print,
    pub result: Option<Outcome>,
}

#[derive(Clone)]
pub struct Outcome {
    pub print: Print,
    pub parts: usize,
    pub mark: Mark,
    pub status: Option<Status>,
}

#[derive(Default)]
pub struct List {
    pub messages: Vec<Known>,
    pub calls: Vec<Call>,
    by_id: HashMap<Print, usize>,
    order: Vec<usize>,
    /// How many records the model holds after each of the first messages of `order`. The rest have changed.
    held_after: Vec<usize>,
}

impl List {
    pub fn find(&self, id: &str) -> Option<usize> {
        self.by_id.get(&print(id)).copied()
    }

    pub fn register(&mut self, id: &str, known: Known) -> usize {
        self.by_id.insert(print(id), self.messages.len());
        self.messages.push(known);
        self.messages.len() - 1
    }

    /// Appends the message, unless it has a place already.
    pub fn push(&mut self, message: usize) {
        if self.messages[message].position.is_none() {
            self.messages[message].position = Some(self.order.len());
            self.order.push(message);
        }
    }

    pub fn add_item(&mut self, message: usize, item: Item) {
        self.messages[message].items.push(item);
        self.touch(message);
    }

    /// Notes that the message's records have changed.
    pub fn touch(&mut self, message: usize) {
        self.held_after.truncate(self.messages[message].position.unwrap_or(usize::MAX));
    }

    pub fn clear(&mut self) {
        self.split_off(0);
    }

    /// Drops the message and all later ones, or all if it is not in the list.
    pub fn rewind_to(&mut self, id: &str) {
        self.split_off(self.find(id).and_then(|message| self.messages[message].position).unwrap_or(0));
    }

    /// Drops the messages, and returns those that were in the list.
    pub fn remove<'i>(&mut self, ids: impl Iterator<Item = &'i str>) -> Vec<usize> {
        let position = |message: &usize| self.messages[*message].position;
        let removed: Vec<_> = ids.filter_map(|id| self.find(id)).filter(|found| position(found).is_some()).collect();
        if let Some(first) = removed.iter().filter_map(position).min() {
            let removed: HashSet<_> = removed.iter().collect();
            self.split_off(first).into_iter().filter(|kept| !removed.contains(kept)).for_each(|kept| self.push(kept));
        }
        removed
    }

    fn split_off(&mut self, position: usize) -> Vec<usize> {
        let dropped = self.order.split_off(position);
        dropped.iter().for_each(|&message| self.messages[message].position = None);
        self.held_after.truncate(position);
        dropped
    }

    /// Tells the transcript what the model holds, from the first message that changed.
    pub fn apply(&mut self, transcript: &mut Transcript) {
        transcript.truncate(self.held_after.last().copied().unwrap_or(0));
        for &message in &self.order[self.held_after.len()..] {
            let known = &self.messages[message];
            let marks = known.items.iter().filter_map(|&item| match item {
                Item::Record(mark) => Some(mark),
                Item::Body => known.body.map(|(_, mark)| mark),
                Item::Result(call) => self.calls[call].result.as_ref().map(|outcome| outcome.mark),
            });
            marks.for_each(|mark| transcript.hold(mark));
            self.held_after.push(transcript.held());
        }
    }
}
