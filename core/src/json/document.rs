use std::borrow::Cow;

use super::scan::{self, Limits, Node};
use super::{Encode, SyntaxError, Text, Value};

/// Room for a database row, so that most are indexed without growing.
const TYPICAL_VALUES: usize = 32;

/// Scanned JSON that owns its index, and its text where that had to be copied.
#[derive(Clone, Default)]
pub struct Document<'a> {
    text: Cow<'a, str>,
    nodes: Vec<Node>,
}

impl<'a> Document<'a> {
    /// Scans native JSON: one value, with any white space, after an optional byte-order mark.
    pub fn parse(text: impl Into<Cow<'a, str>>) -> Result<Self, SyntaxError> {
        Self::scan(text.into(), Vec::new(), Limits::NATIVE)
    }

    /// Like [`parse`](Self::parse), for bytes that should be UTF-8.
    pub fn parse_bytes(bytes: &'a [u8]) -> Result<Self, SyntaxError> {
        Self::parse(utf8(bytes)?)
    }

    /// Scans one line of a record stream, reusing the index of a `spent` document.
    pub fn parse_record(line: &'a [u8], spent: Document<'_>) -> Result<Self, SyntaxError> {
        Self::scan(Cow::Borrowed(utf8(line)?), spent.nodes, Limits::RECORD)
    }

    fn scan(text: Cow<'a, str>, mut nodes: Vec<Node>, limits: Limits) -> Result<Self, SyntaxError> {
        if let Some(rest) = text.strip_prefix('\u{feff}') {
            return Self::scan(Cow::Owned(rest.trim_start_matches('\u{feff}').to_owned()), nodes, limits);
        }
        nodes.clear();
        nodes.reserve(TYPICAL_VALUES);
        let mut compacted = Vec::new();
        if scan::scan_whole(text.as_bytes(), &mut nodes, &mut compacted, limits)? {
            return Ok(Self { text: String::from_utf8(compacted).map_err(|_| SyntaxError::NotUtf8)?.into(), nodes });
        }
        Ok(Self { text, nodes })
    }

    #[inline]
    pub fn root(&self) -> Value<'_> {
        Value::new(&self.text, &self.nodes)
    }

    /// Ends the borrow of the text and keeps the allocation, for [`parse_record`](Self::parse_record).
    pub fn recycle(mut self) -> Document<'static> {
        self.nodes.clear();
        Document { text: Cow::Borrowed(""), nodes: self.nodes }
    }

    pub fn into_json(self) -> Json<'a> {
        Json(self.text)
    }
}

impl Value<'_> {
    /// A copy that outlives the buffer it was read from. What was taken stays taken.
    pub fn to_document(self) -> Document<'static> {
        let offset = self.span().start as u32;
        let moved = |node: &Node| Node { start: node.start - offset, end: node.end - offset, ..node.clone() };
        let mut nodes: Vec<_> = self.nodes().iter().map(moved).collect();
        if let Some(root) = nodes.first_mut() {
            (root.key_len, root.key_head) = (0, 0);
        }
        Document { text: Cow::Owned(self.raw().to_owned()), nodes }
    }

    /// The JSON text with some values replaced. `replace` sees outer values first, and nothing inside one
    /// that it replaced. `None` if it replaced none.
    pub fn rewrite(self, mut replace: impl FnMut(Value<'_>) -> Option<Json<'static>>) -> Option<Json<'static>> {
        let (raw, offset) = (self.raw(), self.span().start);
        let (mut rewritten, mut copied) = (String::new(), 0);
        for value in self.descendants() {
            let (start, end) = (value.span().start - offset, value.span().end - offset);
            if start >= copied
                && let Some(replacement) = replace(value)
            {
                rewritten.extend([&raw[copied..start], replacement.as_str()]);
                copied = end;
            }
        }
        (copied > 0).then(|| Json(Cow::Owned(rewritten + &raw[copied..])))
    }

    /// The JSON text with every key passed through `change`, which returns `None` to keep one.
    /// `None` if it changed none.
    pub fn rewrite_keys(self, mut change: impl FnMut(&Text<'_>) -> Option<String>) -> Option<Json<'static>> {
        let (raw, offset) = (self.raw(), self.span().start);
        let (mut rewritten, mut copied) = (String::new(), 0);
        for member in self.descendants().skip(1).filter(|value| !value.escaped_key().is_empty()) {
            if let Some(changed) = change(&member.key()) {
                let end = member.span().start - offset - "\":".len();
                rewritten.extend([&raw[copied..end - member.escaped_key().len()], Text::from(changed).escaped()]);
                copied = end;
            }
        }
        (copied > 0).then(|| Json(Cow::Owned(rewritten + &raw[copied..])))
    }
}

fn utf8(bytes: &[u8]) -> Result<&str, SyntaxError> {
    simdutf8::basic::from_utf8(bytes).map_err(|_| SyntaxError::NotUtf8)
}

/// Any JSON value, as compact text that is known to be valid.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Json<'a>(Cow<'a, str>);

impl<'a> Json<'a> {
    pub const NULL: Json<'static> = Json(Cow::Borrowed("null"));

    #[inline]
    pub(super) fn of(value: Value<'a>) -> Self {
        Self(Cow::Borrowed(value.raw()))
    }

    pub fn encode(value: &(impl Encode + ?Sized)) -> Json<'static> {
        let mut out = Vec::with_capacity(128);
        value.encode(&mut out);
        Json::from_written(out)
    }

    pub(super) fn from_written(out: Vec<u8>) -> Json<'static> {
        String::from_utf8(out).map_or(Json::NULL, |text| Json(Cow::Owned(text)))
    }

    /// For values that are not on the hot path, such as database rows.
    pub fn serialize(value: &impl serde::Serialize) -> Json<'static> {
        let document = serde_json::to_string(value).ok().and_then(|text| Document::parse(text).ok());
        document.map_or(Json::NULL, Document::into_json)
    }

    #[inline]
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn into_owned(self) -> Json<'static> {
        Json(Cow::Owned(self.0.into_owned()))
    }

    /// Scans the value again, to look inside it.
    pub fn document(&self) -> Document<'_> {
        Json(Cow::Borrowed(self.as_str())).into_document()
    }

    pub fn into_document(self) -> Document<'a> {
        Document::scan(self.0, Vec::new(), Limits::RECORD).unwrap_or_default()
    }
}
