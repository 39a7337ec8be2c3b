//! Following the end of the model's context, so that a rollback or a revert can name the record to return to.

use asr_core::json::Value;
use asr_core::lines::Place;

use crate::authorship;
use crate::native::{Native, texts};

/// A context record of one thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    /// The segment's position in the thread.
    pub segment: u32,
    pub place: Place,
    pub slot: u32,
}

/// What a line is to the context.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Weight {
    /// Input that a rollback counts as a turn.
    Boundary,
    /// Instructions that are undone with the input that follows them.
    Contextual,
    Ordinary,
    Compaction,
}

/// `None` for a line that never enters the context.
pub fn weight(native: &Native<'_>) -> Option<Weight> {
    match native.kind {
        "response_item" => item_weight(native.subtype, native.payload),
        "inter_agent_communication" => Some(Weight::Boundary),
        "compacted" => Some(Weight::Compaction),
        _ => None,
    }
}

pub fn item_weight(kind: &str, item: Value<'_>) -> Option<Weight> {
    Some(match kind {
        "message" => match item.get("role").tag() {
            "system" => return None,
            "assistant" if texts(item).next().is_some_and(|text| is_agent_mail(text.escaped())) => Weight::Boundary,
            _ if authorship::is_contextual(item) => Weight::Contextual,
            "user" if !authorship::is_summary(item) => Weight::Boundary,
            _ => Weight::Ordinary,
        },
        "agent_message" => Weight::Boundary,
        "reasoning"
        | "function_call"
        | "custom_tool_call"
        | "local_shell_call"
        | "function_call_output"
        | "custom_tool_call_output"
        | "tool_search_call"
        | "tool_search_output"
        | "web_search_call"
        | "image_generation_call"
        | "compaction"
        | "compaction_summary"
        | "context_compaction"
        | "additional_tools" => Weight::Ordinary,
        _ => return None,
    })
}

fn is_agent_mail(escaped: &str) -> bool {
    escaped.starts_with(r#"{\"author\":"#) && escaped.contains(r#"\"recipient\":"#)
}

#[derive(Default)]
pub struct History {
    /// The last context record; `None` while the context is still the one that the segment started from.
    pub tip: Option<Key>,
    /// The last record that would stay if the next input were rolled back.
    anchor: Option<Key>,
    /// For each boundary in the context, the record that rolling it back returns to.
    cuts: Vec<Option<Key>>,
    compactions: Vec<Key>,
    /// A compaction that opens a turn is undone with that turn's input.
    anchor_before_compaction: Option<Option<Key>>,
}

pub struct Rollback {
    pub to: Option<Key>,
    /// Codex's own rebuilding may then differ from ours.
    pub crosses_compaction: bool,
}

impl History {
    /// Follows any line but a rollback.
    pub fn advance(&mut self, native: &Native<'_>, segment: u32) {
        if native.is_turn_edge() {
            self.anchor_before_compaction = None;
        }
        let Some(weight) = weight(native) else { return };
        // A generated image is a call and its result.
        let key = Key { segment, place: native.line.place, slot: u32::from(native.subtype == "image_generation_call") };
        match weight {
            Weight::Boundary if self.cuts.is_empty() => self.cuts.push(self.tip),
            Weight::Boundary => self.cuts.push(self.anchor_before_compaction.unwrap_or(self.anchor)),
            Weight::Compaction => {
                self.anchor_before_compaction.get_or_insert(self.anchor);
                self.compactions.push(key);
            }
            Weight::Contextual | Weight::Ordinary => {}
        }
        if matches!(weight, Weight::Boundary | Weight::Ordinary) {
            self.anchor_before_compaction = None;
        }
        if weight != Weight::Contextual {
            self.anchor = Some(key);
        }
        self.tip = Some(key);
    }

    /// Cuts at the `turns`th boundary from the end, or at the first if there are fewer.
    pub fn roll_back(&mut self, turns: u64) -> Rollback {
        let turns = usize::try_from(turns).unwrap_or(usize::MAX);
        let kept = self.cuts.len().saturating_sub(turns);
        let to = self.cuts.get(kept).copied().unwrap_or(self.tip);
        let crosses_compaction =
            self.compactions.last().is_some_and(|&last| Some(last) > to || turns > self.cuts.len());
        if kept < self.cuts.len() {
            self.cuts.truncate(kept);
            self.return_to(to);
        }
        Rollback { to, crosses_compaction }
    }

    /// Starts a revert's segment at `to`.
    pub fn revert(&mut self, to: Option<Key>) {
        self.cuts.truncate(self.cuts.partition_point(|&cut| cut < to));
        self.return_to(to);
    }

    fn return_to(&mut self, to: Option<Key>) {
        self.compactions.truncate(self.compactions.partition_point(|&key| Some(key) <= to));
        (self.tip, self.anchor, self.anchor_before_compaction) = (to, to, None);
    }
}
