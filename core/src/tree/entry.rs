//! One native line, and what all the records that come from it share.

use std::fmt::NumBuffer;

use anyhow::Result;

use crate::copies::Key;
use crate::coverage::Fate;
use crate::json::{Text, Value};
use crate::lines::{Line, Place};
use crate::record::{Body, CopiedFrom, Envelope, Vendor};
use crate::{Emitter, shape};

shape! {
    struct Position<'a> { segment_id: Option<Text<'a>> = "segmentId", line: u64 = "line", slot: Option<u64> = "slot" }
}

/// A record in the main file of a session: `12` for the first of line 12, then `12.1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct RecordId {
    line: u32,
    piece: u32,
    slot: u32,
}

impl RecordId {
    pub fn new(place: Place, slot: u32) -> Result<Self> {
        Ok(Self { line: place.line.try_into()?, piece: place.piece, slot })
    }

    pub fn text(self) -> Text<'static> {
        slot_id("", Place { line: self.line.into(), piece: self.piece }, self.slot)
    }
}

pub(super) fn slot_id(segment: &str, place: Place, slot: u32) -> Text<'static> {
    let mut digits = NumBuffer::new();
    record_id(segment, place, if slot == 0 { "" } else { slot.format_into(&mut digits) })
}

fn record_id(segment: &str, place: Place, role: &str) -> Text<'static> {
    let mut id = String::with_capacity(24);
    if !segment.is_empty() {
        id.extend([segment, ":"]);
    }
    id.push_str(place.line.format_into(&mut NumBuffer::new()));
    if place.piece > 0 {
        id.extend(["+", place.piece.format_into(&mut NumBuffer::new())]);
    }
    if !role.is_empty() {
        id.extend([".", role]);
    }
    id.into()
}

/// A line on its way into records. Each gets `position` in its `_meta`.
#[derive(Clone)]
pub struct Entry<'a> {
    pub line: Line<'a>,
    /// Names a file beside the session's main one. Its lines are no part of the tree.
    pub segment: &'a str,
    pub key: Option<Key>,
    pub parent: Option<Key>,
    pub ts: Option<Text<'a>>,
    pub turn_id: Option<Text<'a>>,
    pub inference_id: Option<Text<'a>>,
    /// The session that owns the line, if it is a copy.
    pub copied_from: Option<Text<'a>>,
    pub in_context: bool,
    /// A second line whose leftover goes into the same record.
    pub joined: Value<'a>,
}

impl<'a> Entry<'a> {
    pub fn new(line: Line<'a>) -> Self {
        Self {
            line,
            segment: "",
            key: None,
            parent: None,
            ts: None,
            turn_id: None,
            inference_id: None,
            copied_from: None,
            in_context: true,
            joined: Value::default(),
        }
    }

    /// A copy without the line's content, for a record that is written after later lines were read.
    pub fn detached(&self) -> Entry<'static> {
        let own = |text: &Option<Text<'_>>| text.clone().map(Text::into_owned);
        Entry {
            key: self.key,
            parent: self.parent,
            ts: own(&self.ts),
            turn_id: own(&self.turn_id),
            inference_id: own(&self.inference_id),
            copied_from: own(&self.copied_from),
            ..Entry::new(Line { value: Value::default(), damage: None, ..self.line })
        }
    }

    /// Writes the line's only record, which stands outside the context and holds the line's leftover.
    pub fn write<'b>(&self, out: &mut Emitter<'_>, body: impl Into<Body<'b>>) -> Result<()> {
        self.write_record(out, slot_id(self.segment, self.line.place, 0), Some(0), false, body.into())
    }

    /// Writes a further record, which stands outside the context. `role` makes its ID unique.
    pub fn write_beside<'b>(&self, out: &mut Emitter<'_>, role: &str, body: impl Into<Body<'b>>) -> Result<()> {
        self.write_record(out, record_id(self.segment, self.line.place, role), None, false, body.into())
    }

    /// Keeps the line whole as a vendor record, and accounts for it.
    pub fn keep(&self, out: &mut Emitter<'_>, namespace: &str, native_type: &[&str], fate: Fate) -> Result<()> {
        let kind = native_type.first().filter(|kind| !kind.is_empty()).unwrap_or(&"untyped");
        out.account(&self.line, native_type, fate);
        self.write(out, Vendor::new(namespace, kind, self.line.value))
    }

    /// Writes the gap of a damaged line and returns `true`, or does nothing.
    pub fn write_if_damaged(&self, out: &mut Emitter<'_>) -> Result<bool> {
        let Some(damage) = self.line.damage else { return Ok(false) };
        let gap = out.gap(&self.line, damage);
        self.write(out, gap).map(|()| true)
    }

    pub(super) fn write_slot(&self, out: &mut Emitter<'_>, slot: u32, body: Body<'_>) -> Result<()> {
        self.write_record(out, slot_id(self.segment, self.line.place, slot), Some(slot), self.in_context, body)
    }

    fn write_record(
        &self,
        out: &mut Emitter<'_>,
        id: Text<'_>,
        slot: Option<u32>,
        in_context: bool,
        body: Body<'_>,
    ) -> Result<()> {
        let session = self.copied_from.as_ref().map(Text::borrowed);
        let envelope = Envelope {
            id,
            ts: self.ts.as_ref().map(Text::borrowed),
            turn_id: self.turn_id.as_ref().map(Text::borrowed),
            inference_id: self.inference_id.as_ref().map(Text::borrowed),
            copied_from: session.map(|session| CopiedFrom { session: Some(session), record: None }),
            in_context: (!in_context && body.carries_context()).then_some(false),
            assembly: None,
        };
        out.write_with(envelope, body, |meta| {
            let segment_id = (!self.segment.is_empty()).then(|| self.segment.into());
            meta.put("position", Position { segment_id, line: self.line.place.line, slot: slot.map(u64::from) });
            if slot == Some(0) {
                meta.native(self.line.value.leftover().with_joined(self.joined));
            }
        })
    }
}
