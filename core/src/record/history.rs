//! Records that change the context other than by appending to it, and those that stand for unmapped input.

use serde_json::json;

use super::shape::vocabulary;
use super::{Body, Inherits, Message, Opaque, ToolCall, ToolResult};
use crate::json::{Decode, Describe, Encode, Json, Mismatch, Nullable, ObjectWriter, Text, Value, object_schema};
use crate::shape;

vocabulary! {
    pub enum CompactionKind { Summary = "summary", ProviderNative = "provider_native", Reset = "reset", Edit = "edit" }

    pub enum Capture { Full = "full", Truncated = "truncated" }

    pub enum RewindReason { Rollback = "rollback", Branch = "branch" }

    pub enum GapReason {
        Unparseable = "unparseable",
        Incomplete = "incomplete",
        OverLimit = "over_limit",
        Unreadable = "unreadable",
        MissingBase = "missing_base",
    }
}

shape! {
    pub struct Compaction<'a> {
        compaction_id: Option<Text<'a>> = "compactionId",
        id_source: Option<super::Basis> = "idSource",
        kind: CompactionKind = "kind",
        trigger: Option<Text<'a>> = "trigger",
        replaces: Option<Replaces<'a>> = "replaces",
        retains: Vec<Retained<'a>> = "retains",
        summary: Option<Text<'a>> = "summary",
        opaque: Option<Opaque<'a>> = "opaque",
        replacement: Replacement<'a> = "replacement",
    }

    pub struct Replaces<'a> { through_id: Text<'a> = "throughId" }

    pub struct Retained<'a> { id: Text<'a> = "id", capture: Option<Capture> = "capture" }

    pub struct Rewind<'a> {
        /// The context becomes what it was just after this record, or the starting context for `null`.
        to: Nullable<Text<'a>> = "to",
        reason: Option<RewindReason> = "reason",
        /// Overrides the header's starting context.
        inherits: Option<Inherits<'a>> = "inherits",
    }

    pub struct Gap<'a> {
        reason: GapReason = "reason",
        detail: Option<Text<'a>> = "detail",
        byte_length: Option<u64> = "byteLength",
        text: Option<Text<'a>> = "text",
        base64: Option<Text<'a>> = "base64",
    }
}

impl<'a> Gap<'a> {
    pub fn new(reason: GapReason, detail: impl Into<Text<'a>>) -> Self {
        Self { reason, detail: Some(detail.into()), ..Self::default() }
    }
}

/// A native line with no standard form, kept whole. Its type is `<namespace>/<native type>`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Vendor<'a> {
    pub kind: Text<'a>,
    pub native: Json<'a>,
}

impl<'a> Vendor<'a> {
    pub fn new(namespace: &str, native_type: &str, line: Value<'a>) -> Self {
        Self { kind: format!("{namespace}/{native_type}").into(), native: line.claim().unwrap_or(Json::NULL) }
    }
}

/// The whole context after a compaction, in order. Always written, even when empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Replacement<'a>(pub Vec<Kept<'a>>);

/// One item of a [`Replacement`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kept<'a> {
    /// An earlier record of this stream, kept whole.
    Ref(Text<'a>),
    /// A message, call or result without an envelope.
    Inline(Box<Body<'a>>),
}

impl<'a> Kept<'a> {
    pub fn inline(body: impl Into<Body<'a>>) -> Self {
        Self::Inline(Box::new(body.into()))
    }
}

impl Encode for Kept<'_> {
    fn encode(&self, out: &mut Vec<u8>) {
        let mut object = ObjectWriter::new(out);
        match self {
            Self::Ref(id) => object.member("ref", id),
            Self::Inline(body) => {
                object.member("type", body.kind());
                body.write_members(&mut object);
            }
        }
        object.finish();
    }
}

impl<'a> Decode<'a> for Kept<'a> {
    fn decode(value: Value<'a>) -> Result<Self, Mismatch> {
        match value.get("type").tag() {
            "message" | "tool_call" | "tool_result" => Body::decode(value).map(Self::inline),
            _ => value.peek("ref").map(Self::Ref).ok_or(Mismatch::expected("refs, messages, calls and results")),
        }
    }
}

impl Encode for Replacement<'_> {
    fn encode(&self, out: &mut Vec<u8>) {
        self.0.encode(out);
    }
}

impl<'a> Decode<'a> for Replacement<'a> {
    fn decode(value: Value<'a>) -> Result<Self, Mismatch> {
        Vec::decode(value).map(Self)
    }
}

impl Describe for Replacement<'_> {
    fn describe(definitions: &mut serde_json::Map<String, serde_json::Value>) -> serde_json::Value {
        let inline =
            |kind: &str, shape| json!({"allOf": [object_schema(vec![("type", json!({"const": kind}), true)]), shape]});
        json!({"type": "array", "items": {"anyOf": [
            object_schema(vec![("ref", json!({"type": "string"}), true)]),
            inline("message", Message::describe(definitions)),
            inline("tool_call", ToolCall::describe(definitions)),
            inline("tool_result", ToolResult::describe(definitions)),
        ]}})
    }
}
