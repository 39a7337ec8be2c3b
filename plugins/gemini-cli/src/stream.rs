//! Writes records with their IDs and positions.

use std::fmt::Write;

use asr_core::json::{Json, Text, Value};
use asr_core::lines::Place;
use asr_core::record::{Body, CopiedFrom, Envelope};
use asr_core::transcript::{Mark, Transcript};
use asr_core::{Emitter, Result, shape};

shape! {
    /// Where a record's source stands.
    #[derive(Copy)]
    pub struct Position {
        /// From 1, where a session has several files.
        file: Option<u64> = "file",
        line: Option<u64> = "line",
        /// From 1, for the later records of a line that holds several.
        piece: Option<u64> = "piece",
        /// From 0, within a list of messages or updates.
        index: Option<u64> = "index",
    }
}

impl Position {
    pub fn at(self, place: Place) -> Self {
        Self { line: Some(place.line), piece: Some(place.piece.into()).filter(|&piece| piece > 0), index: None, ..self }
    }

    fn id(self, slot: Slot, id: &mut String) {
        id.clear();
        for (prefix, number) in [("f", self.file), ("l", self.line), ("p", self.piece), ("i", self.index)] {
            if let Some(number) = number {
                _ = write!(id, "{prefix}{number}");
            }
        }
        id.extend([if id.is_empty() { "" } else { "." }, slot.0]);
        if let Some(number) = slot.1 {
            _ = write!(id, "{number}");
        }
    }
}

/// Tells apart the records of one position.
#[derive(Clone, Copy)]
pub struct Slot(pub &'static str, pub Option<usize>);

impl From<&'static str> for Slot {
    fn from(name: &'static str) -> Self {
        Self(name, None)
    }
}

#[derive(Default)]
pub struct Stream {
    pub transcript: Transcript,
    pub position: Position,
    /// The `lastUpdated` lines since the last record, which the next one carries.
    pub updates: Vec<Text<'static>>,
    /// Likewise, what is left of the `user` messages that only repeated results.
    pub carriers: Vec<Json<'static>>,
    /// The spans, in the current line, of the values whose leftovers records hold.
    kept: Vec<std::ops::Range<usize>>,
    id: String,
}

impl Stream {
    /// Writes a record with what is left of `native`. The envelope's ID is set here.
    pub fn write<'a>(
        &mut self,
        out: &mut Emitter<'_>,
        slot: impl Into<Slot>,
        envelope: &Envelope<'a>,
        body: impl Into<Body<'a>>,
        native: Value<'_>,
    ) -> Result<Mark> {
        let body = body.into();
        self.position.id(slot.into(), &mut self.id);
        let envelope = Envelope { id: self.id.as_str().into(), ..envelope.clone() };
        let mark = self.transcript.add(&envelope, &body);
        out.write_with(envelope, body, |meta| {
            meta.put("position", self.position);
            meta.put("lastUpdated", &self.updates);
            meta.put("resultMessages", &self.carriers);
            meta.native(native.leftover());
        })?;
        self.updates.clear();
        self.carriers.clear();
        if native.exists() {
            self.kept.push(native.span());
        }
        Ok(mark)
    }

    /// Takes the values of `line` that records hold, once coverage has seen their unknown members.
    pub fn take_kept(&mut self, line: Value<'_>) {
        self.kept.sort_unstable_by_key(|span| std::cmp::Reverse(span.start));
        let mut values = line.descendants();
        while let Some(span) = self.kept.pop() {
            if let Some(value) = values.by_ref().find(|value| value.span().start >= span.start) {
                value.mark_taken();
            }
            self.kept.pop_if(|next| *next == span);
        }
    }

    /// The envelope of a record that repeats or revises `original`, an earlier one of this session.
    pub fn repeating<'a>(&self, original: Option<Mark>, session_id: &str, envelope: &Envelope<'a>) -> Envelope<'a> {
        let own = |mark| CopiedFrom {
            session: Some(crate::reference(session_id)),
            record: Some(self.transcript.text_id(mark)),
        };
        Envelope { copied_from: envelope.copied_from.clone().or_else(|| original.map(own)), ..envelope.clone() }
    }
}
