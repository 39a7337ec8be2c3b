//! The record format, as types. Providers build them, and sinks read them back.

mod history;
mod message;
mod rewrite;
mod rules;
mod session;
mod shape;
mod summary;
mod tool;
mod turn;
mod usage;

pub use history::*;
pub use message::*;
pub use rewrite::rewrite_text;
pub use rules::StreamRules;
use serde_json::json;
pub use session::*;
pub use summary::Summary;
pub use tool::*;
pub use turn::*;
pub use usage::*;

use crate::json::{Decode, Describe, Mismatch, ObjectWriter, Text, Value};
use crate::shape;

/// The value of `formatVersion` in headers and manifests.
pub const FORMAT_VERSION: &str = "full-1";

shape::vocabulary! {
    /// `Snapshot` marks current state that was read from a store, as opposed to a logged event.
    pub enum Assembly { Snapshot = "snapshot" }
}

shape! {
    /// What every record has, besides its `type`, the host's `seq` and `_meta`.
    pub struct Envelope<'a> {
        /// Unique in the stream, and the same when the source has grown.
        id: Text<'a> = "id",
        ts: Option<Text<'a>> = "ts",
        turn_id: Option<Text<'a>> = "turnId",
        inference_id: Option<Text<'a>> = "inferenceId",
        /// Present on every copy of another session's history. Copies are never counted.
        copied_from: Option<CopiedFrom<'a>> = "copiedFrom",
        /// `false` on a message, call or result that the model never saw.
        in_context: Option<bool> = "inContext",
        assembly: Option<Assembly> = "assembly",
    }

    pub struct CopiedFrom<'a> { session: Option<Text<'a>> = "session", record: Option<Text<'a>> = "record" }
}

impl<'a> Envelope<'a> {
    pub fn new(id: impl Into<Text<'a>>) -> Self {
        Self { id: id.into(), ..Self::default() }
    }

    /// The same envelope for a record that the model never saw.
    pub fn out_of_context(self) -> Self {
        Self { in_context: Some(false), ..self }
    }
}

macro_rules! bodies {
    ($($variant:ident = $kind:literal),* $(,)?) => {
        /// What a record says.
        #[derive(Clone, Debug, PartialEq, Eq)]
        #[allow(clippy::large_enum_variant, reason = "built and dropped on the stack once per record")]
        pub enum Body<'a> {
            $($variant($variant<'a>),)*
            Vendor(Vendor<'a>),
        }

        $(impl<'a> From<$variant<'a>> for Body<'a> {
            #[inline]
            fn from(body: $variant<'a>) -> Self {
                Self::$variant(body)
            }
        })*

        impl Body<'_> {
            /// The record's `type`.
            #[inline]
            pub fn kind(&self) -> &str {
                match self {
                    $(Self::$variant(_) => $kind,)*
                    Self::Vendor(vendor) => vendor.kind.escaped(),
                }
            }

            pub(crate) fn write_members(&self, object: &mut ObjectWriter<'_>) {
                match self {
                    $(Self::$variant(body) => body.write_members(object),)*
                    Self::Vendor(vendor) => object.member("native", &vendor.native),
                }
            }

            fn describe_each(definitions: &mut serde_json::Map<String, serde_json::Value>) -> Vec<serde_json::Value> {
                let case = |kind, shape| json!({"if": {"properties": {"type": kind}}, "then": shape});
                vec![
                    $(case(json!({"const": $kind}), $variant::describe(definitions)),)*
                    case(json!({"not": {"enum": [$($kind),*]}}), json!({"properties": {"type": {"pattern": "/"}}, "required": ["native"]})),
                ]
            }
        }

        impl<'a> Decode<'a> for Body<'a> {
            fn decode(value: Value<'a>) -> Result<Self, Mismatch> {
                match value.get("type").tag() {
                    $($kind => $variant::decode(value).map(Self::$variant),)*
                    kind if kind.contains('/') => Ok(Self::Vendor(Vendor {
                        kind: Text::decode_member(value, "type")?,
                        native: crate::json::Json::decode_member(value, "native")?,
                    })),
                    _ => Err(Mismatch::expected("a record type, or a vendor type with a namespace").within("type")),
                }
            }
        }
    };
}

bodies! {
    Session = "session",
    Message = "message",
    ToolCall = "tool_call",
    ToolResult = "tool_result",
    FileChange = "file_change",
    Inference = "inference",
    UsageSummary = "usage_summary",
    State = "state",
    ConfigChange = "config_change",
    Compaction = "compaction",
    Rewind = "rewind",
    InputRequest = "input_request",
    InputResponse = "input_response",
    Instructions = "instructions",
    Plan = "plan",
    MemoryChange = "memory_change",
    Vcs = "vcs",
    SessionInfo = "session_info",
    Gap = "gap",
}

impl<'a> From<Vendor<'a>> for Body<'a> {
    fn from(vendor: Vendor<'a>) -> Self {
        Self::Vendor(vendor)
    }
}

impl Body<'_> {
    /// Whether the record is appended to the context, unless its envelope says otherwise.
    #[inline]
    pub fn carries_context(&self) -> bool {
        match self {
            Self::Message(message) => message.content.is_some(),
            Self::ToolCall(_) | Self::ToolResult(_) => true,
            _ => false,
        }
    }
}

/// One record of a stream.
#[derive(Clone, Debug)]
pub struct Record<'a> {
    pub envelope: Envelope<'a>,
    pub body: Body<'a>,
    /// The whole record as it was read, for `seq`, `_meta` and members that this version does not know.
    /// Absent in a record that is being written.
    pub json: Value<'a>,
}

/// What one response or side call used.
pub struct Spend<'r, 'a> {
    pub tokens: Tokens,
    pub model: Option<&'r Model<'a>>,
    pub cost: Option<&'r Cost<'a>>,
}

impl<'a> Record<'a> {
    pub fn is_copy(&self) -> bool {
        self.envelope.copied_from.is_some()
    }

    /// Whether the record is appended to the model's context.
    pub fn is_in_context(&self) -> bool {
        self.body.carries_context() && self.envelope.in_context != Some(false)
    }

    /// The message, if a person wrote part of it and it is not a copy.
    pub fn human_prompt(&self) -> Option<&Message<'a>> {
        let Body::Message(message) = &self.body else { return None };
        (self.is_in_context() && !self.is_copy() && message.human_parts().next().is_some()).then_some(message)
    }

    /// The record's share of the totals. Copies and running totals have none.
    pub fn spend(&self) -> Option<Spend<'_, 'a>> {
        let (usage, model, cost) = match &self.body {
            _ if self.is_copy() => return None,
            Body::Inference(Inference { usage, model, cost, .. })
            | Body::UsageSummary(UsageSummary { cumulative: false, usage, model, cost, .. }) => (usage, model, cost),
            _ => return None,
        };
        Some(Spend { tokens: usage.map(Tokens::from).unwrap_or_default(), model: model.as_ref(), cost: cost.as_ref() })
    }

    /// The running cost of the whole session, where an agent records that instead of each response's.
    pub fn running_cost(&self) -> Option<&Cost<'a>> {
        match &self.body {
            Body::UsageSummary(UsageSummary { cumulative: true, scope: Scope::Session, cost, own_cost, .. })
                if !self.is_copy() =>
            {
                own_cost.as_ref().or(cost.as_ref())
            }
            _ => None,
        }
    }
}

impl<'a> Decode<'a> for Record<'a> {
    fn decode(json: Value<'a>) -> Result<Self, Mismatch> {
        Ok(Self { envelope: Envelope::decode(json)?, body: Body::decode(json)?, json })
    }
}

/// The JSON Schema of one record.
pub fn schema() -> serde_json::Value {
    let mut definitions = serde_json::Map::new();
    let mut rules = vec![Envelope::describe(&mut definitions)];
    rules.extend(Body::describe_each(&mut definitions));
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": format!("One record of an asr-host stream, format {FORMAT_VERSION}, with blobs put back"),
        "type": "object",
        "required": ["seq", "type"],
        "properties": {
            "seq": {"type": "integer", "minimum": 0},
            "type": {"type": "string"},
            "_meta": {"type": "object", "propertyNames": {"pattern": "/"}},
        },
        "allOf": rules,
        "$defs": definitions,
    })
}
