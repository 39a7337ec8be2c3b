//! Compactions, and the earlier messages that they can keep.

use std::collections::VecDeque;

use asr_core::hash::xxh3_64;
use asr_core::json::{Text, Value};
use asr_core::lines::Place;
use asr_core::record::*;
use asr_core::{Emitter, Result};
use foldhash::HashMap;

use super::{Mapper, loss, messages, parts, slot, tools};
use crate::history::{self, Key, Weight};
use crate::native::{Native, texts};

/// How much of the user's text Codex keeps at a compaction that stores no replacement: 20,000 tokens.
const KEPT_PROMPT_BYTES: usize = 80_000;
/// Enough to fill that budget again after a rollback.
const MOST_PROMPT_BYTES: usize = 8 * KEPT_PROMPT_BYTES;

/// The messages on the active path, as far as a compaction needs to know them.
#[derive(Default)]
pub struct Retainable {
    /// The record and a hash of the content, by a hash of the message's ID. `None` if the ID is not unique.
    by_id: HashMap<u64, Option<(Key, u64)>>,
    order: Vec<(Key, u64)>,
    recent_prompts: VecDeque<(Key, Text<'static>)>,
    prompt_bytes: usize,
    last_said: Option<u64>,
}

fn hash(value: Value<'_>) -> u64 {
    xxh3_64(value.raw().as_bytes())
}

impl Retainable {
    pub fn add(&mut self, message: Value<'_>, segment: usize, place: Place) {
        let key = Key { segment: segment as u32, place, slot: slot::MAIN };
        let weight = history::item_weight("message", message);
        if message.get("id").exists() && weight.is_some() {
            let id = hash(message.get("id"));
            self.by_id.entry(id).and_modify(|known| *known = None).or_insert(Some((key, hash(message.get("content")))));
            self.order.push((key, id));
        }
        match message.get("role").tag() {
            "assistant" => self.last_said = message.get("content").items().last().map(|part| hash(part.get("text"))),
            "user" if weight == Some(Weight::Boundary) => {
                let text = Text::join(texts(message), "\n");
                let text = if text.escaped().len() > 4 * KEPT_PROMPT_BYTES {
                    text.start(KEPT_PROMPT_BYTES).into()
                } else {
                    text
                };
                self.prompt_bytes += text.escaped().len();
                self.recent_prompts.push_back((key, text));
                while let Some((_, old)) =
                    (self.prompt_bytes > MOST_PROMPT_BYTES).then(|| self.recent_prompts.pop_front()).flatten()
                {
                    self.prompt_bytes -= old.escaped().len();
                }
            }
            _ => {}
        }
    }

    pub fn has(&self, id: Value<'_>) -> bool {
        self.by_id.contains_key(&hash(id))
    }

    /// Whether `text` is the last thing that the assistant said, or absent.
    pub fn was_last_said(&self, text: Value<'_>) -> bool {
        !text.exists() || self.last_said == Some(hash(text))
    }

    pub fn return_to(&mut self, to: Option<Key>) {
        while let Some((_, id)) = self.order.pop_if(|(key, _)| Some(*key) > to) {
            self.by_id.remove(&id);
        }
        let kept = self.recent_prompts.partition_point(|(key, _)| Some(*key) <= to);
        for (_, text) in self.recent_prompts.drain(kept..) {
            self.prompt_bytes -= text.escaped().len();
        }
    }

    fn find(&self, id: Value<'_>) -> Option<(Key, u64)> {
        *self.by_id.get(&hash(id))?
    }

    /// The user's own texts, newest first until the budget is spent, in their original order.
    fn kept_prompts(&self) -> Vec<Kept<'_>> {
        let mut budget = KEPT_PROMPT_BYTES;
        let prompts = self.recent_prompts.iter().rev().filter(|(_, text)| !text.is_empty()).map_while(|(_, text)| {
            let text = text.decode();
            let length = text.floor_char_boundary(budget);
            budget = budget.saturating_sub(text.len());
            (length > 0).then(|| user_text(text[..length].to_owned().into(), None))
        });
        prompts.collect::<Vec<_>>().into_iter().rev().collect()
    }
}

fn user_text(text: Text<'_>, origin: Option<Origin>) -> Kept<'_> {
    Kept::inline(Message { role: Role::User, origin, content: Some(vec![Part::text(text)]), ..Message::default() })
}

impl Mapper<'_> {
    pub(super) fn compacted(&mut self, native: &Native<'_>, out: &mut Emitter<'_>) -> Result<()> {
        let payload = native.payload;
        let stored = payload.get("replacement_history");
        let summary = payload.peek::<Text<'_>>("message").filter(|summary| !summary.is_empty());
        let is_checkpoint = |item: &Value<'_>| {
            matches!(item.get("type").tag(), "compaction" | "compaction_summary" | "context_compaction")
        };
        let opaque = stored.items().filter(is_checkpoint).find_map(parts::encrypted);

        let (mut replacement, mut retains, mut ends_with_summary) = (Vec::new(), Vec::new(), false);
        let mut metadata = payload.get("replacement_history_metadata").items();
        for item in stored.items() {
            let source = metadata.next().unwrap_or_default().get("retained_source").or(item.get("retained_source"));
            let original = self.retainable.find(source.get("id").get("message_id").or(item.get("id")));
            let is_whole = original.is_some_and(|(_, content)| content == hash(item.get("content")));
            // `complete: false` is also set on an intact message that has an image.
            let capture = if is_whole {
                Some(Capture::Full)
            } else {
                (source.peek("complete") == Some(false)).then_some(Capture::Truncated)
            };
            retains.extend(
                original
                    .filter(|_| is_whole || source.exists())
                    .map(|(key, _)| Retained { id: self.id_of(key), capture }),
            );
            ends_with_summary = is_checkpoint(&item) || (summary.is_some() && texts(item).eq(summary.clone()));
            match original {
                Some((key, _)) if is_whole => replacement.push(Kept::Ref(self.id_of(key))),
                _ => replacement.extend(self.inline(item, native).into_iter().map(Kept::inline)),
            }
        }
        // A summary and the retained records cannot express fresh instructions, shortened text or their order.
        let is_structured =
            replacement.iter().rev().skip(ends_with_summary.into()).any(|kept| matches!(kept, Kept::Inline(_)));
        if !stored.exists() {
            self.declare(loss::CONTEXT, native, out)?;
        } else if is_structured {
            self.declare(loss::COMPACTION_STRUCTURE, native, out)?;
        }
        let mut replacement: Vec<Kept<'_>> = replacement;
        if !stored.exists() {
            replacement = self.retainable.kept_prompts();
            replacement.extend(summary.clone().map(|summary| user_text(summary, Some(Origin::Summary))));
        }

        let mut stamp = self.stamp(native, slot::MAIN);
        stamp.envelope.inference_id = payload.peek("compaction_response_id");
        let window = payload.get("window_id");
        let compaction = Compaction {
            compaction_id: window
                .text()
                .or_else(|| Some(if window.exists() { window.raw().into() } else { stamp.envelope.id.clone() })),
            id_source: (!window.exists()).then_some(Basis::Derived),
            kind: match (&opaque, &summary) {
                (Some(_), _) => CompactionKind::ProviderNative,
                (None, Some(_)) => CompactionKind::Summary,
                (None, None) => CompactionKind::Reset,
            },
            trigger: payload.peek("trigger"),
            replaces: self.history.tip.map(|key| Replaces { through_id: self.id_of(key) }),
            retains,
            summary,
            opaque,
            replacement: Replacement(replacement),
        };
        stamp.write_with(out, compaction, |meta| meta.take("compaction", payload))
    }

    /// The context records that a replacement's item stands for.
    fn inline<'a>(&self, item: Value<'a>, native: &Native<'_>) -> Vec<Body<'a>> {
        let kind = item.get("type").tag();
        match kind {
            _ if history::item_weight(kind, item).is_none() => Vec::new(),
            "message" => vec![self.message_body(item, None, self.prompter(native)).into()],
            "agent_message" => vec![self.mail_body(item, native).into()],
            "image_generation_call" => vec![tools::call_body(kind, item).into(), tools::result_body(kind, item).into()],
            _ if kind.ends_with("_call") => vec![tools::call_body(kind, item).into()],
            _ if kind.ends_with("_output") => vec![tools::result_body(kind, item).into()],
            _ => vec![messages::model_state(kind, item).into()],
        }
    }
}
