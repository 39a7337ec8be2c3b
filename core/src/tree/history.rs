//! Every context that a stream has had, as chains of steps that share their beginnings.

use std::collections::VecDeque;

use anyhow::Result;
use foldhash::HashMap;

use super::RecordId;
use crate::copies::Key;
use crate::json::{Document, Json};
use crate::record::{Body, Kept, Replacement};

/// Inline items are held for later edits to repeat, the newest first, up to this many bytes.
const MOST_INLINE_BYTES: usize = 16 << 20;

/// A context: the number of its last step, from 1, or 0 for the empty one.
pub(super) type Point = u32;

/// One message, call or result in a context.
#[derive(Clone, Copy, Debug)]
pub struct Item {
    /// The line that it came from.
    pub key: Option<Key>,
    stored: Stored,
}

#[derive(Clone, Copy, Debug)]
enum Stored {
    Record(RecordId),
    Inline(usize),
}

impl Item {
    pub(super) fn record(&self) -> Option<RecordId> {
        match self.stored {
            Stored::Record(id) => Some(id),
            Stored::Inline(_) => None,
        }
    }
}

/// What a step does, other than append its own record.
pub(super) enum Change {
    Replace(Vec<Item>),
    Edit(Key, Vec<Item>),
}

struct Step {
    record: RecordId,
    key: Option<Key>,
    previous: Point,
}

#[derive(Default)]
pub(super) struct History {
    steps: Vec<Step>,
    changes: HashMap<Point, Change>,
    tip: Point,
    inlines: VecDeque<Document<'static>>,
    inline_bytes: usize,
    inlines_dropped: usize,
}

impl History {
    pub fn tip(&self) -> Point {
        self.tip
    }

    pub fn next_point(&self) -> Point {
        (self.steps.len() as Point).saturating_add(1)
    }

    pub fn push(&mut self, record: RecordId, key: Option<Key>, change: Option<Change>) -> Result<()> {
        self.steps.push(Step { record, key, previous: self.tip });
        self.tip = self.steps.len().try_into()?;
        if let Some(change) = change {
            self.changes.insert(self.tip, change);
        }
        Ok(())
    }

    fn step_at(&self, point: Point) -> Option<&Step> {
        self.steps.get((point as usize).checked_sub(1)?)
    }

    pub fn record_at_tip(&self) -> Option<RecordId> {
        self.step_at(self.tip).map(|step| step.record)
    }

    /// Returns the record after which the context stood so.
    pub fn return_to(&mut self, point: Point) -> Option<RecordId> {
        self.tip = point;
        self.record_at_tip()
    }

    /// The current context; or, from `start` on, what the current branch appended, with edits applied.
    pub fn items(&self, start: Option<Point>) -> Vec<Item> {
        let mut edits = HashMap::<Key, &[Item]>::default();
        let mut reversed = Vec::new();
        let mut add = |item: Item, edits: &mut HashMap<Key, &[Item]>| match item.key.and_then(|key| edits.get_mut(&key))
        {
            // A line with several items gives way to its replacement once.
            Some(with) => reversed.extend(std::mem::take(with).iter().rev().map(|new| Item { key: item.key, ..*new })),
            None => reversed.push(item),
        };
        let mut point = self.tip;
        while let Some(step) = self.step_at(point).filter(|_| start.is_none_or(|start| point >= start)) {
            match self.changes.get(&point) {
                None => add(Item { key: step.key, stored: Stored::Record(step.record) }, &mut edits),
                Some(Change::Edit(target, with)) => _ = edits.entry(*target).or_insert(with),
                Some(Change::Replace(items)) if start.is_none() => {
                    items.iter().rev().for_each(|&item| add(item, &mut edits));
                    break;
                }
                Some(Change::Replace(_)) => {}
            }
            point = step.previous;
        }
        reversed.reverse();
        reversed
    }

    pub fn inline(&mut self, body: Body<'_>) -> Item {
        // The newest few stay whatever their size: they are about to be written.
        while self.inline_bytes > MOST_INLINE_BYTES && self.inlines.len() > 64 {
            self.inline_bytes -= self.inlines.pop_front().map_or(0, |oldest| oldest.root().raw().len());
            self.inlines_dropped += 1;
        }
        let document = Json::encode(&Kept::inline(body)).into_document();
        self.inline_bytes += document.root().raw().len();
        self.inlines.push_back(document);
        Item { key: None, stored: Stored::Inline(self.inlines_dropped + self.inlines.len() - 1) }
    }

    /// Leaves out inline items that are no longer held.
    pub fn spell(&self, items: &[Item]) -> Replacement<'_> {
        let kept = items.iter().filter_map(|item| match item.stored {
            Stored::Record(id) => Some(Kept::Ref(id.text())),
            Stored::Inline(number) => self.inlines.get(number.checked_sub(self.inlines_dropped)?)?.root().read(),
        });
        Replacement(kept.collect())
    }
}
