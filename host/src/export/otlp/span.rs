//! Spans in the JSON encoding of OTLP, and the lines that carry them.

use std::io::Write;

use anyhow::Result;
use asr_core::json::{Encode, Json, Number, Text};

use crate::export::interchange::{Output, USUAL_BYTES, object};

/// A line is ended once it is this long. With the limits on a span, that keeps it under the Collector's 1 MiB.
const LINE_BYTES: usize = 256 << 10;
/// For names and IDs, as written.
const LABEL_BYTES: usize = 2 << 10;
/// For an attribute that holds content, as written. A span has two at most.
pub const CONTENT_BYTES: usize = 256 << 10;

#[derive(Clone, Copy)]
pub enum SpanKind {
    Internal = 1,
    Client = 3,
}

/// A session's trace. IDs come from names alone, so that each export repeats them.
#[derive(Clone)]
pub struct Trace {
    id: String,
}

impl Trace {
    pub fn of(session: &str) -> Self {
        Self { id: hex_id(&[session], 32) }
    }

    pub fn span_id(&self, kind: &str, record: &str) -> String {
        hex_id(&[&self.id, kind, record], 16)
    }

    pub fn root_id(&self) -> String {
        self.span_id("session", "")
    }

    /// A link to the session's root span.
    pub fn link(&self, relation: &str) -> Json<'static> {
        let mut attributes = Attributes::default();
        attributes.label("asr.link", Some(relation));
        Json::encode(&object! { "traceId": &self.id, "spanId": self.root_id(), "attributes": attributes })
    }
}

fn hex_id(names: &[&str], digits: usize) -> String {
    format!("{:.digits$}", blake3::hash(names.join("\0").as_bytes()).to_hex())
}

pub struct Attributes {
    written: Vec<u8>,
    pub is_truncated: bool,
}

impl Default for Attributes {
    fn default() -> Self {
        Self { written: Vec::with_capacity(USUAL_BYTES), is_truncated: false }
    }
}

impl Attributes {
    fn add(&mut self, key: &'static str, value: impl Encode) {
        if !value.is_absent() {
            self.written.extend((!self.written.is_empty()).then_some(b','));
            object! { "key": key, "value": value }.encode(&mut self.written);
        }
    }

    fn text(&mut self, key: &'static str, text: Option<Text<'_>>, most: usize) {
        let text = text.map(|text| shorten(text, most, &mut self.is_truncated));
        self.add(key, object! { "stringValue": text });
    }

    pub fn label<'t>(&mut self, key: &'static str, text: Option<impl Into<Text<'t>>>) {
        self.text(key, text.map(Into::into), LABEL_BYTES);
    }

    pub fn labels(&mut self, key: &'static str, texts: Option<Text<'_>>) {
        let texts =
            texts.map(|text| vec![object! { "stringValue": shorten(text, LABEL_BYTES, &mut self.is_truncated) }]);
        self.add(key, object! { "arrayValue": object! { "values": texts } });
    }

    pub fn content(&mut self, key: &'static str, text: Option<Text<'_>>) {
        self.text(key, text, CONTENT_BYTES);
    }

    pub fn integer(&mut self, key: &'static str, number: Option<impl TryInto<i64>>) {
        self.add(key, object! { "intValue": number.map(|number| number.try_into().unwrap_or(i64::MAX).to_string()) });
    }

    pub fn double(&mut self, key: &'static str, number: Option<f64>) {
        self.add(key, object! { "doubleValue": number.and_then(Number::from_f64) });
    }

    pub fn flag(&mut self, key: &'static str, is_set: bool) {
        self.add(key, object! { "boolValue": is_set.then_some(true) });
    }
}

impl Encode for Attributes {
    fn encode(&self, out: &mut Vec<u8>) {
        out.push(b'[');
        out.extend_from_slice(&self.written);
        out.push(b']');
    }
}

/// The start of a text that takes at most `most` bytes as written.
pub fn shorten<'t>(mut text: Text<'t>, most: usize, is_truncated: &mut bool) -> Text<'t> {
    let mut chars = most;
    while text.escaped().len() > most {
        text = text.start(chars).into();
        chars = chars.saturating_mul(most) / text.escaped().len().max(most + 1);
        *is_truncated = true;
    }
    text
}

pub struct Span {
    pub id: String,
    pub parent: Option<String>,
    pub name: String,
    pub kind: SpanKind,
    /// In nanoseconds since the Unix epoch.
    pub start: u64,
    pub end: u64,
    pub attributes: Attributes,
    pub links: Vec<Json<'static>>,
    /// The type of failure, and its message.
    pub error: Option<(String, Option<String>)>,
}

/// Writes the spans of one trace, as lines that can each be posted on their own.
pub struct Lines<'o> {
    pub trace: Trace,
    out: Output<&'o mut dyn Write>,
    /// What a line holds before its first span.
    opening: String,
    line_bytes: usize,
}

impl<'o> Lines<'o> {
    pub fn new(trace: Trace, resource: &Attributes, out: &'o mut dyn Write) -> Self {
        let resource = Json::encode(&object! { "attributes": resource });
        let scope = Json::encode(&object! { "name": env!("CARGO_PKG_NAME"), "version": env!("CARGO_PKG_VERSION") });
        let (resource, scope) = (resource.as_str(), scope.as_str());
        let opening =
            format!(r#"{{"resourceSpans":[{{"resource":{resource},"scopeSpans":[{{"scope":{scope},"spans":["#);
        Self { trace, out: Output::new(out), opening, line_bytes: 0 }
    }

    pub fn write(&mut self, span: Span) -> Result<()> {
        let Span { id, parent, name, kind, start, end, mut attributes, links, error } = span;
        attributes.label("error.type", error.as_ref().map(|(kind, _)| kind));
        let mut label = |text: String| shorten(text.into(), LABEL_BYTES, &mut attributes.is_truncated);
        let name = label(name);
        let status = error.map(|(_, message)| object! { "code": 2_u64, "message": message.map(label) });
        attributes.flag("asr.truncated", attributes.is_truncated);
        let span = object! {
            "traceId": &self.trace.id,
            "spanId": id,
            "parentSpanId": parent,
            "name": name,
            "kind": kind as u64,
            "startTimeUnixNano": start.to_string(),
            "endTimeUnixNano": end.max(start).to_string(),
            "attributes": attributes,
            "links": links,
            "status": status,
        };
        self.line_bytes += self.out.write(if self.line_bytes == 0 { &self.opening } else { "," }, &span, "")?;
        if self.line_bytes >= LINE_BYTES { self.end_line() } else { Ok(()) }
    }

    pub fn end_line(&mut self) -> Result<()> {
        if std::mem::take(&mut self.line_bytes) > 0 {
            self.out.sink.write_all(b"]}]}]}\n")?;
        }
        Ok(())
    }
}
