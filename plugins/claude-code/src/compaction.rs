//! A compaction is a boundary line, perhaps some attachments, and the summary. It is written with the summary.

use asr_core::copies::Key;
use asr_core::coverage::Fate;
use asr_core::json::Value;
use asr_core::lines::HeldLine;
use asr_core::record::{Compaction, CompactionKind, Message, Origin, Part, Role};
use asr_core::tree::{Entry, Item, Link};
use asr_core::{Emitter, Result};
use foldhash::HashSet;

use crate::content::parts;
use crate::key_of;
use crate::session::{Mapper, account};

/// A boundary that waits for its summary.
pub(crate) struct Boundary {
    line: HeldLine,
    entry: Entry<'static>,
}

impl Mapper<'_> {
    pub(crate) fn open_boundary(&mut self, out: &mut Emitter<'_>, entry: &Entry<'_>) -> Result<()> {
        self.responses.close(out, &mut self.tree)?;
        self.tree.enter_next(entry)?;
        self.boundary = Some(Boundary { line: entry.line.hold(), entry: entry.detached() });
        Ok(())
    }

    /// Writes the compaction of a boundary that no summary followed.
    pub(crate) fn close_boundary(&mut self, out: &mut Emitter<'_>) -> Result<()> {
        let Some(boundary) = self.boundary.take() else { return Ok(()) };
        self.tree.declare_lost("context");
        self.compact_at(out, &boundary, Value::default())
    }

    pub(crate) fn map_summary(&mut self, out: &mut Emitter<'_>, entry: &Entry<'_>) -> Result<Fate> {
        let line = entry.line.value;
        line.get("isCompactSummary").mark_taken();
        line.get("message").take_tag("role");
        let Some(boundary) = self.boundary.take() else {
            self.tree.enter_next(entry)?;
            return self.compact(out, entry, line).map(|()| Fate::Mapped);
        };
        self.tree.enter(out, &Entry { parent: boundary.entry.key, ..entry.clone() }, Link::Part)?;
        self.compact_at(out, &boundary, line).map(|()| Fate::Joined)
    }

    fn compact_at(&mut self, out: &mut Emitter<'_>, boundary: &Boundary, summary: Value<'_>) -> Result<()> {
        let entry = Entry { line: boundary.line.line(), joined: summary, ..boundary.entry.clone() };
        self.compact(out, &entry, summary)?;
        account(out, &entry.line, &["system", "compact_boundary"], Fate::Mapped);
        Ok(())
    }

    fn compact(&mut self, out: &mut Emitter<'_>, entry: &Entry<'_>, summary_line: Value<'_>) -> Result<()> {
        let line = entry.line.value;
        let facts = line.get("compactMetadata");
        let content = parts(summary_line.get("message").get("content"));
        let summary = content.iter().find_map(Part::as_text).cloned();
        let mut items = self.tree.items_from(entry.key);
        let preserved = self.preserved(facts);
        if !content.is_empty() {
            items.push(
                self.tree.inline(Message { origin: Some(Origin::Summary), ..Message::injected(Role::User, content) }),
            );
        }
        // Preserved lines follow their anchor, which is the summary or the boundary.
        let anchor = facts.get("preservedMessages").or(facts.get("preservedSegment")).get("anchorUuid");
        let at = if key_of(anchor) == entry.key { 0 } else { items.len() };
        items.splice(at..at, preserved);

        let (compaction_id, trigger) = (line.peek("uuid"), facts.take("trigger"));
        let compaction =
            Compaction { compaction_id, kind: CompactionKind::Summary, trigger, summary, ..Default::default() };
        self.tree.compact(out, entry, compaction, items)?;
        if let Some(tail) = key_of(facts.get("preservedSegment").get("tailUuid")) {
            self.tree.move_here(tail);
        }
        Ok(())
    }

    /// Preserved lines are listed, or given as the two ends of a stretch.
    fn preserved(&mut self, facts: Value<'_>) -> Vec<Item> {
        let listed: HashSet<Key> = facts.get("preservedMessages").get("uuids").items().filter_map(key_of).collect();
        let [head, tail] = ["headUuid", "tailUuid"].map(|end| key_of(facts.get("preservedSegment").get(end)));
        if !listed.iter().copied().chain(head).all(|key| self.tree.holds(key)) {
            self.tree.declare_lost("context");
        }
        if listed.is_empty() {
            let mut items = self.tree.items_from(head);
            items.truncate(items.iter().rposition(|item| item.key == tail).map_or(items.len(), |last| last + 1));
            return items;
        }
        let mut items = self.tree.items_from(listed.iter().copied());
        items.retain(|item| item.key.is_some_and(|key| listed.contains(&key)));
        items
    }
}
