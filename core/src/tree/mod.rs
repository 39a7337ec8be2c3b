//! Stores in which each line names its parent, written as a stream.
//!
//! Records keep file order. Where a line does not continue from the one before, a `rewind` returns the context
//! to its parent. The index holds a few dozen bytes for each line and none of its text.

mod entry;
mod forks;
mod history;

use std::collections::BTreeSet;

use anyhow::Result;
pub use entry::Entry;
use entry::RecordId;
use foldhash::HashMap;
pub use forks::{Copies, Families, Mark, Survey};
pub use history::Item;
use history::{Change, History, Point};

use crate::Emitter;
use crate::copies::Key;
use crate::json::Nullable;
use crate::record::{
    Body, Compaction, CompactionKind, Envelope, Replaces, Retained, Rewind, RewindReason, SessionInfo,
};

/// How a line relates to its parent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    /// Continues from where its parent ended, which may be on another branch.
    Child,
    /// Belongs to its parent's node, as parallel results do to their response. Siblings are not branches.
    Part,
    /// A `Part` while the parent's node is the newest, and a `Child` after that.
    Trailer,
    /// Adds nothing to the context and starts no branch, but can be a parent.
    Aside,
}

/// Whether a line's ID is new to the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occurrence {
    First,
    /// Written again under the same parent, which changes nothing.
    Repeated,
    /// Written again under another parent.
    Moved,
}

#[derive(Clone, Copy, Default)]
struct Node {
    /// The first step that belongs to this node.
    start: Point,
    end: Point,
    /// How many rewinds came before. A node of the current run is an ancestor of the newest one.
    run: u32,
}

#[derive(Clone, Copy)]
struct Seat {
    node: u32,
    parent_node: u32,
}

/// The node of lines without a parent.
const ROOT: u32 = 0;
/// Stands for a parent that is not in the file.
const NOWHERE: u32 = u32::MAX;

/// One session's tree, and the context that its records add up to.
pub struct Tree {
    seats: HashMap<Key, Seat>,
    nodes: Vec<Node>,
    current: u32,
    run: u32,
    history: History,
    losses: BTreeSet<&'static str>,
}

impl Default for Tree {
    fn default() -> Self {
        let (seats, history, losses) = Default::default();
        Self { seats, nodes: vec![Node::default()], current: ROOT, run: 0, history, losses }
    }
}

impl Tree {
    pub fn holds(&self, key: Key) -> bool {
        self.seats.contains_key(&key)
    }

    pub fn occurrence(&self, entry: &Entry<'_>) -> Occurrence {
        match entry.key.and_then(|key| self.seats.get(&key)) {
            None => Occurrence::First,
            Some(seat) if [NOWHERE, self.parent_node(entry)].contains(&seat.parent_node) => Occurrence::Repeated,
            Some(_) => Occurrence::Moved,
        }
    }

    fn parent_node(&self, entry: &Entry<'_>) -> u32 {
        entry.parent.map_or(ROOT, |parent| self.seats.get(&parent).map_or(NOWHERE, |seat| seat.node))
    }

    /// Places a line in the tree, and rewinds if it needs to. Without its parent, it follows the previous line.
    pub fn enter(&mut self, out: &mut Emitter<'_>, entry: &Entry<'_>, link: Link) -> Result<()> {
        let parent_node = self.parent_node(entry);
        if parent_node == NOWHERE {
            self.declare_lost("context");
        }
        let parent = if parent_node == NOWHERE { self.current } else { parent_node };
        let is_in_run = parent != ROOT && self.nodes[parent as usize].run == self.run;
        let node = match link {
            Link::Aside => parent,
            Link::Part if is_in_run => self.current,
            Link::Trailer if is_in_run && parent == self.current => self.current,
            Link::Part if parent != ROOT => {
                self.return_to(out, entry, parent)?;
                self.nodes[parent as usize].run = self.run;
                parent
            }
            _ => {
                self.return_to(out, entry, parent)?;
                self.open_node()?
            }
        };
        self.seats.extend(entry.key.map(|key| (key, Seat { node, parent_node })));
        Ok(())
    }

    /// Places a line after the previous one, whatever parent it names.
    pub fn enter_next(&mut self, entry: &Entry<'_>) -> Result<()> {
        let seat = Seat { parent_node: self.parent_node(entry), node: self.open_node()? };
        self.seats.extend(entry.key.map(|key| (key, seat)));
        Ok(())
    }

    /// Makes later children of `key` continue from here.
    pub fn move_here(&mut self, key: Key) {
        if let Some(seat) = self.seats.get_mut(&key) {
            seat.node = self.current;
        }
    }

    fn open_node(&mut self) -> Result<u32> {
        self.current = self.nodes.len().try_into()?;
        self.nodes.push(Node { start: self.history.next_point(), end: self.history.tip(), run: self.run });
        Ok(self.current)
    }

    fn return_to(&mut self, out: &mut Emitter<'_>, entry: &Entry<'_>, node: u32) -> Result<()> {
        self.current = node;
        let end = self.nodes[node as usize].end;
        if end == self.history.tip() {
            return Ok(());
        }
        self.run = self.run.wrapping_add(1);
        let to = Nullable(self.history.return_to(end).map(RecordId::text));
        entry.write_beside(out, "rewind", Rewind { to, reason: Some(RewindReason::Branch), inherits: None })
    }

    /// Writes a line's records, and notes those that go into the context. The first holds the line's leftover.
    pub fn write<'a>(
        &mut self,
        out: &mut Emitter<'_>,
        entry: &Entry<'a>,
        bodies: impl IntoIterator<Item = Body<'a>>,
    ) -> Result<()> {
        for (slot, body) in (0..).zip(bodies) {
            if entry.in_context && body.carries_context() {
                self.step(entry, slot, None)?;
            }
            entry.write_slot(out, slot, body)?;
        }
        Ok(())
    }

    fn step(&mut self, entry: &Entry<'_>, slot: u32, change: Option<Change>) -> Result<()> {
        self.history.push(RecordId::new(entry.line.place, slot)?, entry.key, change)?;
        self.nodes[self.current as usize].end = self.history.tip();
        Ok(())
    }

    /// What the current branch holds from the earliest of the lines `firsts` on, whatever was compacted since.
    pub fn items_from(&self, firsts: impl IntoIterator<Item = Key>) -> Vec<Item> {
        let starts = firsts.into_iter().filter_map(|key| Some(self.nodes[self.seats.get(&key)?.node as usize].start));
        starts.min().map_or_else(Vec::new, |start| self.history.items(Some(start)))
    }

    /// An item that is no record of its own, such as a summary.
    pub fn inline<'a>(&mut self, body: impl Into<Body<'a>>) -> Item {
        self.history.inline(body.into())
    }

    /// Writes `compaction` as the line's first record, with `items` as the new context.
    pub fn compact(
        &mut self,
        out: &mut Emitter<'_>,
        entry: &Entry<'_>,
        compaction: Compaction<'_>,
        items: Vec<Item>,
    ) -> Result<()> {
        let retains = items.iter().filter_map(Item::record).map(|id| Retained { id: id.text(), capture: None });
        let replaces = self.history.record_at_tip().map(|id| Replaces { through_id: id.text() });
        let compaction = Compaction { retains: retains.collect(), replaces, ..compaction };
        self.write_compaction(out, entry, compaction, &items)?;
        self.step(entry, 0, Some(Change::Replace(items)))
    }

    /// Puts `with` in place of the items of the line `target`. Writes nothing and returns `false` if the context
    /// has none.
    pub fn edit(&mut self, out: &mut Emitter<'_>, entry: &Entry<'_>, target: Key, with: Vec<Item>) -> Result<bool> {
        if !self.history.items(None).iter().any(|item| item.key == Some(target)) {
            return Ok(false);
        }
        self.step(entry, 0, Some(Change::Edit(target, with)))?;
        let compaction = Compaction { kind: CompactionKind::Edit, ..Compaction::default() };
        self.write_compaction(out, entry, compaction, &self.history.items(None))?;
        Ok(true)
    }

    fn write_compaction(
        &mut self,
        out: &mut Emitter<'_>,
        entry: &Entry<'_>,
        compaction: Compaction<'_>,
        items: &[Item],
    ) -> Result<()> {
        let replacement = self.history.spell(items);
        if replacement.0.len() < items.len() {
            self.losses.insert("context");
        }
        entry.write_slot(out, 0, Compaction { replacement, ..compaction }.into())
    }

    /// Notes a fact that the stream cannot give exactly.
    pub fn declare_lost(&mut self, fact: &'static str) {
        self.losses.insert(fact);
    }

    /// Ends the stream with the losses that were found after its header.
    pub fn write_losses(&self, out: &mut Emitter<'_>) -> Result<()> {
        let info = SessionInfo { lossy: self.losses.iter().map(|&fact| fact.into()).collect(), ..Default::default() };
        info.non_empty().map_or(Ok(()), |info| out.write(Envelope::new("losses"), info))
    }
}
