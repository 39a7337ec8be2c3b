//! The envelope and `_meta` that every record of a line gets.

use asr_core::json::{Text, Value};
use asr_core::record::{Body, CopiedFrom, Envelope};
use asr_core::{Emitter, Meta, Result, shape};

use super::Mapper;
use crate::native::{Native, passthrough};

shape! {
    struct Position<'a> {
        segment_id: Text<'a> = "segmentId",
        line: u64 = "line",
        /// Only on a physical line that holds several records.
        piece: Option<u64> = "piece",
        ordinal: Option<u64> = "ordinal",
        slot: u64 = "slot",
    }

    struct EncryptedArguments<'a> { values: Option<asr_core::json::Json<'a>> = "values" }
}

/// A record that lacks only its body.
pub struct Stamp<'s> {
    pub envelope: Envelope<'s>,
    position: Position<'s>,
    /// The line, if this is the record that keeps what is left of it.
    keeps: Option<&'s Native<'s>>,
    joined: Value<'s>,
}

impl Mapper<'_> {
    pub fn stamp<'s>(&'s self, native: &'s Native<'s>, slot: u32) -> Stamp<'s> {
        let (rollout, place) = (self.rollout(), native.line.place);
        let is_forwarded = self.in_review && native.kind == "event_msg";
        let copied_from = match &self.copied {
            Some((last, origin)) if place <= *last => {
                Some(CopiedFrom { session: Some(origin.borrowed()), record: None })
            }
            _ => is_forwarded.then(CopiedFrom::default),
        };
        let envelope = Envelope {
            id: rollout.record_id(place, slot).into(),
            ts: native.ts.claim(),
            turn_id: native.turn_id().claim().or_else(|| self.turn.as_ref().map(Text::borrowed)),
            copied_from,
            ..Envelope::default()
        };
        let piece = Some(u64::from(place.piece)).filter(|&piece| piece > 0);
        let position = Position {
            segment_id: self.segment_id.borrowed(),
            line: place.line,
            piece,
            ordinal: native.ordinal,
            slot: slot.into(),
        };
        Stamp { envelope, position, keeps: Some(native), joined: Value::default() }
    }
}

impl<'s> Stamp<'s> {
    /// For a line's further records, which leave its other members to the main one.
    pub fn companion(self) -> Self {
        Self { keeps: None, ..self }
    }

    /// For a line that names its turn in an unusual place.
    pub fn in_turn(mut self, turn_id: Value<'s>) -> Self {
        self.envelope.turn_id = turn_id.claim().or(self.envelope.turn_id);
        self
    }

    pub fn out_of_context(mut self) -> Self {
        self.envelope.in_context = Some(false);
        self
    }

    /// Also keeps what is left of a line that was joined into this record.
    pub fn joining(self, joined: Option<&Native<'s>>) -> Self {
        Self { joined: joined.map(|joined| joined.line.value).unwrap_or_default(), ..self }
    }

    /// For a record that stands at a line without being made from it, and so is nobody's copy.
    pub fn own(mut self) -> Self {
        self.envelope.copied_from = None;
        self
    }

    pub fn write(self, out: &mut Emitter<'_>, body: impl Into<Body<'s>>) -> Result<()> {
        self.write_with(out, body, |_| {})
    }

    pub fn write_with(
        self,
        out: &mut Emitter<'_>,
        body: impl Into<Body<'s>>,
        destinations: impl Fn(&mut Meta<'_>),
    ) -> Result<()> {
        let Self { envelope, position, keeps, joined } = self;
        out.write_with(envelope, body, |meta| {
            meta.put("position", &position);
            destinations(meta);
            let Some(native) = keeps else { return };
            if native.kind == "response_item" {
                item_destinations(native, meta);
            }
            meta.native(native.line.value.leftover().with_joined(joined));
        })
    }
}

fn item_destinations(native: &Native<'_>, meta: &mut Meta<'_>) {
    for member in native.metadata().member_values() {
        match member.escaped_key() {
            "user_input_order" => meta.take("userInputOrder", member),
            "fallback_token_limit_override" => meta.take("tokenLimit", member),
            "mcp_attribution" => meta.take("mcpAttribution", member),
            "sender_user_messages" => meta.take("senderUserMessages", member),
            _ => {}
        }
    }
    meta.take("cellId", passthrough(native.payload).get("cell_id"));
    if native.subtype == "function_call" {
        meta.put(
            "encryptedFunctionArgs",
            EncryptedArguments { values: native.payload.take("encrypted_function_args") }.non_empty(),
        );
    }
}
